# Rolls a pool onto a new image, on weekday nights: one node, half an hour of watching it, and then five at a time.
# To roll again, set createdBefore to a moment after the new image went live, and commit.
apiVersion: lastcall.dev/v1alpha1
kind: DrainPolicy
metadata:
  name: workers
spec:
  nodeSelector:
    matchLabels: {pool: workers}
  maxConcurrent: 5
  maxConcurrentPerZone: 2
  windows:
    - {schedule: "0 22 * * 1-5", duration: 6h, timeZone: Europe/Berlin}
  rollout:
    canary: 1
    soak: 30m
    watchFor: 30m
  retire:
    createdBefore: "2026-12-01T00:00:00Z"

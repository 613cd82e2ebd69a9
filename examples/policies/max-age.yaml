# Replaces each node once it is 30 days old, a tenth of the pool at a time. When several are due, one goes first.
apiVersion: lastcall.dev/v1alpha1
kind: DrainPolicy
metadata:
  name: max-age
spec:
  nodeSelector:
    matchLabels: {pool: general}
  maxConcurrent: 10%
  rollout:
    canary: 1
    soak: 15m
  retire:
    maxAge: 30d

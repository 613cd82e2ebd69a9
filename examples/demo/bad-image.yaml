# Rolls every node that carries the old image. One goes first, and the others wait while it is watched.
apiVersion: lastcall.dev/v1alpha1
kind: DrainPolicy
metadata:
  name: workers
spec:
  nodeSelector:
    matchLabels: {pool: workers, image: old}
  maxConcurrent: 3
  # The demo's nodes have no machine behind them, so deleting the Node is all there is to do.
  termination: DeleteNode
  # A real roll would soak for 30m, and keep the default recoverAfter of 5m.
  rollout:
    canary: 1
    soak: 15s
    recoverAfter: 2s
  retire:
    maxAge: 1s

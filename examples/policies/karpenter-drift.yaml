# Replaces drifted Karpenter nodes, surging single replicas first, and keeps Karpenter's own labels on them.
# Turn off Karpenter's handling of drift in the NodePool, or the two race:
#   spec.disruption.budgets: [{nodes: "0", reasons: [Drifted]}, {nodes: 10%}]
apiVersion: lastcall.dev/v1alpha1
kind: DrainPolicy
metadata:
  name: karpenter-drift
spec:
  nodeSelector:
    matchLabels: {karpenter.sh/nodepool: default}
  maxConcurrent: 10%
  # Karpenter still consolidates and expires nodes by itself. The guard surges the pods that those would take down.
  evictionGuard: {}
  # Drift usually means a new image. One node tries it for half an hour before the others follow.
  rollout:
    canary: 1
    soak: 30m
  nodeLabels:
    require: [karpenter.sh/nodepool, karpenter.sh/capacity-type]
  retire:
    karpenterDrift: {}

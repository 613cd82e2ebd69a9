# Drains an instance before AWS ends it, whatever the cause. The controller needs --aws.
apiVersion: lastcall.dev/v1alpha1
kind: DrainPolicy
metadata:
  name: workers
spec:
  nodeSelector:
    matchLabels:
      pool: workers
  awsScaleInProtection: {}
  retire:
    awsLifecycleHook:
      name: lastcall
    awsScheduledEvents:
      leadTime: 72h
      # Without this list, only instance-stop and instance-retirement are acted on.
      codes: [instance-stop, instance-retirement, instance-reboot, system-reboot]
    # These two need --sqs-queue-url.
    awsSpotInterruption: {}
    awsRebalanceRecommendation: {}

# A roll with every safeguard: two canaries, an hour's soak, a check on firing alerts, and a freeze over the holidays.
# The check needs the chart's prometheus.url.
apiVersion: lastcall.dev/v1alpha1
kind: DrainPolicy
metadata:
  name: guarded-roll
spec:
  nodeSelector:
    matchLabels: {pool: payments}
  maxConcurrent: 10%
  rollout:
    canary: 2
    soak: 1h
    watchFor: 1h
    checks:
      # lastcall's own alert for a halt is left out, or a halt would keep itself going.
      - name: critical-alerts
        prometheus: 'ALERTS{alertstate="firing", severity="critical", alertname!~"Lastcall.*"}'
  freezes:
    - {from: "2026-12-20T00:00:00Z", until: "2027-01-04T00:00:00Z", reason: holidays}
  retire:
    createdBefore: "2026-12-01T00:00:00Z"

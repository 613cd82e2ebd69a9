{{- if .Values.metrics.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "lastcall.metadata" . | nindent 2 }}
    {{- with .Values.metrics.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "lastcall.selectorLabels" . | nindent 6 }}
  endpoints:
    - port: metrics
      # The label "node" means the retiring node, not the one that lastcall runs on.
      honorLabels: true
      {{- with .Values.metrics.serviceMonitor.interval }}
      # The namespace label names the workload's namespace, which alerts are routed by, and not lastcall's own.
      interval: {{ . }}
      {{- end }}
{{- end }}

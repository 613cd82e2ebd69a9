{{- if .Values.metrics.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: lastcall-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "lastcall.labels" . | nindent 4 }}
    {{- with .Values.metrics.dashboard.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
data:
  lastcall.json: |
    {{- .Files.Get "dashboard.json" | nindent 4 }}
{{- end }}

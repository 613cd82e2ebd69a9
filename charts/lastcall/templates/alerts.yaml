{{- if .Values.metrics.alerts.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "lastcall.metadata" . | nindent 2 }}
    {{- with .Values.metrics.alerts.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  groups:
    - name: lastcall
      rules:
        - alert: LastcallRetirementBlocked
          expr: >-
            max by (retirement, node, reason) (lastcall_retirement_blocked_seconds{reason!~"WorkloadUnhealthy|CheckFailed"})
            > {{ int64 .Values.metrics.alerts.blockedSeconds }}
          labels: {severity: warning}
          annotations:
            summary: {{ "Node {{ $labels.node }} is held up by {{ $labels.reason }}" | quote }}
            description: {{ "For the cause and the remedy, run: lastcall status {{ $labels.retirement }}" | quote }}
        - alert: LastcallRollHalted
          expr: max by (policy, reason) (lastcall_policy_halted) == 1
          for: 1m
          # Not critical: a policy may check for critical alerts, and this one would then keep its halt going.
          labels: {severity: warning}
          annotations:
            summary: {{ "The roll of policy {{ $labels.policy }} is halted ({{ $labels.reason }})" | quote }}
            description: "For the workload or the check, and the remedy, run: lastcall status"
        - alert: LastcallWorkloadBlocksRetirement
          expr: >-
            max by (namespace, reason) (lastcall_blocker_stalled_seconds)
            > {{ int64 .Values.metrics.alerts.blockedSeconds }}
          labels: {severity: warning}
          annotations:
            summary: {{ "A workload in {{ $labels.namespace }} holds up a node's retirement ({{ $labels.reason }})" | quote }}
            description: {{ "For the pod and the remedy, run: kubectl get events -n {{ $labels.namespace }}" | quote }}
        - alert: LastcallPausedForLong
          expr: max(lastcall_paused_all) == 1
          for: 4h
          labels: {severity: warning}
          annotations:
            summary: Every retirement has been paused for 4 hours, so no deadline is met and no cloud's notice is drained for
            description: "lastcall status says who paused it and why. To go on, run: lastcall resume --all"
        - alert: LastcallDeadlineNear
          expr: >-
            max by (retirement, node) (lastcall_retirement_deadline_timestamp_seconds) - time()
            < {{ int64 .Values.metrics.alerts.deadlineSeconds }}
            and on (retirement) lastcall_retirement_blocked_seconds
          labels: {severity: critical}
          annotations:
            summary: {{ "Node {{ $labels.node }} is Blocked close to its deadline, when its pods are forced off" | quote }}
            description: {{ "For the pods and the remedy, run: lastcall status {{ $labels.retirement }}" | quote }}
        - alert: LastcallPodForced
          expr: sum by (reason) (increase(lastcall_pod_disruptions_total{reason=~"Deadline|NotDrained"}[30m])) > 0
          labels: {severity: warning}
          annotations:
            summary: {{ "Pods were forced off a node ({{ $labels.reason }})" | quote }}
            description: The retirement's status.disruptions lists them.
        - alert: LastcallNoLeader
          expr: absent(lastcall_leader == 1)
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No lastcall replica leads, so no retirement moves and no lifecycle hook is kept alive
            description: Look at the pods and the Lease lastcall in the namespace {{ .Release.Namespace }}.
        - alert: LastcallGuardShedding
          expr: sum(increase(lastcall_guard_answers_total{answer="busy"}[5m])) > 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: The guard keeps asking evictors to retry, because it cannot judge in time
            description: Check lastcall's CPU and the API server's latency.
        - alert: LastcallGuardUnjudged
          expr: sum(increase(lastcall_guard_answers_total{answer="unjudged"}[10m])) > 0
          labels: {severity: critical}
          annotations:
            summary: The guard let evictions through without judging them
            description: Read lastcall's log.
        - alert: LastcallWebhookFailedOpen
          # The API server's series first appears above 0, which increase() alone would miss.
          expr: >-
            sum by (name) (increase(apiserver_admission_webhook_fail_open_count{name=~".+[.]lastcall[.]dev"}[10m])) > 0
            or sum by (name) (apiserver_admission_webhook_fail_open_count{name=~".+[.]lastcall[.]dev"}
            unless apiserver_admission_webhook_fail_open_count offset 10m) > 0
          labels: {severity: warning}
          annotations:
            summary: {{ "The API server got no answer from {{ $labels.name }}, and went on without it" | quote }}
            description: Check that lastcall's pods are Ready, and that the API server can reach them.
{{- end }}

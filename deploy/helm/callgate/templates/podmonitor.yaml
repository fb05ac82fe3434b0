{{- if .Values.podMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "callgate.metadata" (list . "" .Values.podMonitor.labels) | nindent 2 }}
spec:
  # The alerts look for "callgate" in the job's name.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "callgate.agentSelector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      interval: {{ .Values.podMonitor.interval }}
      relabelings:
        - {sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance}
{{- end }}

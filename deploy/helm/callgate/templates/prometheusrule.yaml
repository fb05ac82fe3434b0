{{- if .Values.prometheusRule.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "callgate.metadata" (list . "" .Values.prometheusRule.labels) | nindent 2 }}
spec:
  {{- .Files.Get "dashboards/alerts.yaml" | required "the chart lacks dashboards/alerts.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}

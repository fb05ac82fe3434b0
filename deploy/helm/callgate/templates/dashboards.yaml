{{- if .Values.dashboards.enabled }}
{{- range $path, $content := .Files.Glob "dashboards/*.json" }}
{{- $name := base $path | trimSuffix ".json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "callgate.metadata" (list $ (print "-dashboard-" $name) $.Values.dashboards.labels) | nindent 2 }}
  {{- with $.Values.dashboards.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  {{- dict (printf "callgate-%s.json" $name) (toString $content) | toYaml | nindent 2 }}
{{- end }}
{{- end }}

{{- if not .Values.policy.existingConfigMap -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "callgate.metadata" (list . "-policy") | nindent 2 }}
data:
  {{- merge (dict "policy.yaml" .Values.policy.text) .Values.policy.files | toYaml | nindent 2 }}
{{- end }}

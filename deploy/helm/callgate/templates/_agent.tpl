{{/* There is no --mode, which would beat the policy. */}}
{{- define "callgate.args" -}}
- agent
- --all
- --kubernetes
- --policy=/etc/callgate/policy/policy.yaml
- --state=/var/lib/callgate
- --listen=:{{ .Values.port }}
- --metrics-names={{ .Values.metricsNames }}
{{- range .Values.selection.namespaces }}
- {{ print "--namespace=" . | quote }}
{{- end }}
{{- range .Values.selection.excludeNamespaces }}
- {{ print "--exclude-namespace=" . | quote }}
{{- end }}
{{- with .Values.selection.labels }}
- {{ print "--selector=" . | quote }}
{{- end }}
{{- if eq .Values.records.to "file" }}
- --log=/var/lib/callgate/records.jsonl
- --log-max-size={{ .Values.records.maxSize }}
- --log-keep={{ .Values.records.keep }}
{{- end }}
{{- if .Values.inventory.tokenSecret }}
- --inventory-token=/etc/callgate/inventory/token
{{- end }}
{{- range .Values.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end }}

{{- define "callgate.env" -}}
- name: NODE_NAME
  valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
- name: NODE_IP
  valueFrom: {fieldRef: {fieldPath: status.hostIP}}
{{- with .Values.otlp }}
{{- if .endpoint }}
- {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: {{ quote .endpoint }}}
- {name: OTEL_EXPORTER_OTLP_PROTOCOL, value: {{ quote .protocol }}}
{{- end }}
{{- with .headersSecret }}
- name: OTEL_EXPORTER_OTLP_HEADERS
  valueFrom: {secretKeyRef: {name: {{ quote . }}, key: headers}}
{{- end }}
{{- if .caSecret }}
- {name: OTEL_EXPORTER_OTLP_CERTIFICATE, value: /etc/callgate/otlp-ca/ca.crt}
{{- end }}
{{- if .clientSecret }}
- {name: OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE, value: /etc/callgate/otlp-client/tls.crt}
- {name: OTEL_EXPORTER_OTLP_CLIENT_KEY, value: /etc/callgate/otlp-client/tls.key}
{{- end }}
{{- end }}
{{- with .Values.extraEnv }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* The Secrets that are mounted, by their folders under /etc/callgate. */}}
{{- define "callgate.secrets" -}}
{{- with .Values.inventory.tokenSecret }}
inventory: {{ quote . }}
{{- end }}
{{- with .Values.otlp.caSecret }}
otlp-ca: {{ quote . }}
{{- end }}
{{- with .Values.otlp.clientSecret }}
otlp-client: {{ quote . }}
{{- end }}
{{- end }}

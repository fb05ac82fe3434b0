{{- if .Values.inventory.tokenSecret -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "callgate.metadata" (list . "") | nindent 2 }}
spec:
  clusterIP: None
  # An audit should report an agent that is not ready, not leave its node out.
  publishNotReadyAddresses: true
  selector:
    {{- include "callgate.agentSelector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.port }}, targetPort: http}
{{- end }}

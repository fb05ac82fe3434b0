{{- if .Values.cleanup.enabled -}}
# Under `on_failure: closed` an agent that stops leaves its probes attached for the next one, and it
# cannot tell an upgrade from an uninstall. This pod can: in an upgrade its successor starts before
# it is stopped. Stopped without one, it waits for the agent to end and then removes the probes.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "callgate.metadata" (list . "-cleanup") | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "callgate.cleanupSelector" . | nindent 6 }}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 25%, maxUnavailable: 0}
  template:
    metadata:
      labels:
        {{- merge (include "callgate.cleanupSelector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      # Longer than --grace and --wait, which is longer than the 30 seconds that the agent has to stop.
      terminationGracePeriodSeconds: 120
      {{- include "callgate.placement" . | nindent 6 }}
      containers:
        - name: cleanup
          {{- include "callgate.image" . | nindent 10 }}
          # --grace is the successor's time to start. minReadySeconds would depend on the node's clock.
          args: [cleanup, --standby, --grace=10s, --wait=90s, --state=/var/lib/callgate]
          resources:
            {{- toYaml .Values.cleanup.resources | nindent 12 }}
          securityContext:
            {{- include "callgate.securityContext" (list "BPF" "KILL") | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            {{- include "callgate.hostMounts" . | nindent 12 }}
      volumes:
        {{- include "callgate.hostVolumes" . | nindent 8 }}
{{- end }}

{{- $secrets := include "callgate.secrets" . | fromYaml -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "callgate.metadata" (list . "") | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "callgate.agentSelector" . | nindent 6 }}
  updateStrategy:
    type: RollingUpdate
    # No surge: only one gate may enforce on a server.
    rollingUpdate: {maxSurge: 0, maxUnavailable: {{ .Values.maxUnavailable }}}
  template:
    metadata:
      labels:
        {{- merge (include "callgate.agentSelector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "callgate.name" . | quote }}
      {{- include "callgate.placement" . | nindent 6 }}
      containers:
        - name: agent
          {{- include "callgate.image" . | nindent 10 }}
          args:
            {{- include "callgate.args" . | nindent 12 }}
          env:
            {{- include "callgate.env" . | nindent 12 }}
          ports:
            - {name: http, containerPort: {{ .Values.port }}}
          {{- range $probe, $path := dict "startupProbe" "/readyz" "readinessProbe" "/readyz" "livenessProbe" "/healthz" }}
          {{ $probe }}:
            httpGet: {path: {{ $path }}, port: http}
            {{- get $.Values $probe | toYaml | nindent 12 }}
          {{- end }}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- include "callgate.securityContext" .Values.capabilities | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            {{- include "callgate.hostMounts" . | nindent 12 }}
            - {name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true}
            # The whole folder, since a subPath is never updated.
            - {name: policy, mountPath: /etc/callgate/policy, readOnly: true}
            {{- range $folder, $_ := $secrets }}
            - {name: {{ $folder }}, mountPath: /etc/callgate/{{ $folder }}, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        {{- include "callgate.hostVolumes" . | nindent 8 }}
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        - name: policy
          configMap: {name: {{ .Values.policy.existingConfigMap | default (print (include "callgate.name" .) "-policy") | quote }}}
        {{- range $folder, $secret := $secrets }}
        - name: {{ $folder }}
          secret: {secretName: {{ quote $secret }}, defaultMode: 256}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}

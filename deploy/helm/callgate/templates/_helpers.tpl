{{- define "callgate.name" -}}
{{- $name := printf "%s-callgate" .Release.Name -}}
{{- contains "callgate" .Release.Name | ternary .Release.Name $name | trunc 53 | trimSuffix "-" -}}
{{- end }}

{{/* For what belongs to no namespace. */}}
{{- define "callgate.clusterName" -}}
{{ .Release.Namespace }}:{{ include "callgate.name" . }}
{{- end }}

{{- define "callgate.identity" -}}
app.kubernetes.io/name: callgate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "callgate.labels" -}}
{{ include "callgate.identity" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "callgate.agentSelector" -}}
{{ include "callgate.identity" . }}
app.kubernetes.io/component: agent
{{- end }}

{{- define "callgate.cleanupSelector" -}}
{{ include "callgate.identity" . }}
app.kubernetes.io/component: cleanup
{{- end }}

{{/* Takes a list: the root context, what follows the release's name, and any more labels. */}}
{{- define "callgate.metadata" -}}
{{- $root := first . -}}
name: {{ print (include "callgate.name" $root) (index . 1) | quote }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "callgate.labels" $root | nindent 2 }}
  {{- range slice . 2 }}{{ with . }}{{ toYaml . | nindent 2 }}{{ end }}{{ end }}
{{- end }}

{{- define "callgate.image" -}}
{{- with .Values.image -}}
{{- $version := .digest | empty | ternary (print ":" (.tag | default $.Chart.AppVersion)) (print "@" .digest) -}}
image: {{ print .repository $version | quote }}
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
{{- end }}

{{/* The agent and its cleanup run on the same nodes, and both see the node's processes. */}}
{{- define "callgate.placement" -}}
hostPID: true
enableServiceLinks: false
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $key, $value := pick .Values "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- if $value }}
{{ dict $key $value | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes the capabilities. */}}
{{- define "callgate.securityContext" -}}
runAsUser: 0
privileged: false
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities:
  drop: [ALL]
  add: {{ toJson . }}
seccompProfile: {type: RuntimeDefault}
appArmorProfile: {type: Unconfined}
seLinuxOptions: {type: spc_t}
{{- end }}

{{- define "callgate.hostMounts" -}}
- {name: state, mountPath: /var/lib/callgate}
- {name: bpffs, mountPath: /sys/fs/bpf}
{{- end }}

{{- define "callgate.hostVolumes" -}}
- name: state
  hostPath: {path: {{ quote .Values.state.hostPath }}, type: DirectoryOrCreate}
- name: bpffs
  hostPath: {path: /sys/fs/bpf, type: Directory}
{{- end }}

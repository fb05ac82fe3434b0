apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "callgate.metadata" (list . "") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "callgate.clusterName" . | quote }}
  labels:
    {{- include "callgate.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "callgate.clusterName" . | quote }}
  labels:
    {{- include "callgate.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "callgate.clusterName" . | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ include "callgate.name" . | quote }}
    namespace: {{ .Release.Namespace | quote }}

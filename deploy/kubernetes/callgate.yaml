# Made from deploy/helm/callgate by `make manifests`. Change the chart, not this file.
apiVersion: v1
kind: Namespace
metadata:
  name: callgate
  labels:
    # The other levels forbid hostPID and hostPath.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "callgate"
  namespace: "callgate"
  labels:
    app.kubernetes.io/name: callgate
    app.kubernetes.io/instance: "callgate"
    app.kubernetes.io/version: "0.1.0"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: "callgate-policy"
  namespace: "callgate"
  labels:
    app.kubernetes.io/name: callgate
    app.kubernetes.io/instance: "callgate"
    app.kubernetes.io/version: "0.1.0"
data:
  policy.yaml: |
    version: 1
    mode: audit
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "callgate:callgate"
  labels:
    app.kubernetes.io/name: callgate
    app.kubernetes.io/instance: "callgate"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "callgate:callgate"
  labels:
    app.kubernetes.io/name: callgate
    app.kubernetes.io/instance: "callgate"
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "callgate:callgate"
subjects:
  - kind: ServiceAccount
    name: "callgate"
    namespace: "callgate"
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: "callgate"
  namespace: "callgate"
  labels:
    app.kubernetes.io/name: callgate
    app.kubernetes.io/instance: "callgate"
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: callgate
      app.kubernetes.io/instance: "callgate"
      app.kubernetes.io/component: agent
  updateStrategy:
    type: RollingUpdate
    # No surge: only one gate may enforce on a server.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  template:
    metadata:
      labels:
        app.kubernetes.io/component: agent
        app.kubernetes.io/instance: callgate
        app.kubernetes.io/name: callgate
    spec:
      serviceAccountName: "callgate"
      hostPID: true
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/arch: amd64
        kubernetes.io/os: linux
      tolerations:
      - operator: Exists
      containers:
        - name: agent
          image: "localhost/callgate:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - agent
            - --all
            - --kubernetes
            - --policy=/etc/callgate/policy/policy.yaml
            - --state=/var/lib/callgate
            - --listen=:9464
            - --metrics-names=tools
            - "--exclude-namespace=kube-system"
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: NODE_IP
              valueFrom: {fieldRef: {fieldPath: status.hostIP}}
          ports:
            - {name: http, containerPort: 9464}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            failureThreshold: 3
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            failureThreshold: 3
            periodSeconds: 10
            timeoutSeconds: 5
          startupProbe:
            httpGet: {path: /readyz, port: http}
            failureThreshold: 90
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            runAsUser: 0
            privileged: false
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: ["SYS_ADMIN","SYS_PTRACE","KILL","DAC_OVERRIDE","SETUID","SETGID","SYS_NICE"]
            seccompProfile: {type: RuntimeDefault}
            appArmorProfile: {type: Unconfined}
            seLinuxOptions: {type: spc_t}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: state, mountPath: /var/lib/callgate}
            - {name: bpffs, mountPath: /sys/fs/bpf}
            - {name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true}
            # The whole folder, since a subPath is never updated.
            - {name: policy, mountPath: /etc/callgate/policy, readOnly: true}
      volumes:
        - name: state
          hostPath: {path: "/var/lib/callgate", type: DirectoryOrCreate}
        - name: bpffs
          hostPath: {path: /sys/fs/bpf, type: Directory}
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        - name: policy
          configMap: {name: "callgate-policy"}
---
# Under `on_failure: closed` an agent that stops leaves its probes attached for the next one, and it
# cannot tell an upgrade from an uninstall. This pod can: in an upgrade its successor starts before
# it is stopped. Stopped without one, it waits for the agent to end and then removes the probes.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: "callgate-cleanup"
  namespace: "callgate"
  labels:
    app.kubernetes.io/name: callgate
    app.kubernetes.io/instance: "callgate"
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: callgate
      app.kubernetes.io/instance: "callgate"
      app.kubernetes.io/component: cleanup
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 25%, maxUnavailable: 0}
  template:
    metadata:
      labels:
        app.kubernetes.io/component: cleanup
        app.kubernetes.io/instance: callgate
        app.kubernetes.io/name: callgate
    spec:
      automountServiceAccountToken: false
      # Longer than --grace and --wait, which is longer than the 30 seconds that the agent has to stop.
      terminationGracePeriodSeconds: 120
      hostPID: true
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/arch: amd64
        kubernetes.io/os: linux
      tolerations:
      - operator: Exists
      containers:
        - name: cleanup
          image: "localhost/callgate:0.1.0"
          imagePullPolicy: IfNotPresent
          # --grace is the successor's time to start. minReadySeconds would depend on the node's clock.
          args: [cleanup, --standby, --grace=10s, --wait=90s, --state=/var/lib/callgate]
          resources:
            limits:
              memory: 64Mi
            requests:
              cpu: 1m
              memory: 16Mi
          securityContext:
            runAsUser: 0
            privileged: false
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: ["BPF","KILL"]
            seccompProfile: {type: RuntimeDefault}
            appArmorProfile: {type: Unconfined}
            seLinuxOptions: {type: spc_t}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: state, mountPath: /var/lib/callgate}
            - {name: bpffs, mountPath: /sys/fs/bpf}
      volumes:
        - name: state
          hostPath: {path: "/var/lib/callgate", type: DirectoryOrCreate}
        - name: bpffs
          hostPath: {path: /sys/fs/bpf, type: Directory}

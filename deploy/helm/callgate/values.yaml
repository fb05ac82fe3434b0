image:
  # Where you pushed the result of `make image`.
  repository: localhost/callgate
  # The chart's appVersion if empty. A digest beats a tag.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

policy:
  # Set it with `--set-file policy.text=FILE`. A change takes effect without a restart.
  text: |
    version: 1
    mode: audit
  # Files that the policy names, such as pinned contracts: {NAME: TEXT}. They lie beside it.
  files: {}
  # A ConfigMap of your own, with the key policy.yaml, to use instead of `text` and `files`.
  existingConfigMap: ""

# The pods that the agent concerns itself with.
selection:
  # Globs; every namespace if empty.
  namespaces: []
  excludeNamespaces: [kube-system]
  # A label selector, such as "app.kubernetes.io/component=mcp,tier!=test".
  labels: ""

state:
  # Contracts, pins and spooled spans. It outlasts the pod, and the release.
  hostPath: /var/lib/callgate

records:
  # "stdout", for `kubectl logs` and your log shipper, or "file": records.jsonl in the state folder.
  to: stdout
  # For "file": when it is rotated, and how many old ones are kept.
  maxSize: 100M
  keep: 5

otlp:
  # Export is off while this is empty. $(NODE_IP) stands for the node's address.
  endpoint: ""
  protocol: http/protobuf
  # A Secret whose key `headers` holds OTEL_EXPORTER_OTLP_HEADERS.
  headersSecret: ""
  # A Secret whose key ca.crt holds the only authorities to trust.
  caSecret: ""
  # A Secret of type kubernetes.io/tls with the client's certificate.
  clientSecret: ""

inventory:
  # A Secret whose key `token` turns on /inventory, and a headless Service for `callgate audit`.
  tokenSecret: ""

# Of /metrics, /healthz, /readyz and /inventory.
port: 9464

# What /metrics, which needs no token, may name: tools, servers or none.
metricsNames: tools

# These two need the Prometheus Operator's resource types.
podMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

# ConfigMaps for Grafana's dashboard sidecar.
dashboards:
  enabled: false
  labels: {grafana_dashboard: "1"}
  annotations: {}

# A second, idle pod on each node that removes what `on_failure: closed` leaves attached, when the
# release is uninstalled. Turn it off only if no policy of yours says `closed`.
cleanup:
  enabled: true
  resources:
    requests: {cpu: 1m, memory: 16Mi}
    limits: {memory: 64Mi}

# No limit on CPU: while the agent is throttled, every held call waits.
resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 1Gi}

# docs/kubernetes.md says what each is for.
capabilities: [SYS_ADMIN, SYS_PTRACE, KILL, DAC_OVERRIDE, SETUID, SETGID, SYS_NICE]

startupProbe: {periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 90}
readinessProbe: {periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 3}
livenessProbe: {periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 3}

# How many nodes may be without an agent during a rollout.
maxUnavailable: 1
priorityClassName: ""
nodeSelector: {kubernetes.io/os: linux, kubernetes.io/arch: amd64}
tolerations: [{operator: Exists}]
affinity: {}
podLabels: {}
podAnnotations: {}

extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

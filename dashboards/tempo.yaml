server:
  http_listen_port: 3200

# Inside the container. compose.yaml publishes these on the host's loopback.
distributor:
  receivers:
    otlp:
      protocols:
        grpc: {endpoint: "0.0.0.0:4317"}
        http: {endpoint: "0.0.0.0:4318"}

storage:
  trace:
    backend: local
    local: {path: /var/tempo/blocks}
    wal: {path: /var/tempo/wal}

usage_report:
  reporting_enabled: false

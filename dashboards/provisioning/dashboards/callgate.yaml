apiVersion: 1
providers:
  - name: callgate
    folder: callgate
    type: file
    options: {path: /etc/grafana/dashboards}

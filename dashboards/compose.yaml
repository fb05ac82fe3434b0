# Tempo, Prometheus and Grafana for a gate on this machine; see docs/dashboards.md.
#
# Prometheus shares the host's network so that callgate can listen on loopback alone, and Grafana
# shares it to reach Prometheus. Every port is on 127.0.0.1.
name: callgate

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  tempo:
    <<: *confined
    image: grafana/tempo:2.8.2
    command: [-config.file=/etc/tempo.yaml]
    ports:
      - 127.0.0.1:3200:3200
      - 127.0.0.1:4317:4317
      - 127.0.0.1:4318:4318
    volumes:
      - ./tempo.yaml:/etc/tempo.yaml:ro
      - tempo:/var/tempo

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    network_mode: host
    command:
      - --config.file=/etc/prometheus/prometheus.yaml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=127.0.0.1:9090
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yaml:ro
      - ./alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.0
    network_mode: host
    depends_on: [prometheus, tempo]
    environment:
      GF_SERVER_HTTP_ADDR: 127.0.0.1
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/fleet.json
    volumes:
      - ./provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./fleet.json:/etc/grafana/dashboards/fleet.json:ro
      - ./health.json:/etc/grafana/dashboards/health.json:ro
      - ./refusals.json:/etc/grafana/dashboards/refusals.json:ro
      - grafana:/var/lib/grafana

volumes:
  tempo:
  prometheus:
  grafana:

apiVersion: 1
datasources:
  - name: Prometheus
    uid: callgate-prometheus
    type: prometheus
    access: proxy
    url: http://127.0.0.1:9090
    jsonData: {timeInterval: 15s} # the scrape interval, which $__rate_interval is made from
  - name: Tempo
    uid: callgate-tempo
    type: tempo
    access: proxy
    url: http://127.0.0.1:3200

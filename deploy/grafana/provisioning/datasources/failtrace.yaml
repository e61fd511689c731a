apiVersion: 1

datasources:
  - name: Prometheus
    uid: failtrace-prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    isDefault: true

  # failtrace answers as a Jaeger would, with the current blame on each trace.
  - name: failtrace
    uid: failtrace-traces
    type: jaeger
    access: proxy
    url: http://failtrace:4318
    # For a collector that has a FAILTRACE_TOKEN:
    # basicAuth: true
    # basicAuthUser: grafana
    # secureJsonData:
    #   basicAuthPassword: $FAILTRACE_TOKEN

  - name: Jaeger
    uid: failtrace-jaeger
    type: jaeger
    access: proxy
    url: http://jaeger:16686

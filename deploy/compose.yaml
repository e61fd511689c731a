# failtrace with Jaeger, Prometheus and Grafana, for one machine: docker compose -f deploy/compose.yaml up
# Nothing here asks for a password, so every port is published on loopback alone.
name: failtrace

services:
  failtrace:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    environment:
      FAILTRACE_NO_AUTH: "true"
      FAILTRACE_ALLOW_HOST: failtrace
      FAILTRACE_FORWARD: grpc://jaeger:4317
      FAILTRACE_LINK: http://localhost:16686
      FAILTRACE_MAX_AGE: 30d
      # Taken from your shell. With no model, no trace text goes to a judge.
      FAILTRACE_MODEL:
      FAILTRACE_JUDGE_URL:
      FAILTRACE_API_KEY:
    ports:
      - 127.0.0.1:4317:4317
      - 127.0.0.1:4318:4318
    volumes:
      - failtrace:/data
    read_only: true
    tmpfs:
      - /tmp
    cap_drop:
      - ALL
    security_opt:
      - no-new-privileges:true
    stop_grace_period: 45s
    restart: unless-stopped

  # It keeps traces in memory, so it forgets them at a restart. failtrace does not.
  jaeger:
    image: jaegertracing/jaeger:2.16.0
    environment:
      JAEGER_LISTEN_HOST: 0.0.0.0 # Inside its container; only the page's port is published.
    ports:
      - 127.0.0.1:16686:16686
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v2.55.1
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./prometheus/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    restart: unless-stopped

  grafana:
    image: grafana/grafana:11.3.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Editor # Explore needs it.
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/failtrace.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
    restart: unless-stopped

volumes:
  failtrace:
  prometheus:

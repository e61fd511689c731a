global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: failtrace
    static_configs:
      - targets: ["failtrace:4318"]
    # For a collector that has a FAILTRACE_TOKEN:
    # authorization:
    #   credentials_file: /etc/prometheus/failtrace-token

apiVersion: 1

providers:
  - name: failtrace
    type: file
    options:
      path: /etc/grafana/dashboards

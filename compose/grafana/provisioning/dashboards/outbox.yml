apiVersion: 1
providers:
  - name: outbox
    type: file
    options: {path: /etc/grafana/dashboards}

global:
  scrape_interval: 10s
  evaluation_interval: 10s

rule_files:
  - alerts.yml

scrape_configs:
  # The OutboxServeDown alert looks for this job's name.
  - job_name: outbox
    static_configs:
      - targets: ["serve:9780"]

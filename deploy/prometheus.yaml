global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: ingestd
    static_configs:
      - targets: ["ingestd:9470"]

# Paths are relative to this file. Put ca.pem and read.token, from `gridtide credentials`, beside it.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  # One job for each cluster. The alerts and the dashboard take any name that begins with gridtide.
  - job_name: gridtide
    scheme: https
    authorization:
      credentials_file: read.token
    tls_config:
      ca_file: ca.pem
      # Every node's certificate has this name, so targets may be addresses.
      server_name: localhost
    file_sd_configs:
      - files: [targets.yaml]

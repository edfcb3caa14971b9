# Scrapes one controller on this machine. List every controller and gateway: each reports the requests that it served,
# and only the leading controller reports deployments, pools and quota.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: ebb
    authorization:
      credentials_file: ebb-token # beside this file
    static_configs:
      - targets: ["127.0.0.1:8470"]

resource "ebb_autoscaling_spec" "office_hours" {
  name              = "office-hours"
  min_replica_count = 0
  max_replica_count = 8
  metrics           = [{ name = "vllm-gpu-cache-usage-perc", target = 70 }]
  scale_to_zero     = { min_scaleup_period = "10m", idle_scaledown_period = "15m", hold_timeout = "5m" }
}

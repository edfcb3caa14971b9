resource "ebb_pool" "basement" {
  name              = "basement"
  local             = { gpus = ["0", "1"] }
  max_replicas      = 4
  dcgm_exporter_url = "http://127.0.0.1:9400/metrics"
  hourly_prices     = { accelerators = { NVIDIA_L4 = 0.35 } }
}

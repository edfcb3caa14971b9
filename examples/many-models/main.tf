# Thirty mostly idle models on two GPUs. Each is booked for a quarter of one, so eight run at a time, and a
# request for any other takes the place of the one that has been idle longest.
# The example server stands in for your models; it does not use its GPU.

terraform {
  required_providers {
    ebb = { source = "ebb-serving/ebb" }
  }
}

variable "accelerator_type" {
  default = "NVIDIA_L4"
}

variable "evict_idle_after" {
  default = "10s"
}

locals {
  bin    = abspath("${path.module}/../../bin") # written by `make build`
  models = toset([for i in range(30) : "model-${i}"])
}

resource "ebb_pool" "gpus" {
  name             = "gpus"
  local            = { gpus = ["0", "1"] }
  evict_idle_after = var.evict_idle_after
}

resource "ebb_autoscaling_spec" "on_demand" {
  name              = "on-demand"
  min_replica_count = 0
  scale_to_zero     = { hold_timeout = "2m" }
}

resource "ebb_model" "each" {
  for_each     = local.models
  name         = each.key
  artifact_uri = "file://${local.bin}/langid.json"
  container = {
    command = ["${local.bin}/langid", "serve", "$(AIP_STORAGE_URI)"]
  }
}

resource "ebb_endpoint" "each" {
  for_each = local.models
  name     = each.key
}

resource "ebb_deployed_model" "each" {
  for_each         = local.models
  endpoint         = ebb_endpoint.each[each.key].id
  model            = ebb_model.each[each.key].version_name
  autoscaling_spec = ebb_autoscaling_spec.on_demand.revision
  machine_spec     = { machine_type = "custom-2-4096", accelerator_type = var.accelerator_type, gpu_share = 0.25 }
  pools            = [ebb_pool.gpus.name]
}

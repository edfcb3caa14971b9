terraform {
  required_providers {
    ebb = { source = "ebb-serving/ebb" }
  }
}

# The address and token come from EBB_ADDRESS and EBB_TOKEN.
provider "ebb" {}

variable "idle_period" {
  description = "How long without traffic before the model goes to zero."
  default     = "5m"
}

locals {
  bin = abspath("${path.module}/../../bin") # written by `make build`
}

resource "ebb_model" "langid" {
  name         = "langid"
  artifact_uri = "file://${local.bin}/langid.json"
  container = {
    command = ["${local.bin}/langid", "serve", "$(AIP_STORAGE_URI)"]
  }
}

resource "ebb_endpoint" "langid" {
  name = "langid"
}

resource "ebb_autoscaling_spec" "on_demand" {
  name              = "on-demand"
  min_replica_count = 0
  max_replica_count = 4
  metrics           = [{ name = "request-counts-per-minute", target = 600 }]
  scale_to_zero     = { min_scaleup_period = var.idle_period, idle_scaledown_period = var.idle_period }
}

resource "ebb_deployed_model" "langid" {
  endpoint         = ebb_endpoint.langid.id
  model            = ebb_model.langid.version_name
  autoscaling_spec = ebb_autoscaling_spec.on_demand.revision
  machine_spec     = { machine_type = "e2-small" }
}

output "url" {
  value = ebb_endpoint.langid.url
}

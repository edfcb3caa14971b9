# A partial deployment, with a check block that warns at every plan and apply until it is whole.

terraform {
  required_providers {
    ebb = { source = "ebb-serving/ebb" }
  }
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

variable "pool_size" {
  description = "Two is one short of the minimum."
  default     = 2
}

resource "ebb_pool" "small" {
  name         = "small"
  max_replicas = var.pool_size
}

resource "ebb_autoscaling_spec" "three" {
  name                   = "three"
  min_replica_count      = 3
  required_replica_count = 2
}

resource "ebb_deployed_model" "langid" {
  endpoint         = ebb_endpoint.langid.id
  model            = ebb_model.langid.version_name
  autoscaling_spec = ebb_autoscaling_spec.three.revision
  pools            = [ebb_pool.small.name]
}

check "all_replicas_are_ready" {
  assert {
    condition     = ebb_deployed_model.langid.status_message == ""
    error_message = ebb_deployed_model.langid.status_message
  }
}

# Two deployments behind one endpoint: a smaller machine is tried on a tenth of the traffic.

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

variable "canary_percent" {
  default = 10
}

resource "ebb_deployed_model" "stable" {
  display_name = "stable"
  endpoint     = ebb_endpoint.langid.id
  model        = ebb_model.langid.version_name
}

resource "ebb_deployed_model" "canary" {
  display_name = "canary"
  endpoint     = ebb_endpoint.langid.id
  model        = ebb_model.langid.version_name
  machine_spec = { machine_type = "e2-small" }
}

resource "ebb_traffic_split" "langid" {
  endpoint = ebb_endpoint.langid.id
  targets = [
    { deployed_model = ebb_deployed_model.stable.id, percent = 100 - var.canary_percent },
    { deployed_model = ebb_deployed_model.canary.id, percent = var.canary_percent },
  ]

  lifecycle {
    create_before_destroy = true # the deployments inherit this
  }
}

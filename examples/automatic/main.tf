# Automatic resources have only a minimum and a maximum. Each variable here changes in place.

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

variable "minimum" {
  default = 1
}

variable "logging" {
  default = true
}

resource "ebb_deployed_model" "langid" {
  endpoint            = ebb_endpoint.langid.id
  model               = ebb_model.langid.version_name
  automatic_resources = { min_replica_count = var.minimum, max_replica_count = 4 }
  container_logging   = var.logging
}

# A deployment that ends by itself, in a pool whose prices put a cost on its running time.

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

variable "runtime" {
  default = "5h"
}

resource "ebb_pool" "priced" {
  name          = "priced"
  hourly_prices = { machines = { e2-small = 0.02 } }
}

resource "ebb_deployed_model" "langid" {
  endpoint     = ebb_endpoint.langid.id
  model        = ebb_model.langid.version_name
  machine_spec = { machine_type = "e2-small" }
  pools        = [ebb_pool.priced.name]
  flex_start   = { max_runtime_duration = var.runtime }
}

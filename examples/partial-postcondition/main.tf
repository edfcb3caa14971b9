# A partial deployment, with a postcondition that stops the apply before anything that depends on it.
# The deployment is not tainted: it serves, and keeps trying for its third replica.
# Until it has that, every plan fails too, so make room with a targeted apply:
#
#   terraform apply -var pool_size=3 -target=ebb_pool.small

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

  lifecycle {
    postcondition {
      condition     = self.available_replica_count >= 3
      error_message = "Not at full strength: ${self.status_message}"
    }
  }
}

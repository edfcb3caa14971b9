# The example model, which scales to zero. To try a larger machine on a tenth of the traffic:
#
#   terraform apply -var canary_percent=10

terraform {
  required_providers {
    ebb = { source = "ebb-serving/ebb" }
  }
}

variable "canary_percent" {
  description = "The canary's share. Apply with 0 before leaving it out again."
  type        = number
  default     = null
}

locals {
  bin = abspath("${path.module}/../../../../bin") # written by `make build`
}

module "langid" {
  source = "../.."

  name         = "langid"
  container    = { command = ["${local.bin}/langid", "serve", "$(AIP_STORAGE_URI)"] }
  artifact_uri = "file://${local.bin}/langid.json"
  machine_spec = { machine_type = "e2-small" }
  scaling      = { min_replica_count = 0, max_replica_count = 4, scale_to_zero = { hold_timeout = "1m" } }

  canary = var.canary_percent == null ? null : { percent = var.canary_percent, machine_spec = { machine_type = "e2-medium" } }
}

output "url" {
  value = module.langid.url
}

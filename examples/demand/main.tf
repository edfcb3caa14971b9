terraform {
  required_providers {
    ebb = { source = "ebb-serving/ebb" }
  }
}

provider "ebb" {}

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

# At most one request in a hundred should wait over a second. The policy decides when to go to zero,
# but two replicas are ready throughout office hours.
resource "ebb_autoscaling_spec" "office" {
  name              = "office"
  min_replica_count = 0
  max_replica_count = 4
  demand            = { concurrency = 8, max_wait = "1s", miss_budget = 0.01 }
  scale_to_zero     = { hold_timeout = "1m" }
  schedules = [{
    days              = ["mon", "tue", "wed", "thu", "fri"]
    start             = "08:00"
    end               = "18:00"
    time_zone         = "Europe/Berlin"
    min_replica_count = 2
  }]
}

resource "ebb_deployed_model" "langid" {
  endpoint         = ebb_endpoint.langid.id
  model            = ebb_model.langid.version_name
  autoscaling_spec = ebb_autoscaling_spec.office.revision
  machine_spec     = { machine_type = "e2-small" }
}

output "url" {
  value = ebb_endpoint.langid.url
}

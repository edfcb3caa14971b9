# A quota of two vCPUs under a deployment that could grow to four. The plan warns; the apply succeeds.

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

resource "ebb_quota" "team" {
  vcpus             = 2
  gpus              = { NVIDIA_L4 = 4 }
  preemptible_vcpus = 16
}

resource "ebb_autoscaling_spec" "up_to_eight" {
  name              = "up-to-eight"
  max_replica_count = 8
}

resource "ebb_deployed_model" "langid" {
  endpoint         = ebb_endpoint.langid.id
  model            = ebb_model.langid.version_name
  autoscaling_spec = ebb_autoscaling_spec.up_to_eight.revision
  machine_spec     = { machine_type = "e2-small" } # half a vCPU

  depends_on = [ebb_quota.team]
}

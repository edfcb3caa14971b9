terraform {
  required_providers {
    ebb = { source = "ebb-serving/ebb" }
  }
}

# The address and token come from EBB_ADDRESS and EBB_TOKEN.
provider "ebb" {}

locals {
  here = abspath(path.module)                # the controller runs on this machine, so it sees the same files
  bin  = abspath("${path.module}/../../bin") # written by `make build`
}

resource "ebb_model" "langid" {
  name         = "langid-batch"
  artifact_uri = "file://${local.bin}/langid.json"
  container = {
    command = ["${local.bin}/langid", "serve", "$(AIP_STORAGE_URI)"]
  }
}

# The model takes only text, so the one line that is a number ends up in the errors file.
resource "ebb_batch_prediction_job" "sentences" {
  model         = ebb_model.langid.version_name
  input_config  = { instances_format = "jsonl", uris = ["file://${local.here}/*.jsonl"] }
  output_config = { output_uri_prefix = "file://${local.here}/results" }

  starting_replica_count = 2
  machine_spec           = { machine_type = "e2-small" }
}

output "results" {
  value = trimprefix(ebb_batch_prediction_job.sentences.output_directory, "file://")
}

terraform {
  required_providers {
    ebb = { source = "ebb-serving/ebb" }
  }
}

# The address and token come from EBB_ADDRESS and EBB_TOKEN.
provider "ebb" {}

variable "project_id" {
  description = "The Google Cloud project of the subscription."
  type        = string
}

variable "subscription_id" {
  description = "A pull subscription, by its short ID."
  type        = string
}

variable "worker_env" {
  description = "How the worker reaches Pub/Sub: GOOGLE_APPLICATION_CREDENTIALS or PUBSUB_EMULATOR_HOST. It inherits nothing from the controller."
  type        = map(string)
  default     = null
}

variable "idle_period" {
  description = "How long without messages before the workers go to zero."
  default     = "10m"
}

locals {
  bin     = abspath("${path.module}/../../bin") # written by `make build`
  results = abspath("${path.module}/results")
}

resource "ebb_model" "worker" {
  name = "word-count"
  container = {
    command      = ["${local.bin}/queue-worker", "projects/${var.project_id}/subscriptions/${var.subscription_id}", local.results]
    env          = var.worker_env
    health_route = "/health"

    termination_grace_period = "90s" # longer than the slowest message
  }
}

# Nobody calls this endpoint, but every deployment belongs to one.
resource "ebb_endpoint" "worker" {
  name = "word-count"
}

resource "ebb_autoscaling_spec" "backlog" {
  name              = "backlog"
  min_replica_count = 0
  max_replica_count = 4
  metrics = [{
    name   = "pubsub-undelivered-messages"
    target = 100 # waiting messages for each replica
    labels = { project_id = var.project_id, subscription_id = var.subscription_id }
  }]
  scale_to_zero = { min_scaleup_period = var.idle_period, idle_scaledown_period = var.idle_period }
}

resource "ebb_deployed_model" "worker" {
  endpoint         = ebb_endpoint.worker.id
  model            = ebb_model.worker.version_name
  autoscaling_spec = ebb_autoscaling_spec.backlog.revision
  machine_spec     = { machine_type = "e2-small" }
}

output "results" {
  value = local.results
}

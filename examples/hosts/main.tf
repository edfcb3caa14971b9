# One endpoint on your own GPU servers, which spills to spot VMs when they are full and comes home as load falls.
# Start the controller with --advertise-url, and join each server with the command from
# `ebb hosts token NAME --pool basement`. The apply waits for one replica, from whichever pool has room.

terraform {
  required_providers {
    ebb = { source = "ebb-serving/ebb" }
  }
}

# The address and token come from EBB_ADDRESS and EBB_TOKEN.
provider "ebb" {}

variable "cloud" {
  description = "Where to rent VMs. The image needs curl, Docker and the NVIDIA driver."
  type        = object({ project = string, zones = list(string), image = string })
}

variable "container" {
  description = "The model server."
  type        = any
  default = {
    image         = "vllm/vllm-openai:v0.11.0"
    command       = ["vllm", "serve", "$(AIP_STORAGE_URI)", "--port", "$(AIP_HTTP_PORT)", "--served-model-name", "chat"]
    health_route  = "/health"
    predict_route = "/v1/completions"
    openai_base   = "/v1"
  }
}

variable "artifact_uri" {
  description = "The weights, which each host downloads once."
  type        = string
  default     = "hf://Qwen/Qwen2.5-0.5B-Instruct@main"
}

variable "machine_spec" {
  description = "What a replica reserves on a server, and the VM that is rented for it."
  type        = any
  default     = { machine_type = "g2-standard-8", accelerator_type = "NVIDIA_L4", accelerator_count = 1 }
}

variable "max_replica_count" {
  description = "The most replicas, in both pools together."
  default     = 8
}

variable "lost_after" {
  description = "How long a server may be silent before its replicas are replaced."
  default     = "1m"
}

variable "idle_period" {
  description = "How long without traffic before the model goes to zero."
  default     = "15m"
}

resource "ebb_pool" "basement" {
  name  = "basement"
  hosts = { lost_after = var.lost_after }
}

resource "ebb_pool" "cloud" {
  name           = "cloud"
  compute_engine = merge(var.cloud, { provisioning = "SPOT" })
  max_replicas   = 4
}

resource "ebb_model" "chat" {
  name         = "chat"
  container    = var.container
  artifact_uri = var.artifact_uri
}

resource "ebb_endpoint" "chat" {
  name = "chat"
}

resource "ebb_autoscaling_spec" "chat" {
  name              = "chat"
  min_replica_count = 0
  max_replica_count = var.max_replica_count
  metrics           = [{ name = "request-counts-per-minute", target = 120 }]
  scale_to_zero     = { min_scaleup_period = var.idle_period, idle_scaledown_period = var.idle_period, hold_timeout = "5m" }
}

resource "ebb_deployed_model" "chat" {
  endpoint         = ebb_endpoint.chat.id
  model            = ebb_model.chat.version_name
  autoscaling_spec = ebb_autoscaling_spec.chat.revision
  machine_spec     = var.machine_spec
  pools            = [ebb_pool.basement.name, ebb_pool.cloud.name]
}

output "url" {
  value = ebb_endpoint.chat.url
}

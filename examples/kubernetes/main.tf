# One endpoint on a cluster's GPUs, for a controller that was installed from examples/install/kubernetes.

terraform {
  required_providers {
    ebb = { source = "ebb-serving/ebb" }
  }
}

# The address and token come from EBB_ADDRESS and EBB_TOKEN.
provider "ebb" {}

variable "kubernetes" {
  description = "The pool's settings. It needs at least ebb_image, the image that the controller runs."
  type        = any
}

variable "container" {
  description = "The model server."
  type        = any
  default = {
    image                 = "vllm/vllm-openai:v0.11.0"
    command               = ["vllm", "serve", "$(AIP_STORAGE_URI)", "--port", "$(AIP_HTTP_PORT)", "--served-model-name", "chat"]
    health_route          = "/health"
    predict_route         = "/v1/completions"
    openai_base           = "/v1"
    shared_memory_size_mb = 1024
  }
}

variable "artifact_uri" {
  description = "The weights, which each Pod downloads before its server starts."
  default     = "hf://Qwen/Qwen2.5-0.5B-Instruct@main"
}

variable "min_replica_count" {
  description = "The fewest replicas. The apply waits for one of them."
  default     = 0
}

variable "idle_period" {
  description = "How long without traffic before the model goes to zero."
  default     = "15m"
}

resource "ebb_pool" "cluster" {
  name       = "cluster"
  kubernetes = merge({ namespace = "ebb-models" }, var.kubernetes)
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
  name                   = "chat"
  min_replica_count      = var.min_replica_count
  required_replica_count = var.min_replica_count > 1 ? 1 : null
  max_replica_count      = 8
  metrics                = [{ name = "request-counts-per-minute", target = 120 }]
  scale_to_zero = var.min_replica_count > 0 ? null : {
    min_scaleup_period    = var.idle_period
    idle_scaledown_period = var.idle_period
    hold_timeout          = "5m"
  }
}

resource "ebb_deployed_model" "chat" {
  endpoint         = ebb_endpoint.chat.id
  model            = ebb_model.chat.version_name
  autoscaling_spec = ebb_autoscaling_spec.chat.revision
  machine_spec     = { machine_type = "g2-standard-8" }
  pools            = [ebb_pool.cluster.name]
}

output "url" {
  value = ebb_endpoint.chat.url
}

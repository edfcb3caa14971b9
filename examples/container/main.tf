terraform {
  required_providers {
    ebb = { source = "ebb-serving/ebb" }
  }
}

# The address and token come from EBB_ADDRESS and EBB_TOKEN.
provider "ebb" {}

variable "image" {
  default = "vllm/vllm-openai:v0.11.0"
}

variable "artifact_uri" {
  default = "hf://Qwen/Qwen2.5-0.5B-Instruct@main"
}

variable "accelerator_type" {
  description = "As the controller logs it at its start."
  default     = "NVIDIA_L4"
}

resource "ebb_model" "chat" {
  name         = "chat"
  artifact_uri = var.artifact_uri
  container = {
    image   = var.image
    command = ["vllm", "serve", "$(AIP_STORAGE_URI)"]
    args = [
      "--port", "$(AIP_HTTP_PORT)", "--served-model-name", "chat",
      "--gpu-memory-utilization", "0.45", # only the server can keep itself to its gpu_share
    ]
    env                   = { HF_HUB_OFFLINE = "1" }
    artifact              = { exclude = ["*.bin", "original/"] }
    shared_memory_size_mb = 2048
    health_route          = "/health"
    predict_route         = "/v1/completions"
    openai_base           = "/v1"
  }
}

resource "ebb_endpoint" "chat" {
  name = "chat"
}

resource "ebb_autoscaling_spec" "on_demand" {
  name              = "chat-on-demand"
  min_replica_count = 0
  max_replica_count = 2
  metrics           = [{ name = "vllm-num-requests-waiting", target = 4 }]
  scale_to_zero     = { min_scaleup_period = "10m", idle_scaledown_period = "15m", hold_timeout = "5m" }
}

resource "ebb_deployed_model" "chat" {
  endpoint         = ebb_endpoint.chat.id
  model            = ebb_model.chat.version_name
  autoscaling_spec = ebb_autoscaling_spec.on_demand.revision
  machine_spec     = { machine_type = "custom-4-16384", accelerator_type = var.accelerator_type, gpu_share = 0.5 }
}

output "url" {
  value = ebb_endpoint.chat.url
}

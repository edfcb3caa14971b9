# Serves a model with vLLM, one process for each GPU in use, behind OpenAI's API. It scales on vLLM's own metrics,
# and frees every GPU when idle.
#
#   terraform apply -var model_dir=/models/Qwen3-8B -var gpu=NVIDIA_L4

terraform {
  required_providers {
    ebb = { source = "ebb-serving/ebb" }
  }
}

# The address and token come from EBB_ADDRESS and EBB_TOKEN.
provider "ebb" {}

variable "model_dir" {
  description = "A folder on the controller's machine with the model's weights, in Hugging Face's layout."
  type        = string
}

variable "vllm" {
  description = "The vllm program: a path, or a name on the controller's PATH."
  default     = "vllm"
}

variable "gpu" {
  description = "The model of the machine's GPUs."
  default     = "NVIDIA_L4"
}

variable "max_gpus" {
  description = "The most GPUs to use."
  default     = 2
}

locals {
  # vLLM refuses a request for any model but its own, and the project's base URL finds an endpoint by the same word.
  name = "chat"
}

resource "ebb_model" "chat" {
  name         = local.name
  artifact_uri = "file://${abspath(var.model_dir)}"
  container = {
    command = [var.vllm, "serve", "$(AIP_STORAGE_URI)", "--served-model-name", local.name]
    args    = ["--host", "127.0.0.1", "--port", "$(AIP_HTTP_PORT)", "--enable-prefix-caching"]
    env     = { HF_HUB_OFFLINE = "1", VLLM_NO_USAGE_STATS = "1" }

    health_route  = "/health"
    predict_route = "/v1/completions"
    openai_base   = "/v1"
  }
}

resource "ebb_endpoint" "chat" {
  name = local.name
}

resource "ebb_autoscaling_spec" "chat" {
  name              = local.name
  min_replica_count = 0
  max_replica_count = var.max_gpus
  metrics = [
    { name = "vllm-gpu-cache-usage-perc", target = 70 },
    { name = "vllm-num-requests-waiting", target = 4 },
  ]
  scale_to_zero = { min_scaleup_period = "10m", idle_scaledown_period = "15m", hold_timeout = "5m" }
}

resource "ebb_deployed_model" "chat" {
  endpoint         = ebb_endpoint.chat.id
  model            = ebb_model.chat.version_name
  autoscaling_spec = ebb_autoscaling_spec.chat.revision
  machine_spec     = { machine_type = "custom-8-32768", accelerator_type = var.gpu, accelerator_count = 1 }
}

output "base_url" {
  description = "The base URL for an OpenAI client. Its API key is an Ebb token."
  value       = ebb_endpoint.chat.url
}

# Serves a GGUF model with llama.cpp, behind OpenAI's API. It sleeps when idle, and a request waits for it to wake.
#
#   terraform apply -var model_file=qwen3-0.6b.gguf
#   curl "$(terraform output -raw base_url)/chat/completions" -H "Authorization: Bearer $EBB_TOKEN" \
#     -d '{"messages": [{"role": "user", "content": "Hello"}], "stream": true}'

terraform {
  required_providers {
    ebb = { source = "ebb-serving/ebb" }
  }
}

# The address and token come from EBB_ADDRESS and EBB_TOKEN.
provider "ebb" {}

variable "model_file" {
  description = "A GGUF file on the controller's machine."
  type        = string
}

variable "llama_server" {
  description = "The llama-server program: a path, or a name on the controller's PATH."
  default     = "llama-server"
}

variable "extra_args" {
  description = "More arguments for llama-server, such as --embeddings."
  type        = list(string)
  default     = []
}

variable "idle_period" {
  description = "How long without traffic before the model goes to zero."
  default     = "15m"
}

locals {
  name  = "chat"
  slots = 4 # requests that one server works on at a time
}

resource "ebb_model" "chat" {
  name         = local.name
  artifact_uri = "file://${abspath(var.model_file)}"
  container = {
    # While AIP_MODE is set, llama-server claims the predict route for a handler that leads on to its other routes.
    command = ["env", "-u", "AIP_MODE", var.llama_server, "--model", "$(AIP_STORAGE_URI)", "--alias", local.name, "--offline"]
    args    = concat(["--host", "127.0.0.1", "--port", "$(AIP_HTTP_PORT)", "--parallel", tostring(local.slots)], var.extra_args)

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
  max_replica_count = 2
  metrics           = [{ name = "request-counts-per-minute", target = 120 }]
  scale_to_zero     = { min_scaleup_period = var.idle_period, idle_scaledown_period = var.idle_period, hold_timeout = "2m" }
}

resource "ebb_deployed_model" "chat" {
  endpoint         = ebb_endpoint.chat.id
  model            = ebb_model.chat.version_name
  autoscaling_spec = ebb_autoscaling_spec.chat.revision
  # The rest wait in the gateway, where whichever server is free first can take them.
  max_concurrency = local.slots

  lifecycle {
    create_before_destroy = true
  }
}

output "base_url" {
  description = "The base URL for an OpenAI client. Its API key is an Ebb token."
  value       = ebb_endpoint.chat.url
}

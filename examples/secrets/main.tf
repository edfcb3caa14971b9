terraform {
  required_version = ">= 1.11"
  required_providers {
    ebb = { source = "ebb-serving/ebb" }
  }
}

variable "hf_token" {
  type      = string
  ephemeral = true # so that a saved plan does not hold it either
}

variable "hf_token_version" {
  description = "Raise it to send a new token."
  type        = number
  default     = 1
}

variable "repository" {
  default = "meta-llama/Llama-3.2-1B-Instruct"
}

variable "command" {
  type    = list(string)
  default = ["vllm", "serve", "$(AIP_STORAGE_URI)", "--port", "$(AIP_HTTP_PORT)"]
}

resource "ebb_secret" "hf" {
  name             = "hugging-face"
  value_wo         = var.hf_token
  value_wo_version = var.hf_token_version
}

resource "ebb_model" "chat" {
  name         = "chat"
  artifact_uri = "hf://${var.repository}"
  container = {
    command       = var.command
    health_route  = "/health"
    predict_route = "/v1/completions"
    secrets = {
      download = ebb_secret.hf.id                # for the host, which fetches the gated weights
      env      = { HF_TOKEN = ebb_secret.hf.id } # only if the server fetches more by itself
    }
  }
}

resource "ebb_endpoint" "chat" {
  name = "chat"
}

resource "ebb_deployed_model" "chat" {
  endpoint = ebb_endpoint.chat.id
  model    = ebb_model.chat.version_name
}

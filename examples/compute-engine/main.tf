# A chat model on rented L4 GPUs: spot VMs while Google has them, on-demand ones otherwise, and none while it is idle.
# Applying this costs money. The Compute Engine guide lists the permissions and firewall rules that it needs.

terraform {
  required_providers {
    ebb = { source = "ebb-serving/ebb" }
  }
}

variable "project" {
  description = "The Google Cloud project that pays for the VMs."
  type        = string
}

variable "image" {
  description = "A boot image with curl, Docker, the NVIDIA driver and NVIDIA's container toolkit, by name or path."
  type        = string
}

variable "zones" {
  type    = list(string)
  default = ["us-central1-a", "us-central1-b", "us-central1-c"]
}

variable "subnet" {
  description = "A subnet that the controller can reach. The default is the project's default network."
  type        = string
  default     = null
}

resource "ebb_pool" "cloud" {
  for_each = { spot = "SPOT", on-demand = "STANDARD" }

  name         = each.key
  max_replicas = 4 # bounds the bill

  compute_engine = {
    project      = var.project
    zones        = var.zones
    image        = var.image
    subnet       = var.subnet
    provisioning = each.value
    network_tags = ["ebb-agent"]
    external_ip  = true # for pulling the container and the weights; leave it out if the subnet has Cloud NAT

    # Google deletes each VM after a day, even if the controller is gone. While it is there, it replaces them first.
    max_run_duration = "24h"
  }
}

resource "ebb_model" "chat" {
  name = "chat"
  container = {
    image         = "vllm/vllm-openai:v0.11.0"
    command       = ["vllm", "serve", "Qwen/Qwen2.5-0.5B-Instruct"]
    args          = ["--port", "$(AIP_HTTP_PORT)", "--served-model-name", "chat"]
    health_route  = "/health"
    predict_route = "/v1/completions"
    openai_base   = "/v1"
  }
}

resource "ebb_endpoint" "chat" {
  name = "chat"
}

resource "ebb_autoscaling_spec" "chat" {
  name              = "chat"
  min_replica_count = 0
  max_replica_count = 4
  metrics           = [{ name = "vllm-gpu-cache-usage-perc", target = 70 }]
  scale_to_zero     = { min_scaleup_period = "30m", idle_scaledown_period = "30m" }
}

resource "ebb_deployed_model" "chat" {
  endpoint         = ebb_endpoint.chat.id
  model            = ebb_model.chat.version_name
  autoscaling_spec = ebb_autoscaling_spec.chat.revision
  machine_spec     = { machine_type = "g2-standard-8" }
  pools            = [ebb_pool.cloud["spot"].name, ebb_pool.cloud["on-demand"].name]
}

output "url" {
  value = ebb_endpoint.chat.url
}

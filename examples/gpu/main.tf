terraform {
  required_providers {
    ebb = { source = "ebb-serving/ebb" }
  }
}

# The address and token come from EBB_ADDRESS and EBB_TOKEN.
provider "ebb" {}

variable "accelerator_type" {
  description = "The machine's GPUs, as `ebb serve` names them when it starts, such as NVIDIA_L4."
  type        = string
}

variable "gpus" {
  description = "The GPUs to use, by index or UUID. The default is all of them."
  type        = list(string)
  default     = null
}

variable "command" {
  description = "The server. The default needs a python3 with PyTorch on the controller's PATH."
  type        = list(string)
  default     = null
}

variable "idle_period" {
  description = "How long without traffic before the GPUs are given back."
  default     = "5m"
}

resource "ebb_pool" "gpus" {
  name  = "gpus"
  local = { gpus = var.gpus }
}

resource "ebb_model" "encoder" {
  name = "encoder"
  container = {
    command = coalesce(var.command, ["python3", abspath("${path.module}/server.py")])
  }
}

resource "ebb_endpoint" "encoder" {
  name = "encoder"
}

resource "ebb_autoscaling_spec" "duty_cycle" {
  name              = "duty-cycle"
  min_replica_count = 0
  max_replica_count = 4
  metrics           = [{ name = "gpu-duty-cycle", target = 60 }]
  scale_to_zero     = { min_scaleup_period = var.idle_period, idle_scaledown_period = var.idle_period }
}

resource "ebb_deployed_model" "encoder" {
  endpoint         = ebb_endpoint.encoder.id
  model            = ebb_model.encoder.version_name
  autoscaling_spec = ebb_autoscaling_spec.duty_cycle.revision
  pools            = [ebb_pool.gpus.name]

  # A custom machine type can have any model of GPU.
  machine_spec = { machine_type = "custom-4-16384", accelerator_type = var.accelerator_type, accelerator_count = 1 }
}

output "url" {
  value = ebb_endpoint.encoder.url
}

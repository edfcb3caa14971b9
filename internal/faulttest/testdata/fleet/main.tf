terraform {
  required_providers {
    ebb = { source = "ebb-serving/ebb" }
  }
}

provider "ebb" {
  project = "managed"
}

variable "command" { type = list(string) }
variable "replicas" { type = number }
variable "machine_type" { type = string }
variable "pool" { type = string }

resource "ebb_model" "m" {
  name      = "m"
  container = { command = var.command }
}

resource "ebb_endpoint" "e" {
  name = "e"
}

resource "ebb_autoscaling_spec" "s" {
  name              = "s"
  min_replica_count = var.replicas
}

resource "ebb_deployed_model" "d" {
  endpoint         = ebb_endpoint.e.id
  model            = ebb_model.m.version_name
  autoscaling_spec = ebb_autoscaling_spec.s.revision
  machine_spec     = { machine_type = var.machine_type }
  pools            = [var.pool]

  lifecycle {
    create_before_destroy = true
  }
}

terraform {
  required_providers {
    ebb = { source = "ebb-serving/ebb" }
  }
}

variable "server" { type = string }

locals {
  parent = "projects/default/locations/local"
}

import {
  to = ebb_model.this
  id = "${local.parent}/models/m"
}

resource "ebb_model" "this" {
  name         = "m"
  display_name = "Echo"
  artifact_uri = "gs://models/echo"
  container = {
    command       = [var.server]
    env           = { A = "1", B = "2" }
    predict_route = "/predict"
    artifact      = { pass_through = true }
  }
}

import {
  to = ebb_endpoint.this
  id = "${local.parent}/endpoints/e"
}

resource "ebb_endpoint" "this" {
  name         = "e"
  display_name = "Echo"
  labels       = { team = "red" }
  dedicated    = false
}

import {
  to = ebb_deployed_model.this
  id = "${local.parent}/endpoints/e/deployedModels/11"
}

resource "ebb_deployed_model" "this" {
  endpoint     = ebb_endpoint.this.id
  model        = ebb_model.this.version_name
  display_name = "blue"
  machine_spec = { machine_type = "e2-standard-2" }
}

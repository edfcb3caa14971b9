terraform {
  required_providers {
    google = { source = "hashicorp/google" }
  }
}

variable "address" { type = string }
variable "token" { type = string }
variable "team" { type = string }

provider "google" {
  project                   = "p"
  region                    = "us-central1"
  access_token              = var.token
  vertex_ai_custom_endpoint = "${var.address}/v1/"
  universe_domain           = "ebb.invalid" # or the provider shows the token to Google, to ask whose it is
}

resource "google_vertex_ai_endpoint" "this" {
  name                       = "tf"
  location                   = "us-central1"
  display_name               = "${var.team}'s endpoint"
  labels                     = { team = var.team }
  dedicated_endpoint_enabled = true
}

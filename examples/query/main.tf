# Brings what a controller already has under Terraform. It needs Terraform 1.14.
#
#   terraform query -generate-config-out=generated.tf
#   terraform apply

terraform {
  required_providers {
    ebb = { source = "ebb-serving/ebb" }
  }
}

# The address and token come from EBB_ADDRESS and EBB_TOKEN. The lists cover this project and location.
provider "ebb" {
  project  = "default"
  location = "local"
}

terraform {
  required_version = ">= 1.6"

  required_providers {
    ebb = {
      source  = "ebb-serving/ebb"
      version = ">= 0.1.0"
    }
  }
}

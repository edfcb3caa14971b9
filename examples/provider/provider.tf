terraform {
  required_providers {
    ebb = { source = "ebb-serving/ebb" }
  }
}

# The token comes from EBB_TOKEN.
provider "ebb" {
  address = "http://127.0.0.1:8470"
  project = "ml"
}

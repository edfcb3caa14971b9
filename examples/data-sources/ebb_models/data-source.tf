data "ebb_models" "support" {
  labels = { team = "support" }
}

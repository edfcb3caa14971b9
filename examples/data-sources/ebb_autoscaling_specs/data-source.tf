data "ebb_autoscaling_specs" "ml" {
  project = "ml"
}

resource "ebb_deployed_model" "chat" {
  endpoint         = ebb_endpoint.chat.id
  model            = ebb_model.chat.version_name
  autoscaling_spec = ebb_autoscaling_spec.office_hours.revision
  machine_spec     = { machine_type = "g2-standard-12", accelerator_type = "NVIDIA_L4", accelerator_count = 1 }
  timeouts         = { create = "45m" }

  lifecycle {
    create_before_destroy = true # so that a new machine type leaves no gap
  }
}

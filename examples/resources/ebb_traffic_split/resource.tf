resource "ebb_traffic_split" "chat" {
  endpoint = ebb_endpoint.chat.id
  targets = [
    { deployed_model = ebb_deployed_model.stable.id, percent = 90 },
    { deployed_model = ebb_deployed_model.canary.id, percent = 10 },
  ]

  lifecycle {
    create_before_destroy = true # the deployments inherit this
  }
}

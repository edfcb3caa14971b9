resource "ebb_api_key" "website" {
  name        = "website"
  role        = "invoker"
  endpoint    = ebb_endpoint.chat.id
  expire_time = "2099-01-01T00:00:00Z"
}

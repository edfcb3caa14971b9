resource "ebb_endpoint" "chat" {
  name   = "chat"
  labels = { team = "support" }
}

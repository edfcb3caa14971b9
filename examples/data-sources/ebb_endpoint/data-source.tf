data "ebb_endpoint" "chat" {
  name = "chat"
}

output "chat_url" {
  value = data.ebb_endpoint.chat.url
}

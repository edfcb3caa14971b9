check "chat_is_whole" {
  data "ebb_deployed_model" "chat" {
    id = ebb_deployed_model.chat.id
  }

  assert {
    condition     = data.ebb_deployed_model.chat.status_message == ""
    error_message = data.ebb_deployed_model.chat.status_message
  }
}

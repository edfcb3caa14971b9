ephemeral "ebb_api_key" "smoke_test" {
  endpoint = ebb_endpoint.chat.id
  ttl      = "10m"
}

resource "terraform_data" "smoke_test" {
  triggers_replace = ebb_deployed_model.chat.model # runs once it is deployed, and after each new version

  provisioner "local-exec" {
    command     = "ebb predict ${ebb_endpoint.chat.id} -i hello"
    environment = { EBB_TOKEN = ephemeral.ebb_api_key.smoke_test.token }
  }
}

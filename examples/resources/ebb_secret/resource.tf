variable "hf_token" {
  type      = string
  ephemeral = true # so that a saved plan does not hold it either
}

resource "ebb_secret" "hf" {
  name             = "hugging-face"
  value_wo         = var.hf_token
  value_wo_version = 1 # raise it to send a new value
}

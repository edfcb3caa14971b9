# Its version_name deploys the latest version of a model that another workspace registers.
data "ebb_model" "chat" {
  name = "chat"
}

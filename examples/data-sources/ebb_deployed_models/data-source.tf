data "ebb_deployed_models" "all" {}

output "in_trouble" {
  value = { for d in data.ebb_deployed_models.all.deployed_models : d.id => d.status_message if d.status_message != "" }
}

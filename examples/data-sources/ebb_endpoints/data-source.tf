data "ebb_endpoints" "all" {}

output "urls" {
  value = { for endpoint in data.ebb_endpoints.all.endpoints : endpoint.name => endpoint.url }
}

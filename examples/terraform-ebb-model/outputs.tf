# Live counts are left out: as outputs, they would make a diff whenever the autoscaler acts.

output "url" {
  description = "Where predictions go, and the base URL for an OpenAI client. Whatever uses it waits until the model serves."
  value       = ebb_endpoint.this.url
  depends_on  = [ebb_traffic_split.this]
}

output "endpoint_id" {
  description = "The endpoint's full name."
  value       = ebb_endpoint.this.id
}

output "model_version" {
  description = "The version that the stable deployment runs."
  value       = ebb_deployed_model.stable.model
}

output "deployed_model_id" {
  description = "The stable deployment's full name, for the ebb_deployed_model data source."
  value       = ebb_deployed_model.stable.id
}

output "canary_deployed_model_id" {
  description = "The canary's full name, or null."
  value       = one(ebb_deployed_model.canary[*].id)
}

resource "ebb_trust_rule" "serving" {
  name     = "serving"
  role     = "deployer"
  project  = "ml"
  audience = "ebb"
  terraform_cloud = {
    organization_id = "org-0123456789abcdef"
    workspace_id    = "ws-0123456789abcdef"
  }
}

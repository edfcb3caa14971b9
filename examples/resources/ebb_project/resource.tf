resource "ebb_project" "ml" {
  name          = "ml"
  default_pools = [ebb_pool.basement.name]
}

data "ebb_pools" "all" {}

output "own_servers" {
  value = [for pool in data.ebb_pools.all.pools : pool.name if pool.hosts != null]
}

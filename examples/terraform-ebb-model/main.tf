locals {
  has_canary = var.canary != null

  # A deployment that shares an endpoint's traffic cannot scale to zero.
  stays_up = local.has_canary && var.scaling.min_replica_count == 0

  timeouts = var.timeout == null ? null : { create = var.timeout, update = var.timeout }
}

resource "ebb_endpoint" "this" {
  name   = var.name
  labels = var.labels
}

resource "ebb_model" "stable" {
  name         = var.name
  container    = var.container
  artifact_uri = var.artifact_uri
  labels       = var.labels
}

resource "ebb_autoscaling_spec" "stable" {
  name                   = var.name
  min_replica_count      = local.stays_up ? 1 : var.scaling.min_replica_count
  max_replica_count      = var.scaling.max_replica_count
  required_replica_count = var.scaling.required_replica_count
  initial_replica_count  = local.stays_up ? null : var.scaling.initial_replica_count
  metrics                = var.scaling.metrics
  demand                 = var.scaling.demand
  schedules              = var.scaling.schedules
  scale_to_zero          = local.stays_up ? null : var.scaling.scale_to_zero
}

resource "ebb_deployed_model" "stable" {
  endpoint         = ebb_endpoint.this.id
  model            = ebb_model.stable.version_name
  autoscaling_spec = ebb_autoscaling_spec.stable.revision
  machine_spec     = var.machine_spec
  max_concurrency  = var.max_concurrency
  pools            = var.pools
  timeouts         = local.timeouts
}

resource "ebb_model" "canary" {
  count = local.has_canary ? 1 : 0

  name         = "${var.name}-canary"
  container    = merge(var.container, var.canary.container)
  artifact_uri = var.canary.artifact_uri != null ? var.canary.artifact_uri : var.artifact_uri
  labels       = var.labels
}

# It starts from one replica, however many the stable deployment or its schedules keep, and can grow as far.
resource "ebb_autoscaling_spec" "canary" {
  count = local.has_canary ? 1 : 0

  name              = "${var.name}-canary"
  max_replica_count = coalesce(var.scaling.max_replica_count, max(var.scaling.min_replica_count, 1))
  metrics           = var.scaling.metrics
  demand            = var.scaling.demand
}

resource "ebb_deployed_model" "canary" {
  count = local.has_canary ? 1 : 0

  endpoint         = ebb_endpoint.this.id
  model            = ebb_model.canary[0].version_name
  autoscaling_spec = ebb_autoscaling_spec.canary[0].revision
  machine_spec     = var.canary.machine_spec != null ? var.canary.machine_spec : var.machine_spec
  max_concurrency  = var.max_concurrency
  pools            = var.pools
  timeouts         = local.timeouts
}

# It is there without a canary too, because it is what orders each change: start, move the traffic, and only then stop.
resource "ebb_traffic_split" "this" {
  endpoint = ebb_endpoint.this.id
  targets = concat(
    [{ deployed_model = ebb_deployed_model.stable.id, percent = local.has_canary ? 100 - var.canary.percent : 100 }],
    [for canary in ebb_deployed_model.canary : { deployed_model = canary.id, percent = var.canary.percent }],
  )

  lifecycle {
    create_before_destroy = true # everything above inherits this
  }
}

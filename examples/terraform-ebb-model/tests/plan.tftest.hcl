variables {
  name      = "planned"
  container = { image = "example/server:1", health_route = "/health" }
}

run "two_variables_are_enough" {
  command = plan

  assert {
    condition     = ebb_autoscaling_spec.stable.min_replica_count == 1 && length(ebb_deployed_model.canary) == 0
    error_message = "The default is one replica and no canary."
  }
  assert {
    condition     = ebb_traffic_split.this.targets[0].percent == 100
    error_message = "The stable deployment must get all the traffic."
  }
}

run "canary_differs_only_in_what_it_names" {
  command = plan

  variables {
    artifact_uri = "gs://models/chat/"
    machine_spec = { machine_type = "g2-standard-12" }
    scaling      = { min_replica_count = 4 }
    canary       = { percent = 5, container = { image = "example/server:2" } }
  }

  assert {
    condition     = ebb_model.canary[0].container.image == "example/server:2" && ebb_model.canary[0].container.health_route == "/health"
    error_message = "The canary's container must be merged over the stable one."
  }
  assert {
    condition     = ebb_model.canary[0].artifact_uri == "gs://models/chat/" && ebb_deployed_model.canary[0].machine_spec.machine_type == "g2-standard-12"
    error_message = "The canary must inherit the files and the machine."
  }
  assert {
    condition     = ebb_autoscaling_spec.canary[0].min_replica_count == 1 && ebb_autoscaling_spec.canary[0].max_replica_count == 4
    error_message = "The canary must start from one replica, and be able to grow to the stable deployment's size."
  }
}

run "demand_reaches_both_deployments_and_schedules_only_the_stable_one" {
  command = plan

  variables {
    scaling = {
      max_replica_count = 4
      demand            = { concurrency = 8, miss_budget = 0.001 }
      schedules         = [{ start = "08:00", end = "18:00", time_zone = "Europe/Berlin", min_replica_count = 3 }]
    }
    max_concurrency = 16
    canary          = { percent = 5 }
  }

  assert {
    condition     = ebb_autoscaling_spec.stable.demand.miss_budget == 0.001 && ebb_autoscaling_spec.canary[0].demand.concurrency == 8
    error_message = "Both deployments must scale on demand."
  }
  assert {
    condition     = ebb_autoscaling_spec.stable.schedules[0].min_replica_count == 3 && ebb_autoscaling_spec.canary[0].schedules == null
    error_message = "Only the stable deployment must follow the schedule."
  }
  assert {
    condition     = ebb_deployed_model.stable.max_concurrency == 16 && ebb_deployed_model.canary[0].max_concurrency == 16
    error_message = "Both deployments must have the limit."
  }
}

run "bad_input_is_refused" {
  command = plan

  variables {
    name   = "Chat"
    canary = { percent = 2.5 }
  }

  expect_failures = [var.name, var.canary]
}

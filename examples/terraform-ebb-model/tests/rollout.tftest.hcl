# Runs the example model, so it needs `make build` and a controller on this machine.

variables {
  name      = "rollout"
  container = { command = [abspath("../../bin/langid"), "serve", abspath("../../bin/langid.json")] }
  scaling   = { min_replica_count = 0, initial_replica_count = 1, scale_to_zero = { hold_timeout = "1m" } }
  timeout   = "2m"
}

run "deploy" {
  assert {
    condition     = ebb_deployed_model.stable.available_replica_count == 1 && output.canary_deployed_model_id == null
    error_message = "One replica must be ready."
  }
}

run "add_a_canary" {
  variables {
    canary = { percent = 10, container = { env = { RELEASE = "2" } } }
  }

  assert {
    condition     = [for target in ebb_traffic_split.this.targets : target.percent] == [90, 10]
    error_message = "The canary must get its share."
  }
  assert {
    condition     = ebb_autoscaling_spec.stable.min_replica_count == 1
    error_message = "The stable deployment must stay up while it shares the traffic."
  }
}

run "take_its_traffic_back" {
  variables {
    canary = { percent = 0, container = { env = { RELEASE = "2" } } }
  }
}

run "remove_it" {
  assert {
    condition     = ebb_autoscaling_spec.stable.min_replica_count == 0 && output.canary_deployed_model_id == null
    error_message = "Without the canary it must scale to zero again."
  }
}

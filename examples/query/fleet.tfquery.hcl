list "ebb_model" "all" {
  provider = ebb
  limit    = 1000
}

list "ebb_endpoint" "all" {
  provider = ebb
  limit    = 1000
}

list "ebb_autoscaling_spec" "all" {
  provider = ebb
  limit    = 1000
}

list "ebb_deployed_model" "all" {
  provider = ebb
  limit    = 1000
}

list "ebb_traffic_split" "all" {
  provider = ebb
  limit    = 1000
}

list "ebb_batch_prediction_job" "all" {
  provider = ebb
  limit    = 1000
}

list "ebb_pool" "all" {
  provider = ebb
  limit    = 1000
}

list "ebb_project" "all" {
  provider = ebb
  limit    = 1000
}

list "ebb_quota" "all" {
  provider = ebb
  limit    = 1000
}

list "ebb_secret" "all" {
  provider = ebb
  limit    = 1000
}

list "ebb_api_key" "all" {
  provider = ebb
  limit    = 1000
}

list "ebb_trust_rule" "all" {
  provider = ebb
  limit    = 1000
}

resource "ebb_batch_prediction_job" "churn" {
  model = ebb_model.churn.version_name

  input_config = {
    instances_format = "csv"
    uris             = ["gs://warehouse/customers/2027-01/*.csv"]
    csv              = { text_columns = ["postcode"] }
  }
  instance_config = { instance_type = "object", key_field = "customer_id" }
  output_config   = { output_uri_prefix = "gs://warehouse/churn" }

  starting_replica_count = 4
  machine_spec           = { machine_type = "n1-standard-4" }
  batch_size             = 256

  lifecycle {
    postcondition {
      condition     = self.state == "SUCCEEDED"
      error_message = "The job is ${self.state}, with ${self.failed_count} failed rows."
    }
  }
}

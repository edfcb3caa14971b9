check "budget" {
  data "ebb_usage" "this_month" {
    period = formatdate("YYYY-MM", plantimestamp())
  }

  assert {
    condition     = data.ebb_usage.this_month.cost < 5000
    error_message = "This month has cost ${data.ebb_usage.this_month.cost} so far."
  }
}

// Package monitoringtest checks examples/monitoring and the monitoring guide against what a real controller exports.
// The tests that need Prometheus have the tag monitoring, and `make test-monitoring` runs them.
package monitoringtest

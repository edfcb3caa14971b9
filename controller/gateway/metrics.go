package gateway

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

type metrics struct {
	requests *prometheus.CounterVec
	latency  *prometheus.HistogramVec
}

func newMetrics(r prometheus.Registerer) *metrics {
	return &metrics{
		requests: promauto.With(r).NewCounterVec(prometheus.CounterOpts{
			Name: "ebb_gateway_requests_total", Help: "Requests routed to a deployment, by HTTP status.",
		}, []string{"deployment", "code"}),
		latency: promauto.With(r).NewHistogramVec(prometheus.HistogramOpts{
			Name: "ebb_gateway_request_duration_seconds", Help: "Time from a request's arrival to the end of its reply.",
			Buckets: prometheus.ExponentialBuckets(0.001, 2.5, 15),
		}, []string{"deployment"}),
	}
}

func (m *metrics) observe(deployment ebb.Name, status int, took time.Duration) {
	m.requests.WithLabelValues(string(deployment), strconv.Itoa(status)).Inc()
	m.latency.WithLabelValues(string(deployment)).Observe(took.Seconds())
}

func (m *metrics) forget(deployment ebb.Name) {
	labels := prometheus.Labels{"deployment": string(deployment)}
	m.requests.DeletePartialMatch(labels)
	m.latency.DeletePartialMatch(labels)
}

package gateway

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

type metrics struct {
	requests  *prometheus.CounterVec
	latency   *prometheus.HistogramVec
	queued    *prometheus.GaugeVec
	ejections *prometheus.CounterVec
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
		queued: promauto.With(r).NewGaugeVec(prometheus.GaugeOpts{
			Name: "ebb_gateway_queued_requests", Help: "Requests that wait for a replica to be ready, or to have a free slot.",
		}, []string{"deployment"}),
		ejections: promauto.With(r).NewCounterVec(prometheus.CounterOpts{
			Name: "ebb_gateway_ejections_total", Help: "Times that a replica was taken out because a connection to it failed.",
		}, []string{"deployment"}),
	}
}

// meters are one deployment's series, looked up once. Its backend's lock guards them.
type meters struct {
	all        *metrics
	deployment string
	requests   map[int]prometheus.Counter // by status; nil once the deployment is forgotten
	latency    prometheus.Observer
	queued     prometheus.Gauge
	ejections  prometheus.Counter
}

func (m *metrics) of(deployment ebb.Name) meters {
	name := string(deployment)
	return meters{
		all: m, deployment: name, requests: map[int]prometheus.Counter{},
		latency: m.latency.WithLabelValues(name), queued: m.queued.WithLabelValues(name), ejections: m.ejections.WithLabelValues(name),
	}
}

func (m *meters) observe(status int, took time.Duration) {
	if m.requests == nil {
		return // a request that outlasts its deployment must not bring the series back
	}
	counter := m.requests[status]
	if counter == nil {
		counter = m.all.requests.WithLabelValues(m.deployment, strconv.Itoa(status))
		m.requests[status] = counter
	}
	counter.Inc()
	m.latency.Observe(took.Seconds())
}

func (m *meters) forget() {
	m.requests = nil
	for _, vec := range []*prometheus.MetricVec{m.all.requests.MetricVec, m.all.latency.MetricVec, m.all.queued.MetricVec, m.all.ejections.MetricVec} {
		vec.DeletePartialMatch(prometheus.Labels{"deployment": m.deployment})
	}
}

package reconcile

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/ebb-serving/terraform-provider-ebb/controller/scaling"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

type metrics struct {
	ready, target, signal, start *prometheus.GaugeVec
}

func newMetrics(r prometheus.Registerer) *metrics {
	gauge := func(name, help string, labels ...string) *prometheus.GaugeVec {
		return promauto.With(r).NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, append([]string{"deployment"}, labels...))
	}
	return &metrics{
		ready:  gauge("ebb_deployment_ready_replicas", "Replicas that take requests."),
		target: gauge("ebb_deployment_target_replicas", "Replicas that the scaler wants."),
		signal: gauge("ebb_deployment_signal", "A scaling metric at the last tick, in the unit of its target. Absent while unknown.", "metric"),
		start:  gauge("ebb_deployment_start_seconds", "How long the latest replica waited for its host, its image and the model's load.", "stage"),
	}
}

func (m *metrics) setReplicas(deployment ebb.Name, s ebb.Status) {
	name := string(deployment)
	m.ready.WithLabelValues(name).Set(float64(s.AvailableReplicaCount))
	m.target.WithLabelValues(name).Set(float64(s.TargetReplicaCount))
	if s.LastStart != (ebb.StartTimes{}) {
		m.start.WithLabelValues(name, "host").Set(s.LastStart.Host.Std().Seconds())
		m.start.WithLabelValues(name, "image").Set(s.LastStart.Image.Std().Seconds())
		m.start.WithLabelValues(name, "load").Set(s.LastStart.Load.Std().Seconds())
	}
}

// setSignals replaces the signals that were exported for a deployment, and returns the names of the new ones.
func (m *metrics) setSignals(deployment ebb.Name, exported []string, readings []scaling.Reading) (names []string) {
	for _, r := range readings {
		if len(r.Values) > 0 {
			m.signal.WithLabelValues(string(deployment), r.Metric.Name).Set(r.Mean())
			names = append(names, r.Metric.Name)
		}
	}
	for _, name := range exported {
		if !slices.Contains(names, name) {
			m.signal.DeleteLabelValues(string(deployment), name)
		}
	}
	return names
}

func (m *metrics) forget(deployment ebb.Name) {
	for _, vec := range []*prometheus.GaugeVec{m.ready, m.target, m.signal, m.start} {
		vec.DeletePartialMatch(prometheus.Labels{"deployment": string(deployment)})
	}
}

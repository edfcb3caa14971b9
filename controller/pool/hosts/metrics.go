package hosts

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

var hostsMetric = prometheus.NewDesc("ebb_hosts", "Machines that run ebb agent.", []string{"pool", "state"}, nil)

// Collector returns the Fleet's metrics.
func (f *Fleet) Collector() prometheus.Collector {
	return prometheus.CollectorFunc(func(metrics chan<- prometheus.Metric) {
		counts := map[string]map[ebb.HostState]int{}
		for _, h := range f.Hosts() {
			if counts[h.Pool] == nil {
				counts[h.Pool] = map[ebb.HostState]int{ebb.HostOnline: 0, ebb.HostSilent: 0, ebb.HostLost: 0} // an alert needs the zeros
			}
			counts[h.Pool][h.State]++
		}
		for pool, states := range counts {
			for state, n := range states {
				metrics <- prometheus.MustNewConstMetric(hostsMetric, prometheus.GaugeValue, float64(n), pool, string(state))
			}
		}
	})
}

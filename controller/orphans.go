package controller

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// orphanTicks is how long an orphan counts after it was last seen. The rarest sweep comes every 20 ticks.
const orphanTicks = 30

var orphansMetric = prometheus.NewDesc("ebb_orphans", "Hosts, rented VMs and replicas that were lately seen running with no record.", []string{"kind"}, nil)

// orphanCount counts what the pools ask to remove. One that cannot be removed is asked about again, and so goes on counting.
type orphanCount struct {
	pool.Records
	tick time.Duration

	mu   sync.Mutex
	seen map[ebb.Stray]time.Time
}

func countOrphans(records pool.Records, tick time.Duration) *orphanCount {
	return &orphanCount{Records: records, tick: tick, seen: map[ebb.Stray]time.Time{}}
}

// MayRemove implements pool.Records.
func (o *orphanCount) MayRemove(ctx context.Context, strays ...ebb.Stray) (bool, error) {
	o.note(strays...)
	return o.Records.MayRemove(ctx, strays...)
}

// note adds sightings and drops old ones, and returns how many of each kind are left.
func (o *orphanCount) note(strays ...ebb.Stray) map[ebb.StrayKind]int {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, stray := range strays {
		o.seen[ebb.Stray{Kind: stray.Kind, ID: stray.ID}] = time.Now()
	}
	maps.DeleteFunc(o.seen, func(_ ebb.Stray, last time.Time) bool { return time.Since(last) > orphanTicks*o.tick })
	counts := map[ebb.StrayKind]int{ebb.StrayHost: 0, ebb.StrayReplica: 0, ebb.StrayVM: 0}
	for stray := range o.seen {
		counts[stray.Kind]++
	}
	return counts
}

func (o *orphanCount) collector() prometheus.Collector {
	return prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		for kind, n := range o.note() {
			out <- prometheus.MustNewConstMetric(orphansMetric, prometheus.GaugeValue, float64(n), string(kind))
		}
	})
}

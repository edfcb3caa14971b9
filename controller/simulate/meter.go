package simulate

import (
	"fmt"

	"github.com/ebb-serving/terraform-provider-ebb/controller/scaling"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// meter stands in for the signals of Vertex AI's rule. A trace says nothing of CPUs or GPUs, so every metric that is a
// percentage reads as the share of slots that were in use since the last tick.
type meter struct {
	metrics []ebb.Metric
	tick    float64
	slots   int

	due               float64
	time, busySeconds float64                    // at the last tick
	arrivals          [scaling.RateTicks]float64 // at each of the previous ticks, oldest first
}

func newMeter(cfg Config) (*meter, error) {
	tick := max(cfg.Tick, scaling.SamplePeriod).Seconds()
	m := &meter{metrics: cfg.Scaling.MetricsOn(ebb.Machine{}), tick: tick, due: tick, slots: cfg.Slots}
	for _, metric := range m.metrics {
		if !metric.Kind().Percent && metric.Name != ebb.MetricRequests && metric.Name != ebb.MetricWaiting {
			return nil, fmt.Errorf("%s scales on %s, which cannot be worked out from requests. A replay can follow %s, %s and the percentages",
				cfg.Name, metric.Name, ebb.MetricRequests, ebb.MetricWaiting)
		}
	}
	return m, nil
}

// read returns the readings if a tick is due, and otherwise nil.
func (m *meter) read(now float64, f *fleet) (readings []scaling.Reading) {
	if now < m.due {
		return nil
	}
	for _, metric := range m.metrics {
		// The rule adds up the replicas' values, so the fleet's sum can stand for them all.
		var sum float64
		switch metric.Name {
		case ebb.MetricRequests:
			sum = (float64(f.next) - m.arrivals[0]) * 60 / (scaling.RateTicks * m.tick)
		case ebb.MetricWaiting:
			sum = float64(f.queued())
		default:
			sum = 100 * (f.busySeconds - m.busySeconds) / (now - m.time) / float64(m.slots)
		}
		reading := scaling.Reading{Metric: metric}
		if f.ready > 0 || metric.Name == ebb.MetricRequests {
			reading.Values = []float64{sum}
		}
		readings = append(readings, reading)
	}
	copy(m.arrivals[:], m.arrivals[1:])
	m.arrivals[scaling.RateTicks-1] = float64(f.next)
	m.due, m.time, m.busySeconds = m.due+m.tick, now, f.busySeconds
	return readings
}

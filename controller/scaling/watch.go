package scaling

import (
	"fmt"
	"slices"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// watch notices signals that cannot be trusted to scale a deployment.
// Its notes hold no changing numbers, so that they are stored only when something happens.
type watch struct {
	since map[string]time.Time // when each suspicion, by its note, was first held without a break
	notes []string
}

// observe reports a missing signal at once, and a suspicious one after it has been so for a whole span.
func (w *watch) observe(now time.Time, span time.Duration, readings []Reading) {
	since := map[string]time.Time{}
	w.notes = nil
	for _, r := range readings {
		if r.Problem != "" {
			w.notes = append(w.notes, fmt.Sprintf("%s is unknown, which blocks scale-down: %s", r.Metric.Name, r.Problem))
		}
		note := suspicion(r)
		if note == "" {
			continue
		}
		start, held := w.since[note]
		if !held {
			start = now
		}
		since[note] = start
		if now.Sub(start) >= span {
			w.notes = append(w.notes, note)
		}
	}
	w.since = since
}

func suspicion(r Reading) string {
	switch {
	case len(r.Values) == 0:
		return ""
	case r.Metric.Kind().Percent && slices.Min(r.Values) >= 99:
		return fmt.Sprintf("%s is pinned at 100%%, so it cannot tell how many replicas are needed. "+
			"If that is not real overload, scale on %s or %s.", r.Metric.Name, ebb.MetricWaiting, ebb.MetricRequests)
	case r.Metric.Name == ebb.MetricCPU && r.Mean() < r.Metric.Target && usesOneCore(r):
		return fmt.Sprintf("the server keeps just one of its %v cores busy, so %s cannot reach its target of %v%%. "+
			"Run more workers, or choose a smaller machine or another metric.", r.Cores, r.Metric.Name, r.Metric.Target)
	}
	return ""
}

// usesOneCore recognises a single worker that is running flat out.
func usesOneCore(r Reading) bool {
	cores := r.Mean() / 100 * r.Cores
	return r.Cores > 1 && cores >= 0.85 && cores <= 1.15
}

package scaling

import (
	"fmt"
	"math"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Reading is one metric at one tick.
type Reading struct {
	Metric ebb.Metric // with its defaults filled in
	// Values has one entry for each ready replica that reported, or one in all for a total. None means unknown.
	Values []float64
	// Problem says why a value is missing or stale. It is empty if all that could be expected is there.
	Problem string
	// Cores is, for CPU use, how many cores make 100%.
	Cores float64
}

func (r Reading) unknown() bool { return len(r.Values) == 0 || r.Problem != "" }

func (r Reading) sum() (total float64) {
	for _, v := range r.Values {
		total += v
	}
	return total
}

// Mean returns the average over the replicas that reported, or the total of a metric that is one.
func (r Reading) Mean() float64 { return r.sum() / float64(max(len(r.Values), 1)) }

// wants returns ceil(sum ÷ target), which is ceil(replicas × mean ÷ target).
// It counts in millionths, because floating point makes 30 × 62% ÷ 60% slightly more than 31.
func (r Reading) wants() int {
	const unit, largest = 1e6, 1e9 // a thousand values of this size still fit in an int64
	var sum int64
	for _, v := range r.Values {
		sum += int64(math.Round(min(max(v, 0), largest) * unit))
	}
	target := int64(math.Round(r.Metric.Target * unit))
	return int(min(max((sum+target-1)/target, 1), math.MaxInt32))
}

func (r Reading) explain() string {
	kind, value := r.Metric.Kind(), round(r.Mean())
	if kind.Total {
		return fmt.Sprintf("%s is %v: ceil(%v ÷ %v) gives %d", kind.Keyword, value, value, r.Metric.Target, r.wants())
	}
	unit := ""
	if kind.Percent {
		unit = "%"
	}
	return fmt.Sprintf("%s is %v%s: ceil(%d × %v ÷ %v) gives %d",
		kind.Keyword, value, unit, len(r.Values), value, r.Metric.Target, r.wants())
}

func round(v float64) float64 { return math.Round(v*100) / 100 }

// recommendation is what one tick's readings ask for, before the window and the bounds.
type recommendation struct {
	time    time.Time
	count   int
	reason  string
	inputs  []ebb.Input
	unknown bool
	sizing  *sizing // in place of reason and inputs, under the demand policy
}

func (r recommendation) explain() (reason string, inputs []ebb.Input) {
	if r.sizing != nil {
		return r.sizing.explain(), []ebb.Input{r.sizing.input()}
	}
	return r.reason, r.inputs
}

// recommend applies Vertex AI's rule: the metric that asks for most wins, and none asks for less than one.
func recommend(readings []Reading) recommendation {
	rec := recommendation{count: 1, reason: "no signal could be read"}
	most := 0
	for _, r := range readings {
		input := ebb.Input{Metric: r.Metric.Name, Target: r.Metric.Target, Value: round(r.Mean()), Unknown: r.unknown()}
		if len(r.Values) > 0 {
			input.Wants = r.wants()
		}
		if !r.Metric.Kind().Total {
			input.Reported = len(r.Values)
		}
		if input.Wants > most {
			most = input.Wants
			rec.count, rec.reason = most, r.explain()
		}
		rec.inputs = append(rec.inputs, input)
		rec.unknown = rec.unknown || input.Unknown
	}
	return rec
}

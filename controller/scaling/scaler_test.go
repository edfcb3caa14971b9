package scaling

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

var wide = ebb.Scaling{MaxReplicaCount: ebb.MaxReplicas}

func reading(name string, target float64, replicas int, value float64) Reading {
	return Reading{Metric: ebb.Metric{Name: name, Target: target}, Values: slices.Repeat([]float64{value}, replicas)}
}

func cpu(replicas int, percent float64) Reading { return reading(ebb.MetricCPU, 60, replicas, percent) }

// timeline drives a Scaler one tick at a time.
type timeline struct {
	*Scaler
	now      time.Time
	settings ebb.Scaling
}

func begin(settings ebb.Scaling) *timeline {
	now := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	tl := &timeline{New(now, DefaultWindow, Memory{}, settings), now, settings}
	tl.Started(now)
	return tl
}

func (tl *timeline) tick(readings ...Reading) ebb.Decision { return tl.run(DefaultTick, readings...) }

func (tl *timeline) run(span time.Duration, readings ...Reading) (d ebb.Decision) {
	for range span / DefaultTick {
		tl.now = tl.now.Add(DefaultTick)
		tl.Observe(tl.now, readings)
		d = tl.Decide(tl.now, tl.settings, Traffic{})
	}
	return d
}

func TestTheFormula(t *testing.T) {
	for name, c := range map[string]struct {
		readings []Reading
		want     int
	}{
		"Google's first example":            {[]Reading{cpu(2, 100)}, 4},
		"Google's second example":           {[]Reading{cpu(10, 1)}, 1},
		"exact, where floats would give 32": {[]Reading{cpu(30, 62)}, 31},
		"exact with a computed percentage":  {[]Reading{reading(ebb.MetricKVCache, 7, 3, 0.07*100)}, 3},
		"on target":                         {[]Reading{cpu(7, 60)}, 7},
		"just over":                         {[]Reading{cpu(7, 60.01)}, 8},
		"never below one":                   {[]Reading{cpu(5, 0)}, 1},
		"a total is not multiplied":         {[]Reading{reading(ebb.MetricRequests, 100, 1, 301)}, 4},
		"the highest of several wins":       {[]Reading{cpu(2, 10), reading(ebb.MetricWaiting, 2, 2, 5), reading(ebb.MetricRequests, 100, 1, 250)}, 5},
		"an absurd gauge does not overflow": {[]Reading{reading("depth", 0.001, 1000, 1e300)}, ebb.MaxReplicas},
	} {
		if got := begin(wide).tick(c.readings...); got.To != c.want {
			t.Errorf("%s: got %d (%s), want %d", name, got.To, got.Reason, c.want)
		}
	}
}

func TestDecisionsNameWhatLimitedThem(t *testing.T) {
	tl := begin(ebb.Scaling{MinReplicaCount: new(2), MaxReplicaCount: 5})
	for _, step := range []struct {
		span    time.Duration
		reading Reading
		want    int
		limit   ebb.Limit
		says    string
	}{
		{DefaultTick, cpu(2, 10), 2, ebb.LimitMinimum, "ceil(2 × 10 ÷ 60) gives 1; the minimum is 2"},
		{DefaultTick, cpu(2, 100), 4, "", "ceil(2 × 100 ÷ 60) gives 4"},
		{DefaultWindow - DefaultTick, cpu(4, 10), 4, ebb.LimitWindow, "the highest target of the last 5m applies, which was 4"},
		{DefaultTick, cpu(4, 10), 2, ebb.LimitMinimum, "the minimum is 2"},
		{DefaultTick, cpu(4, 100), 5, ebb.LimitMaximum, "gives 7; the maximum is 5"},
	} {
		if d := tl.run(step.span, step.reading); d.To != step.want || d.Limit != step.limit || !strings.Contains(d.Reason, step.says) {
			t.Errorf("got %+v, want %+v", d, step)
		}
	}
}

func TestUnknownSignalBlocksScaleDownButNotScaleUp(t *testing.T) {
	absent := Reading{Metric: ebb.Metric{Name: ebb.MetricWaiting, Target: 5}, Problem: "the page lacks it"}
	partial := cpu(1, 1)
	partial.Problem = "one replica did not answer"
	for name, readings := range map[string][]Reading{"one of two metrics": {cpu(4, 1), absent}, "some replicas": {partial}} {
		tl := begin(wide)
		tl.tick(cpu(2, 100))
		if d := tl.run(time.Hour, readings...); d.To != 4 || len(d.Notes) != 1 || !strings.Contains(d.Notes[0], "unknown") {
			t.Errorf("%s: got %+v", name, d)
		}
		if d := tl.run(DefaultWindow, cpu(4, 1)); d.To != 1 || len(d.Notes) > 0 {
			t.Errorf("%s, once it is back: got %+v", name, d)
		}
		if d := tl.tick(cpu(3, 100), absent); d.To != 5 {
			t.Errorf("%s, with another busy: got %+v", name, d)
		}
	}
}

func TestOnlyAnUnknownBacklogBlocksZero(t *testing.T) {
	for metric, want := range map[string]int{ebb.MetricWaiting: 0, ebb.MetricBacklog: 1} {
		tl := begin(ebb.Scaling{MinReplicaCount: new(0)})
		if d := tl.run(2*time.Hour, Reading{Metric: ebb.Metric{Name: metric, Target: 5}, Problem: "no data"}); d.To != want {
			t.Errorf("with %s unknown: got %+v, want %d", metric, d, want)
		}
	}
}

func TestSteadyLoadReversesDirectionAtMostOnce(t *testing.T) {
	// The load needs between 6 and 7 replicas, and wobbles across that line from tick to tick.
	tl, replicas, direction, reversals := begin(wide), 1, 0, 0
	for i := range time.Hour / DefaultTick {
		total := 360 + []float64{-12, 3, -5, 9, -20, 1, -1}[i%7]
		next := tl.tick(cpu(replicas, min(total/float64(replicas), 100))).To
		if (next-replicas)*direction < 0 {
			reversals++
		}
		if next != replicas {
			direction, replicas = next-replicas, next
		}
	}
	if reversals > 1 || replicas != 7 {
		t.Errorf("%d reversals, ending at %d replicas", reversals, replicas)
	}
}

func TestSuspiciousSignalsAreNotedOnceTheyLast(t *testing.T) {
	oneWorker, halfACore := cpu(2, 12.5), cpu(2, 6)
	oneWorker.Cores, halfACore.Cores = 8, 8
	for says, r := range map[string]Reading{
		"pinned at 100%":          reading(ebb.MetricGPUDuty, 60, 2, 100),
		"just one of its 8 cores": oneWorker,
	} {
		tl := begin(wide)
		if d := tl.run(time.Minute, r); len(d.Notes) > 0 {
			t.Errorf("after a minute: %q", d.Notes)
		}
		if d := tl.run(DefaultWindow, r); len(d.Notes) != 1 || !strings.Contains(d.Notes[0], says) {
			t.Errorf("got %q, want %q", d.Notes, says)
		}
		if d := tl.run(2*DefaultWindow, halfACore); len(d.Notes) > 0 {
			t.Errorf("under light load: %q", d.Notes)
		}
	}
}

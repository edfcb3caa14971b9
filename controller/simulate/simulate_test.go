package simulate_test

import (
	"bytes"
	"context"
	"encoding/xml"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/ebb-serving/terraform-provider-ebb/controller/scaling"
	"github.com/ebb-serving/terraform-provider-ebb/controller/simulate"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

const hour = 3600

func config(slots int, s ebb.Scaling) simulate.Config {
	return simulate.Config{
		Scaling: s, Slots: slots, ColdStart: time.Minute, MaxWait: time.Second, Tick: scaling.DefaultTick, Window: scaling.DefaultWindow,
	}
}

func onDemand(slots int, budget float64) simulate.Config {
	cfg := config(slots, ebb.Scaling{MaxReplicaCount: 100, Demand: &ebb.Demand{Concurrency: slots, MissBudget: budget}})
	cfg.Warmup = 10 * time.Minute
	return cfg
}

func traceOf(t *testing.T, requests ...simulate.Request) simulate.Trace {
	t.Helper()
	return rigtest.Must(simulate.NewTrace(time.Unix(0, 0), requests))(t)
}

// poisson has requests arrive independently, and take exponential times.
func poisson(t *testing.T, hours, service float64, rate func(t float64) float64) simulate.Trace {
	t.Helper()
	var requests []simulate.Request
	random := rand.New(rand.NewPCG(1, 2))
	for at := 0.0; at < hours*hour; at += random.ExpFloat64() / rate(at) {
		requests = append(requests, simulate.Request{Time: at, Service: service * random.ExpFloat64()})
	}
	return traceOf(t, requests...)
}

func steady(rate float64) func(float64) float64 { return func(float64) float64 { return rate } }

func run(t *testing.T, trace simulate.Trace, cfg simulate.Config) simulate.Result {
	t.Helper()
	return rigtest.Must(simulate.Run(t.Context(), trace, cfg))(t)
}

func wantResult(t *testing.T, got, want simulate.Result) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.IgnoreUnexported(want), cmpopts.EquateApprox(1e-9, 0)); diff != "" {
		t.Error(diff)
	}
}

func TestAFixedFleetQueuesAsErlangSays(t *testing.T) {
	// Four slots under a load of three make 50.94% of requests wait, for an exponential time with a mean of the service time.
	got := run(t, poisson(t, 24, 2, steady(1.5)), config(2, ebb.Scaling{MinReplicaCount: new(2)}))
	if want := 0.5094 * math.Exp(-0.5); math.Abs(got.MissShare-want) > 0.02 || math.Abs(got.Waits.Mean-2*0.5094) > 0.1 || math.Abs(got.ReplicaHours-48) > 0.01 {
		t.Errorf("got %+v, want a miss share of %.3f", got, want)
	}
}

func TestAWakeHoldsOrRefusesRequests(t *testing.T) {
	trace := traceOf(t, simulate.Request{Time: 0, Service: 10}, simulate.Request{Time: 1000.5, Service: 4}, simulate.Request{Time: 1050, Service: 4})
	trace.Seconds = 2000
	// It is up until 310 s, and again from 1001 s, ready at 1061 s, until five minutes after it was last in use.
	for hold, want := range map[time.Duration]simulate.Result{
		time.Hour:        {ReplicaHours: 310 + 368, Waits: simulate.Waits{Mean: 75.5 / 3, P50: 15, P95: 60.5, P99: 60.5, Max: 60.5}},
		30 * time.Second: {ReplicaHours: 310 + 364, Refused: 1, Waits: simulate.Waits{Mean: 5.5, P95: 11, P99: 11, Max: 11}},
		0:                {ReplicaHours: 310 + 359, Refused: 2},
	} {
		period := ebb.Duration(5 * time.Minute)
		zero := &ebb.ScaleToZero{MinScaleupPeriod: period, IdleScaledownPeriod: period, HoldTimeout: ebb.Duration(hold)}
		want.SecondsAtZero, want.SecondsCapped = 2000-want.ReplicaHours, 295 // a busy tick asks for a second replica, for one window
		want.ReplicaHours, want.FloorHours, want.Seconds = want.ReplicaHours/hour, 18.0/hour, 2000
		want.Requests, want.Misses, want.MissShare, want.Wakes, want.Starts, want.PeakReplicas = 3, 2, 2.0/3, 1, 1, 1
		wantResult(t, run(t, trace, config(1, ebb.Scaling{MinReplicaCount: new(0), ScaleToZero: zero})), want)
	}
}

func TestDemandSleepsThroughAWakeOnlyIfMaxWaitReallyCoversIt(t *testing.T) {
	// Each hour 200 requests come at once. After a start of a minute, the last of them waits a quarter of a minute more.
	var requests []simulate.Request
	for i := range 48 * 200 {
		requests = append(requests, simulate.Request{Time: float64(i/200) * hour, Service: 2})
	}
	for maxWait, wakes := range map[time.Duration]int{time.Minute: 1, 5 * time.Minute: 47} {
		cfg := config(8, ebb.Scaling{
			MinReplicaCount: new(0), MaxReplicaCount: 100, ScaleToZero: &ebb.ScaleToZero{HoldTimeout: ebb.Duration(time.Hour)},
			Demand: &ebb.Demand{Concurrency: 8, MaxWait: ebb.Duration(maxWait)},
		})
		if got := run(t, traceOf(t, requests...), cfg); got.Wakes != wakes {
			t.Errorf("with a max_wait of %s: got %+v, want %d wakes", maxWait, got, wakes)
		}
	}
}

func TestAReplicaIsBilledUntilItHasDrainedAndTheWarmupIsNot(t *testing.T) {
	// The warm-up's 2,000 s of work call for the maximum of two replicas. One is then surplus, but busy until 1,000 s.
	trace := traceOf(t, simulate.Request{Service: 1000}, simulate.Request{Service: 1000}, simulate.Request{Time: 1999, Service: 1})
	cfg := config(1, ebb.Scaling{MaxReplicaCount: 2, Metrics: []ebb.Metric{{Name: ebb.MetricRequests, Target: 100}}})
	cfg.Warmup = 100 * time.Second
	wantResult(t, run(t, trace, cfg), simulate.Result{ReplicaHours: (1900 + 901.0) / hour, FloorHours: 1.0 / hour, Requests: 1, PeakReplicas: 2, Seconds: 1900})
}

func TestAnOverloadThatCannotClearEnds(t *testing.T) {
	got := run(t, traceOf(t, slices.Repeat([]simulate.Request{{Service: 24 * hour}}, 1000)...), config(1, ebb.Scaling{}))
	if got.Refused != 999 || got.Seconds > 2*hour {
		t.Errorf("got %+v", got)
	}
}

func TestDemandKeepsToItsBudgetOnSteadyTraffic(t *testing.T) {
	for _, c := range []struct {
		slots         int
		rate, service float64
	}{{8, 4, 8}, {1, 0.4, 20}, {2, 5, 1}} {
		trace, cost := poisson(t, 4, c.service, steady(c.rate)), math.Inf(1)
		for _, budget := range []float64{0.001, 0.01, 0.1} {
			got := run(t, trace, onDemand(c.slots, budget))
			if got.MissShare > 1.5*budget || got.ReplicaHours >= cost {
				t.Errorf("%+v with a budget of %v: %+v, after a cost of %v", c, budget, got, cost)
			}
			cost = got.ReplicaHours
		}
	}
}

func TestDemandFollowsAWaveForLessThanVertexsRule(t *testing.T) {
	trace := poisson(t, 4, 8, func(t float64) float64 { return 4 + 3*math.Sin(t/hour*math.Pi) })
	demand := onDemand(8, 0.01)
	vertex := demand
	vertex.Scaling.Demand = nil
	if d, v := run(t, trace, demand), run(t, trace, vertex); d.ReplicaHours > 0.75*v.ReplicaHours || d.MissShare > 0.015 {
		t.Errorf("demand: %+v\nVertex AI's rule: %+v", d, v)
	}
}

func TestAReplayThatCannotBeMadeSaysWhy(t *testing.T) {
	trace := poisson(t, 1, 1, steady(0.1))
	late := onDemand(1, 0.01)
	late.Warmup = 2 * time.Hour
	for want, cfg := range map[string]simulate.Config{
		"after the warm-up":   late,
		"scales on own_gauge": config(1, ebb.Scaling{Metrics: []ebb.Metric{{Name: "own_gauge", Target: 1}}}),
	} {
		_, err := simulate.Run(t.Context(), trace, cfg)
		if err == nil {
			t.Fatalf("no error that says %q", want)
		}
		rigtest.Contains(t, err.Error(), want)
	}

	ctx, cancel := context.WithCancel(t.Context())
	cfg := onDemand(1, 0.01)
	cfg.Progress = func(float64) { cancel() }
	if _, err := simulate.Run(ctx, trace, cfg); !errors.Is(err, context.Canceled) {
		t.Errorf("once cancelled: %v", err)
	}
}

func TestARecordingBecomesRequests(t *testing.T) {
	start := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	page := ebb.RecordingPage{Start: start, ServiceMicros: []int64{0, 2e6, 0, 5e5}}
	page.SetCounts(&[ebb.PageSeconds]uint32{10: 2, 70: 1, 500: 1})
	trace := rigtest.Must(simulate.FromRecording(ebb.Recording{Pages: []ebb.RecordingPage{page}, End: start.Add(time.Hour)}))(t)
	for i := range trace.Requests {
		trace.Requests[i].Time = math.Floor(trace.Requests[i].Time)
	}
	want := simulate.Trace{Start: start.Add(10 * time.Second), Seconds: hour - 10, Requests: []simulate.Request{
		{Service: 2}, {Service: 2}, {Time: 60, Service: 0.5}, {Time: 490, Service: 0.5},
	}}
	if diff := cmp.Diff(want, trace); diff != "" {
		t.Error(diff)
	}
	if _, err := simulate.FromRecording(ebb.Recording{End: start}); err == nil {
		t.Error("an empty recording gave a trace")
	}
}

func TestTheChartIsXMLWhateverItIsCalled(t *testing.T) {
	for _, trace := range []simulate.Trace{traceOf(t, simulate.Request{}), poisson(t, 1, 8, steady(1))} {
		cfg := config(8, ebb.Scaling{MaxReplicaCount: 9})
		cfg.Name = "a&b"
		svg := simulate.Chart("<i>\x00x", trace, time.Minute, []simulate.Result{run(t, trace, cfg), run(t, trace, cfg)})
		var chart struct {
			Title  string   `xml:"title"`
			Panels []string `xml:"g>text>tspan"`
		}
		if err := xml.Unmarshal(svg, &chart); err != nil || chart.Title != "<i>x" || !slices.Equal(chart.Panels, []string{"a&b", "a&b"}) {
			t.Errorf("got %+v, %v", chart, err)
		}
		if bytes.Contains(svg, []byte("NaN")) || bytes.Contains(svg, []byte("%!")) {
			t.Errorf("%s", svg)
		}
	}
}

package scaling

import (
	"strings"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// flow feeds the demand policy even traffic, each request of which takes two seconds. Whole traces are replayed in package simulate.
type flow struct {
	*timeline
	traffic Traffic
}

func beginFlow(least int, d ebb.Demand) *flow {
	f := &flow{timeline: begin(ebb.Scaling{MinReplicaCount: &least, MaxReplicaCount: 100, Demand: &d})}
	f.SetStartTime(time.Minute)
	f.Decide(f.now, f.settings, f.traffic)
	return f
}

func (f *flow) pass(span time.Duration, rate uint64) ebb.Decision {
	for range span / SamplePeriod {
		f.now = f.now.Add(SamplePeriod)
		f.traffic.Arrivals += rate
		f.traffic.Served += rate
		f.traffic.ServiceSeconds += 2 * float64(rate)
		if f.traffic.Open = 2*int(rate) + f.traffic.Queued; rate > 0 {
			f.traffic.LastSeen = f.now
		}
		if target := f.Memory().Target; target > 0 {
			f.Sample(f.now, f.settings, f.traffic, target)
		}
		f.Target(f.now, f.settings, f.traffic)
	}
	return f.Decide(f.now, f.settings, f.traffic)
}

func expect(t *testing.T, d ebb.Decision, target int, says ...string) {
	t.Helper()
	for _, part := range says {
		if !strings.Contains(d.Reason, part) {
			t.Errorf("%q does not say %q", d.Reason, part)
		}
	}
	if d.To != target {
		t.Errorf("got %d (%s), want %d", d.To, d.Reason, target)
	}
}

var eight = ebb.Demand{Concurrency: 8}

func TestDemandShowsItsArithmetic(t *testing.T) {
	d := beginFlow(1, eight).pass(time.Hour, 20)
	expect(t, d, 6, "is 40 slots, plus 3 of headroom: ceil(43 ÷ 8) gives 6")
	if want := (ebb.Input{Metric: "demand", Target: 8, Value: 43, Wants: 6}); len(d.Inputs) != 1 || d.Inputs[0] != want {
		t.Errorf("inputs: %+v", d.Inputs)
	}
}

func TestASmallerBudgetOrAShorterWaitBuysMoreHeadroom(t *testing.T) {
	before := 0
	for _, d := range []ebb.Demand{
		{MissBudget: 0.5}, {MissBudget: 0.01}, {MissBudget: 0.0001}, {MissBudget: 0.0001, MaxWait: ebb.Duration(time.Millisecond)},
	} {
		d.Concurrency = 1
		got := beginFlow(1, d).pass(time.Minute, 20).To
		if got <= before || got < 40 {
			t.Errorf("%+v: %d replicas, after %d", d, got, before)
		}
		before = got
	}
}

func TestMissesOverBudgetBuyMoreHeadroom(t *testing.T) {
	f := beginFlow(1, ebb.Demand{Concurrency: 1})
	before := f.pass(10*time.Minute, 20).To
	f.traffic.Misses = 5000
	expect(t, f.pass(time.Second, 20), before+2, "misses are over budget")
	expect(t, f.pass(6*time.Hour, 20), before)
}

func TestASurgeIsMetInItsFirstSecond(t *testing.T) {
	f := beginFlow(1, eight)
	f.pass(time.Hour, 20)
	f.traffic.Queued = 60
	if d := f.pass(time.Second, 100); d.To < 11 || !strings.Contains(d.Reason, "surged") {
		t.Errorf("got %+v", d)
	}
}

func TestAQueueIsWorthReplicasOnlyIfItOutlastsAStart(t *testing.T) {
	f := beginFlow(1, eight)
	f.pass(time.Hour, 20)
	f.traffic.Queued = 200 // 400 seconds of work, of which 8 spare slots do 480 in a minute
	expect(t, f.pass(time.Second, 20), 6)
	f.traffic.Queued = 2000
	expect(t, f.pass(time.Second, 20), 10, "to clear a queue of 2000")
}

func TestAQueueThatDoesNotMoveCountsBeforeAnyRequestEnds(t *testing.T) {
	f := beginFlow(1, ebb.Demand{Concurrency: 2})
	f.SetStartTime(time.Second)
	f.now = f.now.Add(SamplePeriod)
	stuck := Traffic{Arrivals: 10, Open: 10, Queued: 8}
	f.Sample(f.now, f.settings, stuck, 1)
	expect(t, f.Decide(f.now, f.settings, stuck), 3, "requests in flight fill 2 slots, plus 4 to clear a queue of 8")
}

func TestACountStandsForLongerWhereStartsAreSlow(t *testing.T) {
	for start, want := range map[time.Duration]bool{time.Minute: false, 10 * time.Minute: true} {
		f := beginFlow(1, eight)
		f.SetStartTime(start + 1)
		f.SetStartTime(start + 2)
		f.SetStartTime(time.Hour) // one long wait for a machine
		f.pass(time.Hour, 20)
		if d := f.pass(20*time.Minute, 1); (d.To == 6 && d.Limit == ebb.LimitWindow) != want {
			t.Errorf("with starts of %s: %+v", start, d)
		}
		expect(t, f.pass(time.Hour, 1), 1)
	}
}

func TestAMissingGatewayBlocksScaleDownSleepAndEvictionButNotScaleUp(t *testing.T) {
	f := beginFlow(0, eight)
	f.pass(time.Hour, 20)
	f.traffic.Unknown = true
	d := f.pass(9*time.Hour, 0)
	if d.To != 6 || len(d.Notes) != 1 || f.Evict(f.now, f.traffic, 0, "") {
		t.Errorf("got %+v", d)
	}
	if d := f.pass(10*time.Minute, 40); d.To < 11 {
		t.Errorf("under more load: %+v", d)
	}

	// What it counted meanwhile does not pass for one second's work.
	before := f.Memory().Target
	f.traffic.Unknown, f.traffic.Arrivals = false, f.traffic.Arrivals+1e6
	if d := f.pass(time.Minute, 40); d.To > before || len(d.Notes) > 0 {
		t.Errorf("once it is back: %+v", d)
	}

	tl := begin(wide)
	tl.tick(cpu(2, 100))
	tl.now = tl.now.Add(time.Hour)
	tl.Observe(tl.now, []Reading{cpu(4, 1)})
	expect(t, tl.Decide(tl.now, tl.settings, Traffic{Unknown: true}), 4, "report is missing")
}

func TestCountersAndClocksThatGoBackAreIgnored(t *testing.T) {
	f := beginFlow(1, eight)
	f.pass(time.Hour, 20)
	f.traffic = Traffic{}
	expect(t, f.pass(time.Minute, 20), 6, "is 40 slots")
	f.now = f.now.Add(-time.Hour)
	expect(t, f.pass(time.Minute, 20), 6, "is 40 slots")
}

func TestDemandSleepsAsSoonAsTheBudgetCanPayForTheWakes(t *testing.T) {
	for name, c := range map[string]struct {
		demand ebb.Demand
		zero   ebb.ScaleToZero
		says   string
	}{
		"a budget for every wake":   {ebb.Demand{MissBudget: 0.1}, ebb.ScaleToZero{}, "for 5m"},
		"one for the long silences": {ebb.Demand{MissBudget: 0.015}, ebb.ScaleToZero{}, "for 20m"},
		"one for none":              {ebb.Demand{MissBudget: 0.001}, ebb.ScaleToZero{}, "for 8h"},
		"callers that sit out a wake": {
			ebb.Demand{MissBudget: 0.001, MaxWait: ebb.Duration(2 * time.Minute)}, ebb.ScaleToZero{HoldTimeout: ebb.Duration(time.Hour)}, "for 5m",
		},
		"a period that is set": {ebb.Demand{MissBudget: 0.1}, ebb.ScaleToZero{IdleScaledownPeriod: ebb.Duration(7 * time.Minute)}, "for 7m"},
	} {
		t.Run(name, func(t *testing.T) {
			c.demand.Concurrency = 8
			f := beginFlow(0, c.demand)
			f.settings.ScaleToZero = &c.zero
			// Each wake would meet a thirtieth of a session. Three silences in four last a quarter of an hour.
			for i := range 8 {
				f.pass([]time.Duration{2 * time.Hour, 15 * time.Minute}[min(i%4, 1)], 0)
				f.pass(30*time.Minute, 1)
			}
			expect(t, f.pass(9*time.Hour, 0), 0, c.says)
			expect(t, f.pass(time.Second, 1), 1, "a request arrived")
		})
	}
}

func TestAChangeOfPolicyKeepsTheCountUntilTheNewOneKnowsBetter(t *testing.T) {
	f := &flow{timeline: begin(wide), traffic: Traffic{Arrivals: 1e6}}
	f.tick(cpu(2, 100))
	f.settings.Demand = &eight
	expect(t, f.pass(2*time.Minute, 1), 4)
	expect(t, f.pass(5*time.Minute, 1), 1)
	f.settings.Demand = nil
	f.tick()
	expect(t, f.tick(cpu(1, 100)), 2)
}

func TestAScheduleHasItsReplicasReadyWhenItBegins(t *testing.T) {
	for name, demand := range map[string]*ebb.Demand{"Vertex AI's rule": nil, "demand": &eight} {
		t.Run(name, func(t *testing.T) {
			tl := begin(ebb.Scaling{MinReplicaCount: new(0), MaxReplicaCount: 5, Demand: demand, Schedules: []ebb.Schedule{
				{Start: "09:00", End: "18:00", TimeZone: "Europe/Berlin", MinReplicaCount: 2},
				{Start: "12:00", End: "12:05", TimeZone: "UTC", MinReplicaCount: 3},
			}})
			tl.SetStartTime(10 * time.Minute)
			until := func(clock time.Duration) ebb.Decision {
				return tl.run(tl.now.Truncate(24*time.Hour).Add(clock).Sub(tl.now), cpu(1, 1))
			}
			expect(t, until(7*time.Hour+49*time.Minute), 0)
			expect(t, until(7*time.Hour+50*time.Minute), 2, "the schedule 09:00-18:00 Europe/Berlin keeps 2")
			expect(t, until(11*time.Hour+58*time.Minute), 3)
			expect(t, until(17*time.Hour-DefaultTick), 2)
			if !tl.IdleSince().IsZero() || tl.Evict(tl.now, Traffic{}, time.Minute, "") {
				t.Error("it can be evicted")
			}
			expect(t, until(17*time.Hour), 0)
		})
	}
}

package history_test

import (
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/gateway"
	"github.com/ebb-serving/terraform-provider-ebb/controller/history"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const (
	tick = 15 * time.Second
	day  = 24 * time.Hour
)

// feed is a deployment with two replicas, whose counters a test moves.
type feed struct {
	*history.Recorder
	demand gateway.Demand
}

func run(t *testing.T, test func(*testing.T, *feed)) {
	synctest.Test(t, func(t *testing.T) {
		earlier := gateway.Demand{Arrivals: 1e6} // from before this controller led
		test(t, &feed{history.New(tick, earlier), earlier})
	})
}

// serve lets one tick pass, in which n requests each take this long.
func (f *feed) serve(n int, took time.Duration, signals ...ebb.Signal) {
	time.Sleep(tick)
	for range n {
		f.demand.Arrivals++
		f.demand.Served++
		f.demand.ServiceSeconds += took.Seconds()
		f.demand.Replies.Latency.Add(took)
		f.demand.Replies.Wait.Add(0)
	}
	f.Record(history.Tick{Time: time.Now(), Ready: 2, Target: 2, Demand: f.demand})
	f.Observe(signals)
}

func cpu(percent float64) ebb.Signal {
	return ebb.Signal{Metric: ebb.MetricCPU, Value: percent, Target: 60, Percent: true}
}

func about(got, want float64) bool { return got > 0.75*want && got < 1.25*want }

func TestEachTickIsAPoint(t *testing.T) {
	run(t, func(t *testing.T, f *feed) {
		f.serve(30, time.Second, cpu(80))
		f.serve(0, 0)
		points := f.History(time.Hour).Points
		if len(points) != 2 {
			t.Fatalf("got %+v, want two points", points)
		}
		if p := points[0]; p.Requests != 2 || p.Service != 1 || !about(p.Latency.P95, 1) || p.Wait.P99 != 0 || p.Ready != 2 || p.Signals[0] != cpu(80) {
			t.Errorf("the busy tick is %+v", p)
		}
		if p := points[1]; p.Load != (ebb.Load{}) || p.Signals != nil {
			t.Errorf("the quiet tick, whose signal was unknown, is %+v", p)
		}
	})
}

func TestALongStepTakesPercentilesOfAllItsRequests(t *testing.T) {
	run(t, func(t *testing.T, f *feed) {
		for i := range 400 {
			if i%20 == 7 {
				f.serve(30, 10*time.Second, cpu(100)) // a tenth of each step's requests
			} else {
				f.serve(15, 10*time.Millisecond, cpu(20))
			}
		}
		h := f.History(day)
		if h.Step.Std() != 5*time.Minute || len(h.Points) != 20 {
			t.Fatalf("got %d steps of %s", len(h.Points), h.Step)
		}
		for _, p := range h.Points {
			if !about(p.Latency.P50, 0.01) || !about(p.Latency.P95, 10) || p.Requests != 1.05 || p.Signals[0] != cpu(24) {
				t.Fatalf("a step is %+v", p)
			}
		}
	})
}

func TestHistoryReachesADayBackInEvenSteps(t *testing.T) {
	run(t, func(t *testing.T, f *feed) {
		for i := range 2 * int(day/tick) {
			f.serve(i/1000%2*(i%7), time.Second) // long rests, which are kept as runs, between uneven work
		}
		for span, want := range map[time.Duration]int{time.Nanosecond: 1, 15 * time.Minute: 60, time.Hour: 240, 6 * time.Hour: 72, 1<<63 - 1: 288} {
			h := f.History(span)
			if len(h.Points) != want {
				t.Errorf("%s has %d points, want %d", span, len(h.Points), want)
			}
			for i, p := range h.Points {
				if want := time.Now().Add(-time.Duration(len(h.Points)-1-i) * h.Step.Std()); !p.Time.Equal(want) {
					t.Fatalf("point %d of %s is at %s, want %s", i, span, p.Time, want)
				}
			}
		}
	})
}

func TestLoadIsOfTheLastFewTicks(t *testing.T) {
	run(t, func(t *testing.T, f *feed) {
		f.serve(1000, time.Minute)
		for range 4 {
			f.serve(45, time.Second)
		}
		f.demand.Queued = 7
		if load := f.Load(f.demand); load.Requests != 3 || !about(load.Latency.P99, 1) || load.Queued != 7 {
			t.Errorf("got %+v", load)
		}
		for range 24 {
			f.serve(0, 0)
		}
		if trend := f.Trend(); trend != nil {
			t.Errorf("the trend with no requests is %v", trend)
		}
	})
}

// BenchmarkMemory reports what one deployment's history holds after two days.
func BenchmarkMemory(b *testing.B) {
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	for name, busy := range map[string]bool{"asleep": false, "busy": true} {
		b.Run(name, func(b *testing.B) {
			recorders, before := make([]*history.Recorder, 100), heap()
			for i := range recorders {
				var demand gateway.Demand
				recorders[i] = history.New(tick, demand)
				for n := range 2 * int(day/tick) {
					if busy {
						demand.Arrivals += uint64(n)
						recorders[i].Observe([]ebb.Signal{cpu(float64(n % 100))})
					}
					recorders[i].Record(history.Tick{Time: time.Now(), Demand: demand})
				}
			}
			b.ReportMetric((heap()-before)/1000/float64(len(recorders)), "KB/deployment")
			runtime.KeepAlive(recorders)
		})
	}
}

package bench

import (
	"fmt"
	"math"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/simulate"
	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// An hour in which the load swings threefold is played fifteen times as fast to two real deployments, whose servers sleep for
// each request's service time. Their cost is read from the controller's usage record. The requests must stay long beside the
// time that a real exchange adds, or the two sides would not be given the same work: azure-code's would shrink to 80 ms.
func BenchmarkScalingLive(b *testing.B) {
	fmt.Println("The simulator against the live controller, on an hour of servegen-large at 15 times its speed (target: replica-hours within 10%)")
	const speed, slots, from = 15, 8, 22 * hour
	const start, tick, window = time.Minute / speed, 15 * time.Second / speed, 5 * time.Minute / speed
	trace := simulate.Trace{Start: time.Now(), Seconds: hour / speed}
	for _, r := range readTrace(b, "servegen-large").Requests {
		if r.Time >= from && r.Time < from+hour {
			trace.Requests = append(trace.Requests, simulate.Request{Time: (r.Time - from) / speed, Service: r.Service / speed})
		}
	}

	c := rigtest.Start(b, "--scale-tick", tick.String(), "--scale-window", window.String())
	model := c.Model("m", "-start-delay", start.String())
	configs := []simulate.Config{
		{Name: "demand", Scaling: ebb.Scaling{MaxReplicaCount: 12, Demand: &ebb.Demand{Concurrency: slots}}},
		{Name: "request-rate", Scaling: ebb.Scaling{MaxReplicaCount: 12, Metrics: []ebb.Metric{{Name: ebb.MetricRequests, Target: 650}}}},
	}
	var deployments []ebb.Name
	for _, cfg := range configs {
		settings := ebb.Settings{Model: model.VersionName, Scaling: cfg.Scaling, MaxConcurrency: slots}
		deployments = append(deployments, c.MustDeploy(c.Endpoint(cfg.Name), ebb.DeployedModel{Settings: settings}))
	}

	before := replicaHours(b, c)
	began := time.Now()
	await := func(seconds float64) {
		time.Sleep(time.Until(began.Add(time.Duration(seconds * float64(time.Second)))))
	}
	var calls sync.WaitGroup
	for _, r := range trace.Requests {
		await(r.Time)
		body := fmt.Sprintf(`{"parameters": {"events": 1, "intervalMS": %.0f}}`, 1000*r.Service)
		for _, d := range deployments {
			calls.Go(func() {
				if reply, err := c.Send(http.MethodPost, "/v1/"+string(d.Parent())+":rawPredict", body); err != nil || reply.Status != http.StatusOK {
					b.Errorf("a request got %+v, %v", reply, err)
				}
			})
		}
	}
	await(trace.Seconds)
	after := replicaHours(b, c)
	calls.Wait()

	for i, cfg := range configs {
		d := deployments[i]
		cfg.Slots, cfg.ColdStart, cfg.MaxWait, cfg.Tick, cfg.Window = slots, c.Deployment(d).Status.LastStart.Total(), time.Second, tick, window
		live, simulated := after[d]-before[d], rigtest.Must(simulate.Run(b.Context(), trace, cfg))(b)
		off := simulated.ReplicaHours/live - 1
		verdict(math.Abs(off) <= 0.1, "%s: %.4f simulated against %.4f live, %+.1f%%", cfg.Name, simulated.ReplicaHours, live, 100*off)

		recording := rigtest.Must(client.Get[ebb.Recording](b.Context(), c.Client, d+"/recording"))(b)
		replayed := rigtest.Must(simulate.Run(b.Context(), rigtest.Must(simulate.FromRecording(recording))(b), cfg))(b)
		_, misses := recording.Totals()
		note("%d misses simulated, and %d live. Its own recording replays as %.4f, %+.1f%%",
			simulated.Misses, misses, replayed.ReplicaHours, 100*(replayed.ReplicaHours/live-1))
	}
}

func replicaHours(b *testing.B, c *rigtest.Controller) map[ebb.Name]float64 {
	b.Helper()
	hours := map[ebb.Name]float64{}
	for _, u := range rigtest.Must(client.List[ebb.Usage](b.Context(), c.Client, rigtest.Here.Parent()+"/usage"))(b) {
		hours[u.Deployment] += u.Seconds / hour
	}
	return hours
}

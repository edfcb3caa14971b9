package reconcile_test

import (
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/ebb-serving/terraform-provider-ebb/controller/looptest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func liveView(t *testing.T, w *looptest.World, d ebb.Name) ebb.LiveDeployment {
	t.Helper()
	return looptest.Must(w.Live(t.Context(), d))(w)
}

// keepCalling has callers make one prediction after another until the function that it returns is called.
func keepCalling(w *looptest.World, d ebb.Name, callers int) (stop func()) {
	var all sync.WaitGroup
	done := make(chan struct{})
	for range callers {
		all.Go(func() {
			for {
				select {
				case <-done:
					return
				case <-time.After(time.Millisecond):
					w.Predict(d)
				}
			}
		})
	}
	return func() {
		close(done)
		all.Wait()
	}
}

func TestLiveViewFollowsAScaleUp(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		d := w.Succeed(w.Submit(scaled(bounds(1, 5))))
		w.SetCPU(100)
		w.Pass(tick)
		live := liveView(t, w, d)
		if r := live.Replicas[1]; live.Health != ebb.HealthScaling || r.Phase != "starting" || r.Awaits != "load" || r.Start.Load == 0 {
			t.Errorf("while the second replica loads: %+v", live)
		}
		w.SetCPU(50)
		w.Pass(3 * tick)

		// The target has not changed since, so only the standing decision has today's arithmetic.
		live = liveView(t, w, d)
		rigtest.Contains(t, live.Decision.Reason, "ceil(2 × 50 ÷ 60) gives 2")
		if r := live.Replicas[1]; live.Health != ebb.HealthServing || r.Phase != "ready" || r.Start.Total() != start {
			t.Errorf("once it is ready: %+v", live)
		}
		points := looptest.Must(w.History(t.Context(), d, 0))(w).Points
		hot := ebb.Signal{Metric: ebb.MetricCPU, Value: 100, Target: 60, Percent: true}
		if !slices.ContainsFunc(points, func(p ebb.Point) bool { return slices.Contains(p.Signals, hot) }) ||
			!slices.ContainsFunc(points, func(p ebb.Point) bool { return p.Ready == 1 && p.Target == 2 }) {
			t.Errorf("the history lacks the signal or the wait: %+v", points)
		}
	})
}

func TestDiagnosisSaysWhereTheTimeGoes(t *testing.T) {
	for name, c := range map[string]struct {
		slots, most int
		cpu         float64
		want        []string
	}{
		"queue at the maximum":      {1, 1, 10, []string{"wait in the queue", "against 1.0 s on a replica", "takes 1 at a time", "queue holds 5", "maximum of 1"}},
		"queue that no signal sees": {1, 3, 10, []string{"wait in the queue", "signals ask for no more"}},
		"slow server":               {0, 1, 10, []string{"in the model server, 1.0 s on average"}},
		"saturated server":          {0, 1, 99, []string{"in the model server", "cpu-usage is 99%", "raise max_replica_count"}},
	} {
		t.Run(name, func(t *testing.T) {
			looptest.Run(t, func(t *testing.T, w *looptest.World) {
				slowReplies(w, time.Second)
				w.SetCPU(c.cpu)
				m := scaled(bounds(1, c.most))
				m.MaxConcurrency = c.slots
				d := w.Succeed(w.Submit(m))
				defer keepCalling(w, d, 6)()
				w.Pass(time.Minute + time.Second/2)
				rigtest.Contains(t, strings.Join(liveView(t, w, d).Diagnosis, " "), c.want...)
			})
		})
	}
}

func TestDiagnosisSeesAQueueBeforeItsRequestsEnd(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		slowReplies(w, time.Second)
		d := w.Succeed(w.Submit(ebb.DeployedModel{Settings: ebb.Settings{MaxConcurrency: 1}}))
		w.Predict(d)
		defer keepCalling(w, d, 6)()
		w.Pass(time.Second / 2)
		rigtest.Contains(t, liveView(t, w, d).Diagnosis[0], "A queue is building up: it holds 5, against 1 on the replicas")
	})
}

func TestDiagnosisOfASleeperAndOfItsWake(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		d := w.Succeed(w.Submit(scaled(sleepy(1))))
		w.Pass(time.Hour)
		live := liveView(t, w, d)
		rigtest.Contains(t, live.Diagnosis[0], "at zero", "the last start took 20.0 s")
		if live.Health != ebb.HealthAsleep || live.UndeployTime.IsZero() {
			t.Errorf("asleep: %+v", live)
		}
		w.Predict(d)
		w.Pass(time.Second)
		rigtest.Contains(t, strings.Join(liveView(t, w, d).Diagnosis, " "), "No replica is ready", "starting 1 more", "refused with 429")
	})
}

func TestOverviewAddsUpPoolsQuotaAndCost(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		prices := &ebb.Prices{Machines: map[string]float64{ebb.DefaultMachineType: 0.5}}
		looptest.Must(w.CreatePool(t.Context(), "", ebb.BuiltInPool, ebb.Pool{HourlyPrices: prices}, noOptions))(w)
		quota := ebb.Quota{VCPUs: new(6.0), PreemptibleGPUs: map[string]int{"nvidia-l4": 2}}
		looptest.Must(w.CreateQuota(t.Context(), ebb.QuotaName("ml"), quota, noOptions))(w)
		small := w.Succeed(w.Submit(scaled(bounds(1, 1))))
		short := bounds(3, 3)
		short.RequiredReplicaCount = 1
		partial := w.Succeed(w.Submit(scaled(short)))
		w.NewEndpoint()
		w.Pass(2 * time.Hour)

		overview := looptest.Must(w.Overview(t.Context()))(w)
		wantPools := []ebb.PoolSummary{{Name: "pools/local", Kind: ebb.PoolLocal, Replicas: 3, VCPUs: 6, Priced: true, HourlyCost: 1.5}}
		wantQuotas := []ebb.QuotaUse{{Project: "ml", Resource: "vCPUs", Used: 6, Limit: 6}, {Project: "ml", Resource: "preemptible NVIDIA_L4", Limit: 2}}
		if diff := cmp.Diff(wantPools, overview.Pools) + cmp.Diff(wantQuotas, overview.Quotas); diff != "" || len(overview.Endpoints) != 3 {
			t.Errorf("%d endpoints, and: %s", len(overview.Endpoints), diff)
		}
		found := map[ebb.Name]ebb.DeploymentSummary{}
		for _, e := range overview.Endpoints {
			for _, d := range e.Deployments {
				found[d.Name] = d
			}
		}
		if d := found[partial]; d.Health != ebb.HealthDegraded || d.Ready != 2 || d.HourlyCost != 1 || d.Percent != 100 {
			t.Errorf("the one that quota holds back: %+v", d)
		}

		usage := looptest.Must(w.DeploymentUsage(t.Context(), small))(w).Items
		if len(usage) != 1 || usage[0].Deployment != small || math.Abs(usage[0].Cost-1) > 0.01 {
			t.Errorf("two hours at 0.5 are %+v", usage)
		}
	})
}

func TestHistoryRefusesWhatCannotBe(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		missing := ebb.KindDeployment.Name(w.NewEndpoint(), "1")
		_, err := w.History(t.Context(), missing, 0)
		wantFailure(t, err, ebb.NotFound, "does not exist")
		_, err = w.History(t.Context(), missing, -1)
		wantFailure(t, err, ebb.InvalidArgument, "span")
	})
}

func TestDemandPolicyHasASignalToo(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		slowReplies(w, time.Second)
		s := bounds(1, 9)
		s.Demand = &ebb.Demand{Concurrency: 4}
		d := w.Succeed(w.Submit(scaled(s)))
		defer keepCalling(w, d, 3)()
		w.Pass(time.Minute)
		if s := liveView(t, w, d).Signals; !slices.ContainsFunc(s, func(s ebb.Signal) bool { return s.Metric == "demand" && s.Target == 4 && s.Value >= 3 }) {
			t.Errorf("the signals are %+v", s)
		}
	})
}

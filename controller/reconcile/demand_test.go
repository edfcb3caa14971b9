package reconcile_test

import (
	"math"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/looptest"
	"github.com/ebb-serving/terraform-provider-ebb/controller/simulate"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func onDemand(low, high, concurrency int) ebb.Scaling {
	s := bounds(low, high)
	s.Demand, s.ScaleToZero = &ebb.Demand{Concurrency: concurrency}, &ebb.ScaleToZero{HoldTimeout: ebb.Duration(time.Minute)}
	return s
}

// offer sends requests at an even pace without waiting for their replies, and returns a function that does.
func offer(t *testing.T, w *looptest.World, d ebb.Name, requests int, every time.Duration) (wait func()) {
	t.Helper()
	var calls sync.WaitGroup
	for range requests {
		calls.Go(func() { wantStatus(t, w, d, http.StatusOK) })
		w.Pass(every)
	}
	return calls.Wait
}

func TestDemandScalesUpBetweenTicksThenSleepsAndWakes(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		slowReplies(w, 4*time.Second)
		s := onDemand(0, 6, 2)
		s.Demand.MissBudget = 0.5
		d := w.Succeed(w.Submit(scaled(s)))
		w.SetCPU(100) // which counts for nothing
		offer(t, w, d, 20, 5*time.Second)()
		w.Expect(d, 1, 1)

		served := offer(t, w, d, 40, 0)
		w.Pass(time.Second)
		w.Expect(d, 1, 6)
		rigtest.Contains(t, lastDecision(t, w, d).Reason, "to clear a queue of 38")
		served()

		w.Pass(time.Hour)
		w.Expect(d, 0, 0)
		rigtest.Contains(t, lastDecision(t, w, d).Reason, "no traffic for 5m")
		wantStatus(t, w, d, http.StatusOK)
	})
}

func TestDemandCountsOnNoMoreSlotsThanMaxConcurrency(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		slowReplies(w, 4*time.Second)
		m := scaled(onDemand(1, 20, 100))
		m.MaxConcurrency = 1
		d := w.Succeed(w.Submit(m))
		offer(t, w, d, 60, time.Second)()
		if target := w.Get(d).Status.TargetReplicaCount; target < 5 {
			t.Errorf("%d replicas for a load of four slots", target)
		}

		w.Restart()
		before := w.Get(d).Status.TargetReplicaCount
		w.Pass(time.Minute)
		w.Expect(d, before, before)
		w.Pass(window)
		w.Expect(d, 1, 1)
	})
}

func TestAScheduleWakesADeploymentInTime(t *testing.T) {
	looptest.Run(t, func(_ *testing.T, w *looptest.World) {
		opens := time.Now().UTC().Add(time.Hour).Truncate(time.Minute)
		s := sleepy(3)
		s.Schedules = []ebb.Schedule{{Start: opens.Format("15:04"), End: opens.Add(time.Hour).Format("15:04"), TimeZone: "UTC", MinReplicaCount: 2}}
		d := w.Succeed(w.Submit(scaled(s)))
		w.Pass(time.Until(opens) - time.Minute)
		w.Expect(d, 0, 0)
		w.Pass(time.Minute)
		w.Expect(d, 2, 2)
		w.Restart()
		w.Pass(time.Hour - time.Second)
		w.Expect(d, 2, 2)
		w.Pass(2 * tick)
		w.Expect(d, 0, 0)
	})
}

func TestARecordingReplaysAtTheCostOfTheRealLoop(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		slowReplies(w, 10*time.Second)
		s := onDemand(1, 20, 2)
		d := w.Succeed(w.Submit(scaled(s)))
		defer offer(t, w, d, 50, 5*time.Second)()
		defer offer(t, w, d, 250, 700*time.Millisecond)()
		w.Pass(20 * time.Minute)

		trace := looptest.Must(simulate.FromRecording(looptest.Must(w.Reconciler.Recording(t.Context(), d))(w)))(w)
		replayed := looptest.Must(simulate.Run(t.Context(), trace, simulate.Config{Scaling: s, Slots: 2, ColdStart: start}))(w)
		live := looptest.Must(w.Usage(t.Context(), looptest.Here.Parent(), ""))(w).Items[0].Seconds / 3600
		if replayed.Requests != 300 || math.Abs(replayed.ReplicaHours/live-1) > 0.1 || replayed.PeakReplicas < 7 {
			t.Errorf("got %+v, and %v replica-hours live", replayed, live)
		}
	})
}

func TestARecordingOutlastsARestartAndIsBoundedByAWeekAndItsDeployment(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		d := w.Succeed(w.Submit(scaled(bounds(1, 1))))
		w.Succeed(w.Submit(scaled(bounds(1, 1)))) // which is idle, and gets no page
		expect := func(requests uint64, stored int) {
			t.Helper()
			got, _ := looptest.Must(w.Reconciler.Recording(t.Context(), d))(w).Totals()
			pages := looptest.Must(store.View(t.Context(), w.Store, func(tx *store.Tx) ([]ebb.RecordingPage, error) {
				return store.RecordingPages.List(tx, "")
			}))(w)
			if got != requests || len(pages) != stored {
				t.Fatalf("%d requests, and %d pages in the store; want %d and %d", got, len(pages), requests, stored)
			}
		}
		offer(t, w, d, 3, 2*time.Second)()
		expect(3, 0)
		w.Restart()
		offer(t, w, d, 4, 2*time.Second)()
		expect(7, 1)

		w.Jump(ebb.RecordingSpan)
		offer(t, w, d, 2, 2*time.Second)()
		w.Pass(10 * time.Minute)
		expect(2, 1)
		w.Jump(ebb.RecordingSpan)
		expect(0, 1)

		offer(t, w, d, 1, 2*time.Second)()
		w.Succeed(looptest.Must(w.Undeploy(t.Context(), d, noOptions))(w))
		d = w.Succeed(w.Submit(scaled(bounds(1, 1))))
		w.Pass(10 * time.Minute)
		expect(0, 0)
	})
}

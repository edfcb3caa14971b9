package reconcile_test

import (
	"maps"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/looptest"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/pooltest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func in(s ebb.Scaling, pools ...string) ebb.DeployedModel {
	d := scaled(s)
	d.Pools = pools
	return d
}

func wantPlaces(t *testing.T, w *looptest.World, d ebb.Name, want map[string]int) {
	t.Helper()
	got := map[string]int{}
	for _, p := range w.Running(d) {
		got[p.Spec.Pool]++
	}
	if !maps.Equal(got, want) {
		t.Errorf("the replicas are in %v, want %v", got, want)
	}
}

func TestReplicasComeHomeWithoutLosingARequest(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		addPool(t, w, "home", ebb.Pool{MaxReplicas: 3})
		addPool(t, w, "cloud", ebb.Pool{})
		slowReplies(w, 5*time.Second)
		neighbour := w.Succeed(w.Submit(in(bounds(2, 2), "home")))
		d := w.Succeed(w.Submit(in(bounds(4, 4), "home", "cloud")))
		w.Pass(10 * time.Minute)
		wantPlaces(t, w, d, map[string]int{"home": 1, "cloud": 3})
		if got := decisions(t, w, d); len(got) != 2 || w.Get(d).Status.Message != "" {
			t.Errorf("looking for room at home is no fault, but the decisions are %+v", got)
		}

		stop := steadyLoad(t, w, d)
		w.Succeed(looptest.Must(w.Undeploy(t.Context(), neighbour, noOptions))(w))
		most := peak(w)
		w.Pass(2 * (start + 6*time.Second))
		stop()
		wantPlaces(t, w, d, map[string]int{"home": 3, "cloud": 1})
		if most() != 5 {
			t.Errorf("%d ran at once", most())
		}
	})
}

func TestPoolsThatAreSlowToRunOutOfStockDoNotHideTheNext(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		for _, id := range []string{"a", "b", "c"} {
			addPool(t, w, id, ebb.Pool{})
		}
		w.Fake.Set(func(f *pooltest.Fake) { f.HostWait, f.OutOfStock = time.Minute, []string{"a", "b", "c"} })
		op := w.Submit(in(bounds(1, 1), "a", "b", "c"))
		w.Pass(10 * time.Minute)
		rigtest.Contains(t, w.Get(op.Target).Status.Message, `pool "a": it is out of stock`, `pool "c": it is out of stock`)
		w.Fake.Set(func(f *pooltest.Fake) { f.OutOfStock = []string{"a", "b"} })
		d := w.Succeed(op)
		if got := usage(t, w, ""); got.Pool != "c" || got.Seconds != start.Seconds() || w.Get(d).Status.LastFailure != nil {
			t.Errorf("the usage is %+v", got)
		}
	})
}

func TestReplicaOnALeavingHostIsReplacedBeforeItIsDrained(t *testing.T) {
	for _, name := range []string{"with room", "at the quota", "in a full pool"} {
		t.Run(name, func(t *testing.T) {
			looptest.Run(t, func(t *testing.T, w *looptest.World) {
				room[name](t, w, 1)
				d := w.Succeed(w.Submit(on("g2-standard-4", bounds(1, 1))))
				old, stop := w.Running(d)[0].Spec.ID, steadyLoad(t, w, d)
				w.Fake.SetLeaving(old, time.Now().Add(2*time.Minute))
				w.Pass(time.Minute)
				// Stopping it would free no room in a full pool, so it serves for as long as it can.
				if stays := slices.Contains(ids(w.Running(d)), old); stays != (name == "in a full pool") {
					t.Errorf("after a minute it runs: %v", stays)
				}
				w.Pass(2 * time.Minute)
				stop()
				if wantVersion(t, w, d, "1", 1); w.Running(d)[0].Spec.ID == old {
					t.Error("it was never replaced")
				}
			})
		})
	}
}

func holding() ebb.Scaling {
	s := bounds(0, 1)
	s.ScaleToZero = &ebb.ScaleToZero{HoldTimeout: ebb.Duration(time.Hour)}
	return s
}

func TestWakeEvictsTheLongestIdleAndNeverTheBusy(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		addPool(t, w, ebb.BuiltInPool, ebb.Pool{MaxReplicas: 4, EvictIdleAfter: ebb.Duration(time.Minute)})
		deploy := func(s ebb.Scaling) ebb.Name { return w.Succeed(w.Submit(scaled(s))) }
		fixed, busy, longest, recent := deploy(bounds(1, 1)), deploy(holding()), deploy(holding()), deploy(holding())
		stop := steadyLoad(t, w, busy)
		w.Pass(5 * time.Minute)

		newcomer := deploy(holding())
		w.Expect(longest, 0, 0)
		w.Expect(recent, 1, 1)
		rigtest.Contains(t, lastDecision(t, w, longest).Reason, "it was idle", string(newcomer))

		wantStatus(t, w, longest, http.StatusOK)
		w.Expect(recent, 0, 0)
		stop()
		for _, d := range []ebb.Name{fixed, busy, newcomer} {
			w.Expect(d, 1, 1)
		}
	})
}

func TestNothingIsEvictedUnlessThePoolSaysSo(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		addPool(t, w, ebb.BuiltInPool, ebb.Pool{MaxReplicas: 1})
		idle := w.Succeed(w.Submit(scaled(holding())))
		wantFailure(t, w.Await(w.Submit(scaled(holding()))), ebb.ResourceExhausted, "it is full")
		w.Expect(idle, 1, 1)
	})
}

func TestThirtyIdleModelsShareTwoPlaces(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		addPool(t, w, ebb.BuiltInPool, ebb.Pool{MaxReplicas: 2, EvictIdleAfter: ebb.Duration(5 * time.Second)})
		var ops []ebb.Operation
		for range 30 {
			ops = append(ops, w.Submit(scaled(holding())))
		}
		var requests sync.WaitGroup
		for _, op := range ops {
			w.Succeed(op)
		}
		for _, op := range ops {
			requests.Go(func() { wantStatus(t, w, op.Target, http.StatusOK) })
		}
		requests.Wait()
		if n := w.Fake.Launches(); n > 60 {
			t.Errorf("%d launches, so a replica was evicted before it had served", n)
		}
	})
}

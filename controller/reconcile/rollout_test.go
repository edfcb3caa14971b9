package reconcile_test

import (
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/looptest"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/pooltest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// steadyLoad sends a request every second until the returned function is called. Every one must succeed.
func steadyLoad(t *testing.T, w *looptest.World, d ebb.Name) (stop func()) {
	var requests sync.WaitGroup
	done := make(chan struct{})
	requests.Go(func() {
		for tick := time.Tick(time.Second); ; {
			requests.Go(func() { wantStatus(t, w, d, http.StatusOK) })
			select {
			case <-tick:
			case <-done:
				return
			}
		}
	})
	return func() {
		close(done)
		requests.Wait()
	}
}

// peak returns a function that tells the most replicas that ran at once from now on.
func peak(w *looptest.World) func() int {
	most := 0
	w.Fake.Set(func(f *pooltest.Fake) {
		f.OnLaunch = func(places []pooltest.Place) {
			most = max(most, len(slices.DeleteFunc(places, func(p pooltest.Place) bool { return p.Status.Phase == pool.Exited })))
		}
	})
	return func() (n int) {
		w.Fake.Set(func(*pooltest.Fake) { n = most })
		return n
	}
}

func roll(w *looptest.World, d ebb.Name, behaviour string) ebb.Operation {
	return w.Change(d, "model", ebb.Settings{Model: w.Version(behaviour)})
}

func wantVersion(t *testing.T, w *looptest.World, d ebb.Name, version string, n int) {
	t.Helper()
	w.Pass(time.Minute)
	w.Expect(d, n, n)
	running := w.Running(d)
	other := slices.ContainsFunc(running, func(p pooltest.Place) bool { return p.Spec.Version.Name.Version() != version })
	if got := w.Get(d); got.Model.Version() != version || got.Status.Message != "" || len(running) != n || other {
		t.Errorf("want %d of version %s; got %+v running %+v", n, version, got, running)
	}
}

// room sets up each way in which a deployment of n replicas can have room for one more, or not.
var room = map[string]func(t *testing.T, w *looptest.World, n int) (most int){
	"with room":    func(_ *testing.T, _ *looptest.World, n int) int { return n + 1 },
	"at the quota": func(t *testing.T, w *looptest.World, n int) int { setQuota(t, w, l4s(n)); return n },
	"in a full pool": func(t *testing.T, w *looptest.World, n int) int {
		addPool(t, w, ebb.BuiltInPool, ebb.Pool{MaxReplicas: n})
		return n
	},
}

func TestRolloutFailsNoRequestAndStaysWithinItsRoom(t *testing.T) {
	for name, limit := range room {
		for _, n := range []int{1, 3} {
			t.Run(name, func(t *testing.T) {
				looptest.Run(t, func(t *testing.T, w *looptest.World) {
					want := limit(t, w, n)
					slowReplies(w, 30*time.Second)
					w.Fake.Set(func(f *pooltest.Fake) { f.StopTime = 5 * time.Second })
					d := w.Succeed(w.Submit(on("g2-standard-4", bounds(n, n))))
					most, stop := peak(w), steadyLoad(t, w, d)
					w.Succeed(roll(w, d, "second"))
					stop()
					wantVersion(t, w, d, "2", n)
					if most() != want || w.Fake.Launches() != 2*n {
						t.Errorf("%d ran at once, want %d; %d launches", most(), want, w.Fake.Launches())
					}
				})
			})
		}
	}
}

func TestBrokenVersionIsRolledBackWithItsLogAndFailsNoRequest(t *testing.T) {
	for name, limit := range room {
		for behaviour, says := range map[string][]string{
			pooltest.Crashes: {"version 2 failed to start 3 times", "status 3", "loading crashes"},
			pooltest.Hangs:   {"version 2 missed its deadline", "loading hangs"},
			pooltest.Missing: {"version 2 cannot run", "was not found"},
		} {
			t.Run(name+"/"+behaviour, func(t *testing.T) {
				looptest.Run(t, func(t *testing.T, w *looptest.World) {
					limit(t, w, 1)
					d := w.Succeed(w.Submit(on("g2-standard-4", bounds(1, 1))))
					stop := steadyLoad(t, w, d)
					patch := ebb.Settings{Model: w.Version(behaviour)}
					op := looptest.Must(w.UpdateDeployment(t.Context(), d, patch, ebb.Mask{"model"}, ebb.Duration(2*time.Minute), noOptions))(w)
					err := w.Await(op)
					wantFailure(t, err, ebb.CodeOf(err), says...)
					wantVersion(t, w, d, "1", 1)
					stop()
				})
			})
		}
	}
}

func TestRolloutWithNoRoomKeepsItsPlaceFromAWaitingRival(t *testing.T) {
	for _, name := range []string{"at the quota", "in a full pool"} {
		t.Run(name, func(t *testing.T) {
			looptest.Run(t, func(t *testing.T, w *looptest.World) {
				room[name](t, w, 1)
				d := w.Succeed(w.Submit(on("g2-standard-4", bounds(1, 1))))
				rival := w.Submit(on("g2-standard-4", bounds(1, 1)))
				op := roll(w, d, pooltest.Crashes)
				w.Pass(start + 100*time.Millisecond) // between two attempts
				w.Restart()
				wantFailure(t, w.Await(op), ebb.FailedPrecondition)
				wantVersion(t, w, d, "1", 1)
				wantFailure(t, w.Await(rival), ebb.ResourceExhausted, "0 of 1")
			})
		})
	}
}

func TestRolloutAtZeroProvesTheVersionAndGoesBackToSleep(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		d := w.Succeed(w.Submit(scaled(sleepy(3))))
		w.Pass(time.Hour)
		wantFailure(t, w.Await(roll(w, d, pooltest.Crashes)), ebb.FailedPrecondition)
		wantVersion(t, w, d, "1", 0)

		before := w.Fake.Launches()
		w.Succeed(roll(w, d, "third"))
		wantVersion(t, w, d, "3", 0)
		if n := w.Fake.Launches() - before; n != 1 {
			t.Errorf("%d launches", n)
		}
	})
}

func TestRolloutThatFailsHalfwayRollsBackTheReplicasThatWorked(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		d := w.Succeed(w.Submit(scaled(bounds(3, 3))))
		stop, op := steadyLoad(t, w, d), roll(w, d, "second")
		w.Pass(2*start + time.Second)
		looptest.Must(w.CancelOperation(t.Context(), op.Name, noOptions))(w)
		wantFailure(t, w.Await(op), ebb.Cancelled)
		stop()
		wantVersion(t, w, d, "1", 3)
	})
}

func TestNewListOfPoolsMovesTheReplicas(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		addPool(t, w, "other", ebb.Pool{})
		setQuota(t, w, ebb.Quota{VCPUs: new(4.0)})
		d := w.Succeed(w.Submit(scaled(bounds(2, 2))))
		stop := steadyLoad(t, w, d)
		w.Succeed(w.Change(d, "pools", ebb.Settings{Pools: []string{"other"}}))
		stop()
		wantVersion(t, w, d, "1", 2)
		if slices.ContainsFunc(w.Fake.Places(), func(p pooltest.Place) bool { return p.Spec.Pool != "other" }) {
			t.Errorf("got %+v", w.Fake.Places())
		}
	})
}

func TestLongRolloutHasTheDefaultDeadlineForEachReplica(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		w.Fake.Set(func(f *pooltest.Fake) { f.StartTime = 10 * time.Minute })
		d := w.Succeed(w.Submit(scaled(bounds(8, 8))))
		w.Succeed(roll(w, d, "second"))
		wantVersion(t, w, d, "2", 8)
	})
}

func TestFailureIsToldWhileASlowRollbackGoesOn(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		w.Fake.Set(func(f *pooltest.Fake) { f.StartTime = 10 * time.Minute })
		d := w.Succeed(w.Submit(scaled(bounds(3, 3))))
		begin, patch := time.Now(), ebb.Settings{Model: w.Version("second")}
		op := looptest.Must(w.UpdateDeployment(t.Context(), d, patch, ebb.Mask{"model"}, ebb.Duration(25*time.Minute), noOptions))(w)
		wantFailure(t, w.Await(op), ebb.DeadlineExceeded, "2 of 3 replicas ready", "raise the deployment's timeouts")
		if took := time.Since(begin); took > 26*time.Minute {
			t.Errorf("it was told after %s", took)
		}
		rigtest.Contains(t, w.Get(d).Status.Message, "rolling back, and 2 still run what was rejected")
		w.Pass(20 * time.Minute)
		wantVersion(t, w, d, "1", 3)
	})
}

func TestSettingsInForceKeepServingWhileANewVersionHangs(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		d := w.Succeed(w.Submit(scaled(sleepy(4))))
		w.Pass(time.Hour)
		op := w.Change(d, "model,scaling", ebb.Settings{Model: w.Version(pooltest.Hangs), Scaling: bounds(1, 1)})
		w.Pass(time.Minute)
		wantStatus(t, w, d, http.StatusTooManyRequests)
		w.Pass(start)
		wantStatus(t, w, d, http.StatusOK)

		stop := steadyLoad(t, w, d)
		w.SetCPU(100)
		w.Pass(2 * time.Minute)
		w.Expect(d, 4, 4)
		w.Fake.Kill(w.Running(d)[1].Spec.ID, "it crashed")
		w.Pass(time.Minute)
		w.Expect(d, 4, 4)
		looptest.Must(w.CancelOperation(t.Context(), op.Name, noOptions))(w)
		wantVersion(t, w, d, "1", 4)
		stop()
	})
}

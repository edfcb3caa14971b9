package reconcile_test

import (
	"math"
	"net/http"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/looptest"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/pooltest"
	"github.com/ebb-serving/terraform-provider-ebb/controller/service"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func flexible(d time.Duration, s ebb.Scaling) ebb.DeployedModel {
	m := scaled(s)
	m.FlexStart = &ebb.FlexStart{MaxRuntimeDuration: ebb.Duration(d)}
	return m
}

func wantExpired(t *testing.T, w *looptest.World, d ebb.Name, says string) {
	t.Helper()
	got := w.Get(d)
	if got.State != ebb.Expired || got.ExpireTime.IsZero() || len(w.Running(d)) > 0 {
		t.Errorf("got %+v with replicas %v", got, ids(w.Running(d)))
	}
	w.Expect(d, 0, 0)
	rigtest.Contains(t, got.Status.Message, says)
}

func usage(t *testing.T, w *looptest.World, period string) (total ebb.Usage) {
	t.Helper()
	for _, u := range looptest.Must(w.Usage(t.Context(), looptest.Here.Parent(), period))(w).Items {
		total = u.Plus(total)
	}
	return total
}

func TestFlexStartEndsSevenDaysAfterSubmissionWhateverHappens(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		w.Tick = 5 * time.Minute
		w.Restart()
		w.Fake.Set(func(f *pooltest.Fake) { f.HostWait = 20 * time.Minute })
		end := time.Now().Add(7 * day)
		d := w.Succeed(w.Submit(flexible(7*day, bounds(1, 1))))
		w.Pass(day)
		w.Restart()
		w.Succeed(w.Change(d, "model", ebb.Settings{Model: w.Version("second")}))

		w.Pass(time.Until(end) - time.Minute)
		if got := w.Get(d); got.State != ebb.Deployed || !got.ExpireTime.Equal(end) || !w.Running(d)[0].Spec.Deadline.Equal(end) {
			t.Errorf("got %+v", got)
		}
		w.Pass(time.Minute)
		wantExpired(t, w, d, "max_runtime_duration of 168h has passed")
		wantStatus(t, w, d, http.StatusBadRequest)

		w.Succeed(w.Change(d, "scaling", ebb.Settings{Scaling: bounds(2, 2)}))
		w.Restart()
		w.Pass(day)
		wantExpired(t, w, d, "has passed")
		w.Succeed(looptest.Must(w.Undeploy(t.Context(), d, noOptions))(w))
	})
}

func TestFlexStartDrainsAndIsGoneByItsDeadline(t *testing.T) {
	for took, finishes := range map[time.Duration]bool{50 * time.Second: true, 9 * time.Minute: false} {
		t.Run(took.String(), func(t *testing.T) {
			looptest.Run(t, func(t *testing.T, w *looptest.World) {
				slowReplies(w, took)
				w.Fake.Set(func(f *pooltest.Fake) { f.StopTime = time.Hour })
				d := w.Succeed(w.Submit(flexible(time.Hour, bounds(1, 1))))
				w.Pass(59*time.Minute - start)
				status := make(chan int, 1)
				go func() { status <- w.Predict(d).Code }()
				w.Pass(time.Minute)
				wantExpired(t, w, d, "has passed")
				if got := <-status; (got == http.StatusOK) != finishes {
					t.Errorf("the request got %d", got)
				}
			})
		})
	}
}

func TestDeadlineThatPassesWhileTheControllerIsDownStartsNothing(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		d := w.Succeed(w.Submit(flexible(time.Hour, bounds(1, 1))))
		w.Crash()
		w.Pass(day)
		w.Restart()
		wantExpired(t, w, d, "has passed")
		if got := usage(t, w, ""); w.Fake.Launches() != 1 || got.Seconds != 3600 {
			t.Errorf("%d launches, and usage %+v", w.Fake.Launches(), got)
		}
	})
}

func TestDeadlineFollowsTheWallClock(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		d := w.Succeed(w.Submit(flexible(day, bounds(1, 1))))
		w.Jump(day)
		w.Pass(tick)
		wantExpired(t, w, d, "has passed")
	})
}

func TestDeployThatOutlastsItsFlexStartFails(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		wantFailure(t, w.Await(w.Submit(flexible(start/2, bounds(1, 1)))), ebb.DeadlineExceeded, "expired before")
	})
}

func TestExpiryPassesTrafficOnAndLeavesAManagedSplitAsDeclared(t *testing.T) {
	for name, owner := range map[string]string{"managed": "terraform", "unmanaged": ""} {
		t.Run(name, func(t *testing.T) {
			looptest.Run(t, func(t *testing.T, w *looptest.World) {
				rented := w.Succeed(w.Submit(flexible(time.Hour, bounds(1, 1))))
				own := w.Succeed(w.SubmitTo(rented.Parent(), scaled(bounds(1, 1))))
				split := ebb.TrafficSplit{Owner: owner, Targets: []ebb.Share{{DeployedModel: rented, Percent: 90}, {DeployedModel: own, Percent: 10}}}
				looptest.Must(w.SetTrafficSplit(t.Context(), own.Parent(), split, noOptions))(w)
				w.Pass(time.Hour)
				for range 50 {
					wantStatus(t, w, own, http.StatusOK)
				}
				got := looptest.Must(service.Get(t.Context(), w.Service, store.Endpoints, own.Parent()))(w).Traffic
				if want := map[string]int{"managed": 10, "unmanaged": 100}[name]; got.Percent(own) != want {
					t.Errorf("the split is %+v", got)
				}
				w.Succeed(looptest.Must(w.Undeploy(t.Context(), rented, noOptions))(w))
			})
		})
	}
}

func TestThirtyDaysAtZeroUndeploysUnlessTurnedOff(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		w.Tick = 5 * time.Minute
		w.Restart()
		keep := sleepy(1)
		keep.ScaleToZero.DisableAutoUndeploy = true
		kept, woken := w.Succeed(w.Submit(scaled(keep))), w.Succeed(w.Submit(scaled(sleepy(1))))
		d := w.Succeed(w.Submit(scaled(sleepy(1))))
		w.Pass(10*time.Minute + 20*day)
		w.Restart()
		wantStatus(t, w, woken, http.StatusTooManyRequests)
		w.Pass(10*day - time.Second)
		if state := w.Get(d).State; state != ebb.Deployed {
			t.Errorf("a second early it is %s", state)
		}
		w.Pass(time.Second)
		wantExpired(t, w, d, "at zero replicas for 30 days")
		wantStatus(t, w, d, http.StatusBadRequest)
		wantStatus(t, w, kept, http.StatusTooManyRequests)
		wantStatus(t, w, woken, http.StatusTooManyRequests)
	})
}

func TestOnlyRunningTimeIsBilled(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		addPool(t, w, ebb.BuiltInPool, ebb.Pool{HourlyPrices: &ebb.Prices{
			Machines: map[string]float64{"g2-standard-24": 1}, Accelerators: map[string]float64{"nvidia-l4": 2.5},
		}})
		w.Fake.Set(func(f *pooltest.Fake) { f.HostWait, f.StartTime = 5*time.Minute, 10*time.Minute })
		w.Pass(day - 15*time.Minute) // so that it runs for ten minutes on each side of midnight
		want := func(period string, ran time.Duration) {
			t.Helper()
			got := usage(t, w, period)
			if got.Seconds != ran.Seconds() || math.Abs(got.Cost-6*ran.Hours()) > 1e-9 || got.Machine.Type != "g2-standard-24" {
				t.Errorf("usage in %q is %+v, want %s", period, got, ran)
			}
		}

		d := w.Succeed(w.Submit(on("g2-standard-24", sleepy(1))))
		want("", 10*time.Minute) // so far, and without the wait for a host
		w.Pass(day)
		w.Expect(d, 0, 0)
		w.Succeed(looptest.Must(w.Undeploy(t.Context(), d, noOptions))(w))
		want("", 20*time.Minute)
		want("2000-01-02", 10*time.Minute)
	})
}

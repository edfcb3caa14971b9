package reconcile_test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/looptest"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/pooltest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func TestScaleUpTakesOneTickAndDoesNotCompoundWhileReplicasBoot(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		d := w.Succeed(w.Submit(scaled(bounds(2, 50))))
		w.Fake.Set(func(f *pooltest.Fake) { f.CPU, f.StartTime = 100, 10*time.Minute })
		w.Pass(tick)
		w.Expect(d, 2, 4)
		w.Pass(9 * time.Minute)
		w.Expect(d, 2, 4)
		if message := w.Get(d).Status.Message; message != "" {
			t.Errorf("scaling up is no fault, but the status says %q", message)
		}
		got := lastDecision(t, w, d)
		want := ebb.Input{Metric: ebb.MetricCPU, Target: 60, Value: 100, Reported: 2, Wants: 4}
		if got.From != 2 || got.To != 4 || got.Reason != "cpu-usage is 100%: ceil(2 × 100 ÷ 60) gives 4" || !slices.Equal(got.Inputs, []ebb.Input{want}) {
			t.Errorf("the decision is %+v", got)
		}
	})
}

func TestSlowBootWithNoTrafficKeepsTheMinimum(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		w.Fake.Set(func(f *pooltest.Fake) { f.StartTime = 20 * time.Minute })
		d := w.Submit(scaled(bounds(2, 10))).Target
		for range 200 {
			w.Pass(tick)
			if target := w.Get(d).Status.TargetReplicaCount; target != 2 || w.Fake.Launches() != 2 {
				t.Fatalf("the target is %d after %d launches", target, w.Fake.Launches())
			}
		}
	})
}

func TestOneSpikeHoldsScaleDownForTheWindow(t *testing.T) {
	looptest.Run(t, func(_ *testing.T, w *looptest.World) {
		d := w.Succeed(w.Submit(scaled(bounds(1, 10))))
		w.Pass(2*tick - start)
		w.SetCPU(100)
		w.Pass(tick)
		w.SetCPU(1)
		w.Pass(window - time.Second)
		w.Expect(d, 2, 2)
		w.Pass(time.Second)
		w.Expect(d, 1, 1)
	})
}

func TestRefusedRequestsCountTowardTheRequestRate(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		s := sleepy(10)
		s.Metrics = []ebb.Metric{{Name: ebb.MetricRequests, Target: 100}}
		d := w.Succeed(w.Submit(scaled(s)))
		w.Pass(time.Hour + 2*tick - start)
		for range 300 {
			wantStatus(t, w, d, http.StatusTooManyRequests)
		}
		w.Pass(tick)
		w.Expect(d, 0, 3)
	})
}

func TestScaleDownStopsAnIdleReplicaAndNotTheBusyOne(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		slowReplies(w, 5*time.Minute)
		for range 6 { // whichever replica it is that gets the request
			d := w.Succeed(w.Submit(scaled(bounds(3, 3))))
			go wantStatus(t, w, d, http.StatusOK)
			w.Pass(time.Second)
			w.Succeed(w.Change(d, "scaling", ebb.Settings{Scaling: bounds(1, 1)}))
			if left := w.Running(d); len(left) != 1 || w.Gateway.InFlight(d, left[0].Spec.ID) != 1 {
				t.Fatalf("left running: %v", ids(left))
			}
			w.Pass(5 * time.Minute)
		}
	})
}

func TestScaleToZeroAndWake(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		s := bounds(0, 5)
		s.InitialReplicaCount = 3
		d := w.Succeed(w.Submit(scaled(s)))
		w.Expect(d, 3, 3)
		w.Pass(time.Hour - time.Second) // both periods default to an hour
		w.Expect(d, 1, 1)
		w.Pass(time.Second)
		w.Expect(d, 0, 0)
		if places := w.Fake.Places(); len(places) > 0 {
			t.Errorf("held at zero: %+v", places)
		}

		w.Restart()
		w.Pass(day)
		w.Expect(d, 0, 0)

		reply := w.Predict(d)
		rigtest.Contains(t, reply.Body.String(),
			"Model is not yet ready for inference. Please wait while model completes scale-up from zero, then try your request again")
		if reply.Code != http.StatusTooManyRequests || reply.Header().Get("Retry-After") != "20" {
			t.Errorf("got %d with headers %v", reply.Code, reply.Header())
		}
		w.Pass(0)
		w.Expect(d, 0, 3) // at once, not at the next tick
		wantStatus(t, w, d, http.StatusTooManyRequests)
		w.Pass(start)
		wantStatus(t, w, d, http.StatusOK)
		w.Pass(window - start - tick)
		w.Expect(d, 3, 3) // the initial count stands in the window
		w.Pass(2 * tick)
		w.Expect(d, 1, 1)
	})
}

func TestNeverGoesToZeroWithinTheScaleUpPeriodOfAWake(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		s := sleepy(1)
		s.ScaleToZero.MinScaleupPeriod = ebb.Duration(2 * time.Hour)
		d := w.Succeed(w.Submit(scaled(s)))
		for range 2 { // after the deploy, and after a wake
			w.Pass(time.Hour)
			w.Restart()
			w.Pass(time.Hour - time.Second)
			w.Expect(d, 1, 1)
			w.Pass(time.Second)
			w.Expect(d, 0, 0)
			wantStatus(t, w, d, http.StatusTooManyRequests)
		}
	})
}

func TestRequestInFlightIsTraffic(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		slowReplies(w, 9*time.Minute)
		s := sleepy(1)
		s.ScaleToZero.IdleScaledownPeriod = ebb.Duration(5 * time.Minute)
		d := w.Succeed(w.Submit(scaled(s)))
		wantStatus(t, w, d, http.StatusOK)
		w.Pass(5*time.Minute - time.Second)
		w.Expect(d, 1, 1)
		w.Pass(time.Second)
		w.Expect(d, 0, 0)
	})
}

func TestRequestRateIsTakenOverAWholeMinute(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		s := bounds(1, 10)
		s.Metrics = []ebb.Metric{{Name: ebb.MetricRequests, Target: 60}}
		d := w.Succeed(w.Submit(scaled(s)))
		for range 5 {
			for range 50 {
				wantStatus(t, w, d, http.StatusOK)
			}
			w.Pass(time.Minute)
			w.Expect(d, 1, 1)
		}
	})
}

func TestWakeThatOutlastsTheIdlePeriodStillServes(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		w.Fake.Set(func(f *pooltest.Fake) { f.StartTime = 15 * time.Minute })
		d := w.Succeed(w.Submit(scaled(sleepy(1))))
		w.Pass(time.Hour)
		wantStatus(t, w, d, http.StatusTooManyRequests)
		w.Pass(16 * time.Minute)
		wantStatus(t, w, d, http.StatusOK)
	})
}

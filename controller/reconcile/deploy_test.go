package reconcile_test

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/looptest"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/pooltest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func TestDeploySucceedsTheMomentItsMinimumIsReady(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		begin := time.Now()
		d := w.Succeed(w.Submit(scaled(bounds(3, 0))))
		if took := time.Since(begin); took != start {
			t.Errorf("the deploy took %s, and the model's own start is %s", took, start)
		}
		w.Expect(d, 3, 3)
		wantStatus(t, w, d, http.StatusOK)
		if got := w.Get(d); got.State != ebb.Deployed || got.Status.Message != "" || got.Machine().Type != "n1-standard-2" {
			t.Errorf("got %+v", got)
		}

		w.SetCPU(100)
		w.Pass(time.Hour)
		w.Expect(d, 3, 3) // the maximum defaults to the minimum
	})
}

func TestFailedDeployGivesTheCauseAndReleasesEverything(t *testing.T) {
	for name, c := range map[string]struct {
		behaviour string
		minimum   int
		after     time.Duration
		code      ebb.Code
		says      []string
	}{
		"a crash loop":         {pooltest.Crashes, 2, 30 * time.Minute, ebb.DeadlineExceeded, []string{"0 of 2 replicas ready", "status 3", "loading crashes"}},
		"a hang":               {pooltest.Hangs, 1, 30 * time.Minute, ebb.DeadlineExceeded, []string{`deployment "chat"`, "1 starting", "loading hangs"}},
		"a minimum of 0":       {pooltest.Hangs, 0, 30 * time.Minute, ebb.DeadlineExceeded, []string{"0 of 1 replicas ready"}},
		"a cause with no cure": {pooltest.Missing, 2, 0, ebb.FailedPrecondition, []string{"cannot run", "was not found"}},
	} {
		t.Run(name, func(t *testing.T) {
			looptest.Run(t, func(t *testing.T, w *looptest.World) {
				d := scaled(bounds(c.minimum, 0))
				d.Model = w.Version(c.behaviour)
				begin, op := time.Now(), w.Submit(d)
				wantFailure(t, w.Await(op), c.code, c.says...)
				if took := time.Since(begin); took != c.after {
					t.Errorf("it failed after %s, want %s", took, c.after)
				}
				if _, err := w.GetDeployment(t.Context(), op.Target); ebb.CodeOf(err) != ebb.NotFound || len(w.Fake.Places()) > 0 {
					t.Errorf("left behind: %v, %+v", err, w.Fake.Places())
				}
			})
		})
	}
}

func TestCrashedReplicaRestartsWithBackOff(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		d := w.Succeed(w.Submit(scaled(bounds(1, 1))))
		var waits []time.Duration
		for range 9 {
			killed := time.Now()
			w.Fake.Kill(w.Running(d)[0].Spec.ID, "it exited with status 9")
			w.Pass(0)
			rigtest.Contains(t, w.Get(d).Status.Message, "0 of 1 replicas ready", "crashed: it exited with status 9")
			wantStatus(t, w, d, http.StatusServiceUnavailable)
			w.Pass(time.Minute)
			w.Expect(d, 1, 1)
			waits = append(waits, w.Running(d)[0].Spec.CreateTime.Sub(killed))
		}
		const ms = time.Millisecond
		if want := []time.Duration{250 * ms, 500 * ms, 1000 * ms, 2000 * ms, 4000 * ms, 8000 * ms, 16000 * ms, 30000 * ms, 30000 * ms}; !slices.Equal(waits, want) {
			t.Errorf("waited %v, want %v", waits, want)
		}
		if status := w.Get(d).Status; status.Message != "" || len(status.LastFailure.Log) == 0 {
			t.Errorf("after recovering, the status is %+v", status)
		}
	})
}

func TestUnhealthyReplicaLosesTrafficButIsNotRestarted(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		d := w.Succeed(w.Submit(scaled(bounds(1, 1))))
		id := w.Running(d)[0].Spec.ID
		w.Fake.SetPhase(id, pool.Unhealthy, "status 500")
		w.Pass(time.Hour)
		wantStatus(t, w, d, http.StatusServiceUnavailable)
		rigtest.Contains(t, w.Get(d).Status.Message, "1 unhealthy (status 500)")

		w.Fake.SetPhase(id, pool.Ready, "")
		w.Pass(0)
		wantStatus(t, w, d, http.StatusOK)
		if w.Fake.Launches() != 1 {
			t.Errorf("%d launches", w.Fake.Launches())
		}
	})
}

func TestReplicaThatHangsAfterTheDeployIsReplaced(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		d := w.Succeed(w.Submit(scaled(bounds(1, 1))))
		w.Fake.Set(func(f *pooltest.Fake) { f.StartTime = day })
		w.Fake.Kill(w.Running(d)[0].Spec.ID, "it exited")
		w.Pass(time.Minute)
		w.Fake.Set(func(f *pooltest.Fake) { f.StartTime = start })
		w.Pass(30 * time.Minute)
		w.Expect(d, 1, 1)
		rigtest.Contains(t, w.Get(d).Status.LastFailure.Message, "not ready after 30m")
	})
}

func TestOperationSurvivesARestart(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		op := w.Submit(scaled(bounds(2, 2)))
		w.Pass(start / 2)
		w.Restart()
		w.Expect(w.Succeed(op), 2, 2)
		if w.Fake.Launches() != 2 {
			t.Errorf("%d launches, want the first two adopted", w.Fake.Launches())
		}
	})
}

func TestRestartKeepsTheReplicasAndScalesNothingDownForAWindow(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		w.SetCPU(100)
		d := w.Succeed(w.Submit(scaled(bounds(1, 4))))
		w.Pass(window)
		w.SetCPU(0)
		w.Pass(window - time.Minute) // the peak has almost aged out
		before := ids(w.Running(d))

		w.Crash()
		w.Start()
		wantStatus(t, w, d, http.StatusOK) // with no time to settle
		w.Pass(window - time.Second)
		if after := ids(w.Running(d)); len(before) != 4 || !slices.Equal(before, after) {
			t.Errorf("replicas were %v and are %v", before, after)
		}
		w.Pass(time.Second)
		w.Expect(d, 1, 1)
	})
}

func TestReplicaWithNoRecordIsStopped(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		if err := w.Fake.Launch(t.Context(), pooltest.Spec("stray", pooltest.Container("serves"))); err != nil {
			t.Fatal(err)
		}
		w.Restart()
		if places := w.Fake.Places(); len(places) > 0 {
			t.Errorf("still there: %+v", places)
		}
	})
}

func TestUndeployDrainsFirst(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		slowReplies(w, 5*time.Minute)
		d := w.Succeed(w.Submit(scaled(bounds(1, 1))))
		go wantStatus(t, w, d, http.StatusOK)
		w.Pass(time.Minute)

		begin := time.Now()
		w.Succeed(looptest.Must(w.Undeploy(t.Context(), d, noOptions))(w))
		if took := time.Since(begin); took != 4*time.Minute || len(w.Fake.Places()) > 0 {
			t.Errorf("it took %s and left %v", took, w.Fake.Places())
		}
	})
}

func TestUndeployDoesNotClaimSuccessWhileThePoolCannotStop(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		d := w.Succeed(w.Submit(scaled(bounds(1, 1))))
		w.Fake.Set(func(f *pooltest.Fake) { f.StopErr = errors.New("the pool is down") })
		op := looptest.Must(w.Undeploy(t.Context(), d, noOptions))(w)
		if looptest.Must(w.WaitOperation(t.Context(), op.Name, 5*time.Minute))(w).Done {
			t.Error("it finished with a replica running")
		}
		rigtest.Contains(t, strings.Join(w.Get(d).Status.Notes, ""), "cannot be stopped", "the pool is down")
		w.Fake.Set(func(f *pooltest.Fake) { f.StopErr = nil })
		w.Succeed(op)
	})
}

func TestUndeployCancelsADeploy(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		deploy := w.Submit(scaled(bounds(2, 2)))
		w.Pass(time.Second)
		w.Succeed(looptest.Must(w.Undeploy(t.Context(), deploy.Target, noOptions))(w))
		wantFailure(t, w.Await(deploy), ebb.Cancelled, "was undeployed")
		if places := w.Fake.Places(); len(places) > 0 {
			t.Errorf("still there: %+v", places)
		}
	})
}

func TestStartIsTimedByStage(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		w.Fake.Set(func(f *pooltest.Fake) { f.HostWait = time.Minute })
		got := w.Get(w.Succeed(w.Submit(scaled(bounds(1, 1))))).Status.LastStart
		if want := (ebb.StartTimes{Host: ebb.Duration(time.Minute), Load: ebb.Duration(start)}); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	})
}

package gce_test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/gce/gcetest"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/pooltest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func TestLostVMEndsItsReplicaWithinATick(t *testing.T) {
	for says, options := range map[string][]option{
		"its spot VM in us-central1-a was preempted":                    {spot},
		"its on-demand VM in us-central1-a was deleted, and not by Ebb": nil,
	} {
		simulate(t, func(w *world) {
			w.cloud.Preempt(w.run("a", options...))
			w.pass(tick)
			if status := w.status("a"); status.Phase != pool.Exited || status.Message != says || status.Refused || status.Hopeless {
				w.t.Errorf("got %+v", status)
			}
			w.run("b", options...)
			w.wantVMs(1)
		})
	}
}

func TestServerThatDiesWithItsVMIsNotBlamed(t *testing.T) {
	simulate(t, func(w *world) {
		w.cloud.Preempt(w.run("a", spot))
		w.fleet.Kill("a", "it was ended by SIGTERM")
		rigtest.Contains(w.t, w.status("a").Message, "was preempted")
	})
}

func TestIdleVMIsReleasedUnaskedAndItsLogKept(t *testing.T) {
	simulate(t, func(w *world) {
		w.launch("a", func(s *pool.Spec) { s.Version.Container = pooltest.Container(pooltest.Crashes) })
		w.await("a", pool.Exited)
		w.wantVMs(0)
		w.Close()
		w.open()
		lines := rigtest.Must(w.Logs(w.t.Context(), "a", 10))(w.t).Lines()
		if status := w.status("a"); status.Message != "it exited with status 3" || !slices.Equal(lines, []string{"loading crashes"}) {
			w.t.Errorf("got %+v with log %q", status, lines)
		}
	})
}

func TestVMWhoseAgentNeverJoinsIsDeletedAndItsConsoleShown(t *testing.T) {
	simulate(t, func(w *world) {
		w.fleet.cutOff = true
		w.launch("a")
		w.pass(ebb.DefaultJoinTimeout - time.Second)
		rigtest.Contains(w.t, w.status("a").Message, "in us-central1-a is booting")
		w.pass(time.Second)
		rigtest.Contains(w.t, w.status("a").Message, "did not join within 10m", "--advertise-url")
		want := []string{"startup-script: [join token]", "startup-script: ebb: cannot download the agent"}
		if lines := rigtest.Must(w.Logs(w.t.Context(), "a", 10))(w.t).Lines(); !slices.Equal(lines, want) {
			w.t.Errorf("its log is %q", lines)
		}
		w.wantVMs(0)
	})
}

func TestLoggingTurnedOffDuringTheBootHolds(t *testing.T) {
	simulate(t, func(w *world) {
		w.launch("a")
		w.must(w.SetLogging(w.t.Context(), "a", false))
		w.await("a", pool.Ready)
		if w.fleet.Places()[0].Spec.Logging {
			w.t.Error("the agent was told to log")
		}
	})
}

func TestStopGivesTheServerItsGraceBeforeTheVMGoes(t *testing.T) {
	simulate(t, func(w *world) {
		w.fleet.StopTime = 20 * time.Second
		w.run("a")
		go w.Stop(w.t.Context(), "a", 30*time.Second) //nolint:errcheck // the next call has the same result
		w.pass(19 * time.Second)
		w.wantVMs(1)
		rigtest.Contains(w.t, w.stop("a").Message, "SIGTERM")
		w.wantVMs(0)
	})
}

func TestStopDuringACreateLeavesNothing(t *testing.T) {
	for name, slow := range map[string]func(*gcetest.Conditions){
		"queued":          func(c *gcetest.Conditions) { c.OutOfStock = []string{zoneA} },
		"staging":         func(c *gcetest.Conditions) { c.CreateTime = time.Minute },
		"not yet visible": func(c *gcetest.Conditions) { c.CreateTime, c.Unlisted = time.Minute, true },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				w.cloud.Set(slow)
				w.launch("a", flexPool)
				w.wantVMs(1)
				if status := w.stop("a"); !status.HostTime.IsZero() || status.Refused {
					w.t.Errorf("got %+v", status)
				}
				w.wantVMs(0)
			})
		})
	}
}

func TestStopFailsForAsLongAsDeletesDo(t *testing.T) {
	for name, fault := range map[string]gcetest.Fault{
		"refused":          {Status: http.StatusForbidden},
		"unavailable":      {Status: http.StatusServiceUnavailable},
		"in the operation": {Status: http.StatusServiceUnavailable, InOperation: true},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				vm := w.run("a")
				w.intercept(gcetest.Failing(gcetest.Delete, fault))
				for _, restart := range []bool{true, false} {
					for end := time.Now().Add(30 * time.Minute); time.Now().Before(end); {
						_, err := w.Stop(w.t.Context(), "a", 0)
						if err == nil || w.Release(w.t.Context(), "a") == nil {
							w.t.Fatal("it claimed success")
						}
						rigtest.Contains(w.t, err.Error(), "VM "+vm.Name+" in us-central1-a may still be running")
					}
					if restart {
						w.Close()
						w.open()
					}
				}

				w.intercept(nil)
				healed := time.Now()
				w.pass(2*tick + time.Second) // with nobody asking
				w.wantVMs(0)
				if status := w.stop("a"); status.ExitTime.Before(healed) {
					w.t.Errorf("billed until %v, and the VM ran until after %v", status.ExitTime, healed)
				}
				w.must(w.Release(w.t.Context(), "a"))
			})
		})
	}
}

func TestFlexStartVMEndsOnTimeWithNoController(t *testing.T) {
	simulate(t, func(w *world) {
		end := time.Now().Add(5 * time.Hour)
		w.run("a", deadline(5*time.Hour))
		w.pass(time.Until(end) - time.Minute)
		if status := w.status("a"); status.Leaving != "" {
			w.t.Errorf("a deployment that is about to end asks for a replacement: %+v", status)
		}
		w.Close()
		w.pass(time.Until(end) - time.Second)
		w.wantVMs(1)
		w.pass(time.Second)
		w.wantVMs(0)

		w.pass(time.Hour)
		w.open()
		rigtest.Contains(w.t, w.status("a").Message, "deadline")
		if status := w.stop("a"); !status.ExitTime.Equal(end) {
			w.t.Errorf("billed until %v, want %v", status.ExitTime, end)
		}
	})
}

func TestQueueingDoesNotExtendADeadline(t *testing.T) {
	simulate(t, func(w *world) {
		w.outOfStock(zoneA)
		w.launch("a", deadline(time.Hour))
		w.pass(9 * time.Minute)
		w.outOfStock()
		w.pass(51*time.Minute - time.Second)
		w.wantVMs(1)
		w.pass(time.Second)
		w.wantVMs(0)
	})
}

func TestEveryVMEndsByItselfIfTheControllerNeverReturns(t *testing.T) {
	simulate(t, func(w *world) {
		w.run("a")
		w.run("b", spot)
		w.run("c", flexPool)
		w.Close()
		w.pass(ebb.DefaultVMRun - time.Hour)
		w.wantVMs(3)
		w.pass(time.Hour)
		w.wantVMs(0)
	})
}

func TestVMAsksForItsReplacementAheadOfItsEnd(t *testing.T) {
	simulate(t, func(w *world) {
		w.run("a", flexPool, settings(func(p *ebb.ComputeEnginePool) {
			p.MaxRunDuration, p.ReplaceBefore = ebb.Duration(2*time.Hour), ebb.Duration(30*time.Minute+time.Second)
		}))
		end := w.status("a").HostTime.Add(2 * time.Hour)
		w.pass(time.Until(end) - 30*time.Minute - 2*time.Second)
		if status := w.status("a"); status.Leaving != "" {
			w.t.Errorf("too early: %+v", status)
		}
		w.pass(time.Second)
		for range 2 {
			if status := w.status("a"); status.Phase != pool.Ready || status.Leaving == "" || !status.LeaveBy.Equal(end.Add(-10*time.Minute)) {
				w.t.Errorf("got %+v", status)
			}
			w.Close()
			w.open()
		}
		rigtest.Contains(w.t, w.await("a", pool.Exited).Message, "reached the pool's max_run_duration")
	})
}

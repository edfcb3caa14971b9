package gce_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/api/compute/v1"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/gce"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/gce/gcetest"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/hosts"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/pooltest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// doomed stands between a pool and the world, and kills it just before or after one of its calls: its records are
// copied as they are at that moment, and nothing that it does later has any effect.
type doomed struct {
	*fleet
	w     *world
	saved *pooltest.Records
	died  context.CancelFunc

	mu    sync.Mutex
	steps int // left to live
}

var errKilled = errors.New("killed")

func (d *doomed) step() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.steps--; d.steps == 0 {
		d.saved = d.w.records.Copy()
		d.died()
	}
	return d.steps > 0
}

func survive[T any](d *doomed, call func() (T, error)) (none T, _ error) {
	if d.step() {
		if result, err := call(); d.step() {
			return result, err
		}
	}
	return none, errKilled
}

func (d *doomed) RoundTrip(r *http.Request) (*http.Response, error) {
	return survive(d, func() (*http.Response, error) { return d.w.cloud.RoundTrip(r) })
}

func (d *doomed) Invite(in hosts.Invitation) (ebb.JoinToken, error) {
	return survive(d, func() (ebb.JoinToken, error) { return d.fleet.Invite(in) })
}

func (d *doomed) LaunchOn(ctx context.Context, name string, spec pool.Spec) error {
	_, err := survive(d, func() (bool, error) { return true, d.fleet.LaunchOn(ctx, name, spec) })
	return err
}

func (d *doomed) Forget(name string) error {
	_, err := survive(d, func() (bool, error) { return true, d.fleet.Forget(name) })
	return err
}

// killAt takes a replica through a stocked-out zone, a start and a stop. It reports whether the pool was killed on
// the way, and if so opens the next, and says whether the stop had begun.
func (w *world) killAt(step int) (killed, stopping bool) {
	alive, died := context.WithCancel(w.t.Context())
	defer died()
	d, plain := &doomed{fleet: w.fleet, w: w, died: died, steps: step}, w.cfg
	w.Close()
	w.cfg.Fleet, w.cfg.Transport = d, d
	w.open()
	w.pass(0)

	w.outOfStock(zoneA)
	w.cloud.Set(func(c *gcetest.Conditions) { c.CreateTime = 10 * time.Second })
	w.launch("a")
	for status := range w.Watch(alive, "a") {
		if stopping = status.Phase == pool.Ready && alive.Err() == nil; stopping {
			_, _ = w.Stop(alive, "a", 0) // the VMs that are left say how it went
			break
		}
	}
	if alive.Err() == nil {
		return false, stopping
	}
	w.Close()
	w.cfg = plain
	w.cfg.Records = d.saved
	w.open()
	return true, stopping
}

func TestKillAtAnyStepLeaksNothingAndSparesStrangers(t *testing.T) {
	step := 1
	for killed := true; killed; step++ {
		for _, goOn := range []bool{true, false} {
			t.Run(fmt.Sprintf("step %d, go on %v", step, goOn), func(t *testing.T) {
				simulate(t, func(w *world) {
					w.cloud.Add(zoneA, compute.Instance{Name: "database"})
					w.cloud.Add(zoneB, compute.Instance{Name: "ebb-other-a-1", Labels: map[string]string{gce.ControllerLabel: "other", gce.ReplicaLabel: "a"}})
					var stopping bool
					if killed, stopping = w.killAt(step); goOn && !stopping {
						w.await("a", pool.Ready)
						w.wantVMs(3)
					}
					w.stop("a")
					w.must(w.Release(w.t.Context(), "a"))
					w.wantVMs(2)
					w.pass(time.Hour)
					if left := w.cloud.VMs(); len(left) != 2 || left[0].Name != "database" || left[1].Name != "ebb-other-a-1" {
						w.t.Errorf("the cloud has %+v", left)
					}
					if len(w.fleet.hosts) > 0 || len(w.fleet.Places()) > 0 {
						w.t.Errorf("the fleet has %v and %v", w.fleet.hosts, w.fleet.Places())
					}
				})
			})
		}
		killed = killed && !t.Failed()
	}
	if step < 30 {
		t.Errorf("a replica's life has only %d steps", step)
	}
}

func TestSweepRemovesOrphansAndNothingElse(t *testing.T) {
	simulate(t, func(w *world) {
		own := w.run("a")
		prefix := strings.TrimSuffix(own.Name, "a-0")
		add := func(name, controller, replica string) {
			labels := maps.Clone(own.Labels)
			labels[gce.ControllerLabel], labels[gce.ReplicaLabel] = controller, replica
			w.cloud.Add(zoneA, compute.Instance{Name: name, Labels: labels})
		}
		id := own.Labels[gce.ControllerLabel]
		add(prefix+"a-1", id, "a") // a create that was given up, of a replica that runs elsewhere
		add(prefix+"b-0", id, "b")
		add(prefix+"c-0", id, "c")
		add("copy-of-a", id, "a")
		add(prefix+"d-0", "other", "d")
		w.cloud.Add(zoneA, compute.Instance{Name: prefix + "e-0"})

		w.intercept(gcetest.Failing(gcetest.Delete, gcetest.Fault{Status: http.StatusInternalServerError}))
		w.pass(5 * time.Minute)
		w.wantVMs(7)
		w.intercept(nil)
		w.pass(5 * time.Minute)
		var left []string
		for _, vm := range w.cloud.VMs() {
			left = append(left, strings.TrimPrefix(vm.Name, prefix))
		}
		if got := strings.Join(left, " "); got != "copy-of-a a-0 d-0 e-0" {
			w.t.Errorf("the sweep left %s", got)
		}
	})
}

func TestAVMFromAfterTheBackupStaysUntilTheRestoreIsConfirmed(t *testing.T) {
	simulate(t, func(w *world) {
		backup := w.records.Copy() // which knows of no zone
		vm := w.run("a")
		w.Close()
		w.records.Restore(backup)
		w.cfg.Search = []ebb.ComputeEnginePool{*gcetest.Pool()}
		w.open()
		w.pass(time.Hour)
		w.wantVMs(1)
		rigtest.Contains(w.t, fmt.Sprint(w.records.Spared()), "[vm "+vm.Name+"]")

		w.records.Confirm()
		w.pass(5 * time.Minute)
		w.wantVMs(0)
		if len(w.fleet.hosts) > 0 || len(w.fleet.Places()) > 0 {
			w.t.Errorf("the fleet has %v and %v", w.fleet.hosts, w.fleet.Places())
		}
	})
}

func TestADeposedPoolNeitherRentsNorSweepsItsSuccessorsVMs(t *testing.T) {
	simulate(t, func(w *world) {
		w.run("a")
		next := *w
		next.cfg.Records = w.records.Copy()
		w.records.Fail(errors.New("deposed"))
		next.open()
		defer next.Close()
		next.run("b")
		rigtest.Contains(w.t, fmt.Sprint(w.Launch(w.t.Context(), spec("c"))), "deposed")
		w.pass(time.Hour)
		w.wantVMs(2)
	})
}

func TestCloudIsCalledOnlyWhileThePoolIsInUse(t *testing.T) {
	simulate(t, func(w *world) {
		wantSilence := func(when string) {
			before := len(w.cloud.Exchanges())
			w.Close()
			w.open()
			w.pass(time.Hour)
			if calls := w.cloud.Exchanges()[before:]; len(calls) > 0 {
				w.t.Errorf("%s, it called %s", when, calls[0].Method)
			}
		}
		wantSilence("before any use")
		w.run("a")
		w.stop("a")
		w.must(w.Release(w.t.Context(), "a"))
		w.pass(25 * time.Hour)
		wantSilence("a day after its last use")
	})
}

func TestCreateIsRecordedBeforeItIsSentButItsTokenIsNot(t *testing.T) {
	simulate(t, func(w *world) {
		held := make(chan struct{})
		w.intercept(func(gcetest.Call) gcetest.Fault {
			<-held
			return gcetest.Fault{}
		})
		w.launch("a")
		w.pass(0)
		saved := w.records.String()
		close(held)
		w.pass(0)

		sent := rigtest.Must(url.Parse(w.cloud.Exchanges(gcetest.Insert)[0].URL))(w.t)
		rigtest.Contains(w.t, saved, w.cloud.VMs()[0].Name, `"request_id":"`+sent.Query().Get("requestId")+`"`, `"asked":`)
		if tokenPattern.MatchString(saved) {
			w.t.Errorf("the token is in %s", saved)
		}
	})
}

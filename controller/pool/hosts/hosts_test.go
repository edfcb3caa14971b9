package hosts_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/hosts"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/pooltest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func TestMeetsTheContract(t *testing.T) {
	t.Parallel()
	pooltest.Contract(t, pooltest.Subject{
		Open: func(t *testing.T) (pool.Pool, func() pool.Pool) {
			f := open(t)
			f.join("one")
			f.join("two")
			return f.Pool, f.reopen
		},
		Serves: server(t), Crashes: server(t, "-crash", "out of memory"), Missing: ebb.Container{Command: []string{"no-such-program"}},
	})
}

func TestRestartsOfEitherSideKeepTheSameServer(t *testing.T) {
	t.Parallel()
	f := open(t)
	m := f.join("one")
	address := f.run("a").Address
	before := rigtest.Must(f.ask(address))(t)

	must(t, m.stop())
	f.reopen() // with no agent to ask
	for status := range f.Watch(t.Context(), "a") {
		if status.Phase != pool.Ready {
			t.Errorf("its first status is %+v", status)
		}
		break
	}
	answered := make(chan error)
	var after int
	go func() {
		var err error
		after, err = f.ask(address) // waits for the agent
		answered <- err
	}()
	m.cfg.Controller, m.cfg.JoinToken = "", ""
	m.start()
	if err := <-answered; err != nil || after != before {
		t.Errorf("process %d answered (%v), want %d", after, err, before)
	}
}

func wantFull(t *testing.T, err error, says ...string) {
	t.Helper()
	if refusal, ok := errors.AsType[*pool.Refusal](err); !ok || refusal.Never {
		t.Errorf("got %v, want the pool full", err)
	}
	rigtest.Contains(t, fmt.Sprint(err), says...)
}

func TestPoolIsFullUntilAHostJoins(t *testing.T) {
	t.Parallel()
	f := open(t)
	wantFull(t, f.Launch(t.Context(), spec(t, "a")), "no hosts yet")
	f.machine("invited")
	wantFull(t, f.Launch(t.Context(), spec(t, "a")), `host "invited": it has not joined yet`)
	f.join("one")
	f.run("a")
	rigtest.Eventually(t, func() error {
		if f.freed.Load() == 0 {
			return errors.New("the new host was not announced")
		}
		return nil
	})
	wantFull(t, f.Launch(t.Context(), spec(t, "b", func(s *pool.Spec) { s.Pool = "another" })), "no hosts yet")
}

func TestDrainMarksReplicasAsLeavingAndOutlivesARestart(t *testing.T) {
	t.Parallel()
	f := open(t)
	f.join("one")
	f.run("a")
	by := time.Now().Add(time.Hour)
	must(t, f.Drain("one", "maintenance", by))
	f.reopen()
	if status := pooltest.Await(t, f, "a", pool.Ready); status.Leaving != "maintenance" || !status.LeaveBy.Equal(by) {
		t.Errorf("got %+v", status)
	}
	wantFull(t, f.Launch(t.Context(), spec(t, "b")), "it is drained")

	must(t, f.Undrain("one"))
	f.run("b")
	if status := pooltest.Await(t, f, "a", pool.Ready); status.Leaving != "" {
		t.Errorf("got %+v", status)
	}
}

func TestRentedHostIsUsedOnlyByName(t *testing.T) {
	t.Parallel()
	f := open(t)
	m := f.machine("own")
	m.cfg.JoinToken = rigtest.Must(f.Invite(hosts.Invitation{Host: "vm", Pool: ebb.BuiltInPool, Rented: true}))(t).Token
	m.start()
	must(t, errors.Join(f.AwaitHost(t.Context(), "vm"), f.Forget("own")))
	wantFull(t, f.Launch(t.Context(), spec(t, "a")), "no hosts yet")
	must(t, f.LaunchOn(t.Context(), "vm", spec(t, "a")))
	rigtest.Must(f.ask(pooltest.Await(t, f, "a", pool.Ready).Address))(t)
	if ids := rigtest.Must(f.List(t.Context()))(t); len(ids) > 0 || !slices.Equal(f.host("vm").Replicas, []string{"a"}) {
		t.Errorf("the pool lists %v, and the host %+v", ids, f.host("vm"))
	}
}

func TestOnlyARunningReplicaCanBeDialled(t *testing.T) {
	t.Parallel()
	f := open(t)
	f.join("one")
	address := f.run("a").Address
	rigtest.Must(f.Stop(t.Context(), "a", 0))(t)
	_, err := f.ask(address)
	rigtest.Contains(t, fmt.Sprint(err), `replica "a" does not run here`)
}

func TestLoggingChangeReachesAHostThatWasAway(t *testing.T) {
	t.Parallel()
	f := open(t)
	m := f.join("one")
	f.run("a")
	must(t, errors.Join(m.stop(), f.SetLogging(t.Context(), "a", false)))
	f.reopen()
	m.start()
	rigtest.Eventually(t, func() error {
		_, err := os.Stat(filepath.Join(m.local.Dir, "a", "quiet"))
		return err
	})
}

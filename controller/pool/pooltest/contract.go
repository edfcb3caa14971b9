package pooltest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Subject is a pool under test, with containers that behave in known ways there.
type Subject struct {
	// Open returns an empty pool, and a function that returns what a restarted controller would have.
	Open func(*testing.T) (p pool.Pool, reopen func() pool.Pool)

	Serves  ebb.Container // logs a line with "loading" in it, and becomes ready
	Crashes ebb.Container // logs the same, and exits with status 3
	Missing ebb.Container // cannot be run
}

// Spec returns a request for a small replica.
func Spec(id string, c ebb.Container) pool.Spec {
	return pool.Spec{Logging: true, Replica: ebb.Replica{
		ID: id, Deployment: "projects/p/locations/l/endpoints/e/deployedModels/7", Pool: ebb.BuiltInPool,
		Machine: ebb.MachineSpec{MachineType: "e2-medium"}.Machine(),
		Version: ebb.ModelVersion{Runtime: ebb.Runtime{Container: c}},
	}}
}

// Await returns a replica's status once it is in a phase, and fails the test if it exits instead.
func Await(t *testing.T, p pool.Pool, id string, phase pool.Phase) (last pool.Status) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for last = range p.Watch(ctx, id) {
		if last.Phase == phase {
			return last
		}
	}
	t.Fatalf("replica %s is %+v, and never became %s", id, last, phase)
	return last
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantList(t *testing.T, p pool.Pool, want ...string) {
	t.Helper()
	if got, err := p.List(t.Context()); err != nil || !slices.Equal(got, want) {
		t.Errorf("List() = %v, %v; want %v", got, err, want)
	}
}

func stop(t *testing.T, p pool.Pool, id string) {
	t.Helper()
	if status, err := p.Stop(t.Context(), id, time.Second); err != nil || status.Phase != pool.Exited {
		t.Fatalf("Stop(%s) = %+v, %v", id, status, err)
	}
}

// Contract tests what the comments on pool.Pool promise.
func Contract(t *testing.T, s Subject) {
	for name, test := range map[string]func(*testing.T, pool.Pool, func() pool.Pool){
		"a replica's life, with every call repeated": s.life,
		"a crash is reported with its cause and log": s.crash,
		"what cannot run is refused for good":        s.unfit,
		"a place is kept until released or taken":    s.places,
		"a restarted controller finds the replica":   s.adoption,
		"the deadline ends a replica":                s.deadline,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p, reopen := s.Open(t)
			test(t, p, reopen)
		})
	}
}

func (s Subject) life(t *testing.T, p pool.Pool, _ func() pool.Pool) {
	ctx := t.Context()
	must(t, errors.Join(p.Launch(ctx, Spec("a", s.Serves)), p.Launch(ctx, Spec("a", s.Serves))))
	status := Await(t, p, "a", pool.Ready)
	if status.Address == "" || status.HostTime.IsZero() || status.ImageTime.Before(status.HostTime) || status.ReadyTime.Before(status.ImageTime) {
		t.Errorf("a ready replica has status %+v", status)
	}
	if sample, err := p.Sample(ctx, "a"); err != nil || sample.Cores != 1 {
		t.Errorf("Sample() = %+v, %v; want the machine's one core", sample, err)
	}
	wantList(t, p, "a")
	if p.Release(ctx, "a") == nil {
		t.Error("a running replica was released")
	}
	for range 2 {
		stop(t, p, "a")
		must(t, p.Release(ctx, "a"))
		wantList(t, p)
		Await(t, p, "a", pool.Exited)
	}
}

func (s Subject) crash(t *testing.T, p pool.Pool, _ func() pool.Pool) {
	must(t, p.Launch(t.Context(), Spec("a", s.Crashes)))
	status := Await(t, p, "a", pool.Exited)
	last, err := p.Logs(t.Context(), "a", 1)
	must(t, err)
	lines, err := p.Logs(t.Context(), "a", 10)
	if err != nil || !strings.Contains(status.Message, "status 3") || status.Hopeless || status.ExitTime.IsZero() ||
		!strings.Contains(strings.Join(lines.Lines(), "\n"), "loading") {
		t.Errorf("got status %+v and log %q, %v", status, lines.Lines(), err)
	}
	if len(last) != 1 || !slices.Contains(lines, last[0]) {
		t.Errorf("the last line is %v in one read, and the log %v in another", last, lines)
	}
}

func (s Subject) unfit(t *testing.T, p pool.Pool, _ func() pool.Pool) {
	if err := p.Launch(t.Context(), Spec("a", s.Missing)); !pool.IsUnfit(err) {
		t.Errorf("Launch() = %v, want it unfit", err)
	}
	wantList(t, p)
}

func (s Subject) places(t *testing.T, p pool.Pool, _ func() pool.Pool) {
	launch := func(id, replaces string) error {
		spec := Spec(id, s.Serves)
		spec.Settings.MaxReplicas, spec.Replaces = 1, replaces
		return p.Launch(t.Context(), spec)
	}
	must(t, launch("a", ""))
	stop(t, p, "a")
	if refusal, ok := errors.AsType[*pool.Refusal](launch("b", "")); !ok || refusal.Never {
		t.Errorf("a stopped replica's place was not kept: %v", refusal)
	}
	must(t, launch("c", "a"))
	wantList(t, p, "c")
	stop(t, p, "c")
	must(t, errors.Join(p.Release(t.Context(), "c"), launch("b", "")))
}

func (s Subject) adoption(t *testing.T, p pool.Pool, reopen func() pool.Pool) {
	must(t, p.Launch(t.Context(), Spec("a", s.Serves)))
	before := Await(t, p, "a", pool.Ready)
	p = reopen()
	if after := pool.Current(p.Watch(t.Context(), "a")); after.Phase != pool.Ready || after.Address != before.Address {
		t.Errorf("its first status is %+v, want it ready at %s", after, before.Address)
	}
	stop(t, p, "a")
}

func (s Subject) deadline(t *testing.T, p pool.Pool, _ func() pool.Pool) {
	spec := Spec("a", s.Serves)
	spec.Deadline = time.Now().Add(300 * time.Millisecond)
	must(t, p.Launch(t.Context(), spec))
	if status := Await(t, p, "a", pool.Exited); !strings.Contains(status.Message, "deadline") || status.ExitTime.Before(spec.Deadline) {
		t.Errorf("got %+v", status)
	}
}

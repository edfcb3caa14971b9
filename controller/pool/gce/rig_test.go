package gce_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"sync"
	"testing"
	"testing/synctest"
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

const (
	installation = "abcdefghijklmnopqrstuvwxyz"

	tick     = 15 * time.Second
	bootTime = 40 * time.Second // from a VM's start to its agent's joining
)

// fleet is a gce.Fleet in memory. A VM joins it with the token in its startup script.
type fleet struct {
	pooltest.Fake

	mu      sync.Mutex
	hosts   map[string]*host
	tokens  map[string]*host
	offline bool // the controller has no address for agents
	cutOff  bool // no VM can reach it
}

type host struct {
	joined  chan struct{}
	replica string
}

func (f *fleet) Download() (hosts.Download, error) {
	if f.offline {
		return hosts.Download{}, errors.New("it needs --advertise-url")
	}
	return hosts.Download{URL: "https://controller/ebb"}, nil
}

func (f *fleet) Invite(in hosts.Invitation) (ebb.JoinToken, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.hosts[in.Host] == nil {
		f.hosts[in.Host] = &host{joined: make(chan struct{})}
	}
	token := fmt.Sprintf("ebbjoin.%s.SECRET%d", in.Host, len(f.tokens))
	f.tokens[token] = f.hosts[in.Host]
	return ebb.JoinToken{Token: token}, nil
}

func (f *fleet) host(name string) *host {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.hosts[name]
}

func (f *fleet) AwaitHost(ctx context.Context, name string) error {
	select {
	case <-f.host(name).joined:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (f *fleet) LaunchOn(ctx context.Context, name string, spec pool.Spec) error {
	f.host(name).replica, spec.Settings.MaxReplicas = spec.ID, 0
	return f.Launch(ctx, spec)
}

func (f *fleet) Forget(name string) error {
	if h := f.host(name); h != nil {
		f.Kill(h.replica, "its host was removed")
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.hosts, name)
	return nil
}

var tokenPattern = regexp.MustCompile(`ebbjoin\.[\w.-]+`)

func (f *fleet) boot(instance compute.Instance, _ []string) (func() string, func()) {
	token := tokenPattern.FindString(gcetest.StartupScript(instance))
	join := time.AfterFunc(bootTime, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		if !f.cutOff {
			close(f.tokens[token].joined)
		}
	})
	console := "kernel: booting\r\nstartup-script: " + token + "\r\nstartup-script: ebb: cannot download the agent\r\n"
	return func() string { return console }, func() { join.Stop() }
}

// world is a pool on a fake clock, in a cloud that is in memory.
type world struct {
	*gce.Pool
	t       *testing.T
	cfg     gce.Config
	records *pooltest.Records
	cloud   *gcetest.Server
	fleet   *fleet
}

func simulate(t *testing.T, test func(*world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, records: new(pooltest.Records), fleet: &fleet{hosts: map[string]*host{}, tokens: map[string]*host{}}}
		w.cloud = gcetest.New(t, w.fleet.boot)
		w.cfg = gce.Config{
			Installation: installation, Records: w.records, Fleet: w.fleet, Transport: w.cloud, Log: slog.New(slog.NewTextHandler(t.Output(), nil)),
		}
		w.open()
		t.Cleanup(func() {
			w.Close()
			w.fleet.Close()
		})
		test(w)
	})
}

func (w *world) open() { w.Pool = rigtest.Must(gce.Open(w.cfg))(w.t) }

// pass lets time go by, and whatever is due by then happen.
func (w *world) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (w *world) outOfStock(zones ...string) {
	w.cloud.Set(func(c *gcetest.Conditions) { c.OutOfStock = zones })
}

func (w *world) intercept(fn func(gcetest.Call) gcetest.Fault) {
	w.cloud.Set(func(c *gcetest.Conditions) { c.Intercept = fn })
}

type option = func(*pool.Spec)

func settings(change func(*ebb.ComputeEnginePool)) option {
	return func(s *pool.Spec) { change(s.Settings.ComputeEngine) }
}

func machine(m ebb.MachineSpec) option { return func(s *pool.Spec) { s.Machine = m.Machine() } }

func deadline(after time.Duration) option {
	return func(s *pool.Spec) { s.Deadline = time.Now().Add(after) }
}

func spot(s *pool.Spec) { s.Spot = true }

var flexPool = settings(func(p *ebb.ComputeEnginePool) { p.Provisioning = ebb.ProvisionFlexStart })

func spec(id string, options ...option) pool.Spec {
	s := pooltest.Spec(id, pooltest.Container("serves"))
	s.Pool, s.Settings.ComputeEngine, s.Machine = "cloud", gcetest.Pool(), ebb.MachineSpec{MachineType: "g2-standard-4"}.Machine()
	for _, change := range options {
		change(&s)
	}
	return s
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) launch(id string, options ...option) {
	w.t.Helper()
	w.must(w.Launch(w.t.Context(), spec(id, options...)))
}

// await waits for up to a day.
func (w *world) await(id string, phase pool.Phase) (last pool.Status) {
	w.t.Helper()
	ctx, cancel := context.WithTimeout(w.t.Context(), 24*time.Hour)
	defer cancel()
	for last = range w.Watch(ctx, id) {
		if last.Phase == phase {
			return last
		}
	}
	w.t.Fatalf("replica %s is %+v, and never became %s", id, last, phase)
	return last
}

// run launches a replica, and returns its VM once it is ready.
func (w *world) run(id string, options ...option) compute.Instance {
	w.t.Helper()
	w.launch(id, options...)
	w.await(id, pool.Ready)
	for _, vm := range w.cloud.VMs() {
		if vm.Labels[gce.ReplicaLabel] == id {
			return vm
		}
	}
	w.t.Fatalf("replica %s is ready with no VM", id)
	return compute.Instance{}
}

func (w *world) status(id string) pool.Status {
	synctest.Wait()
	return pool.Current(w.Watch(w.t.Context(), id))
}

func (w *world) stop(id string) pool.Status {
	w.t.Helper()
	return rigtest.Must(w.Stop(w.t.Context(), id, time.Second))(w.t)
}

func (w *world) wantVMs(n int) {
	w.t.Helper()
	synctest.Wait()
	var names []string
	for _, vm := range w.cloud.VMs() {
		names = append(names, vm.Zone+"/"+vm.Name+" "+vm.Status)
	}
	if len(names) != n {
		w.t.Errorf("want %d VMs, have %q", n, names)
	}
}

// wantRefusal launches, and wants to be refused at once.
func (w *world) wantRefusal(never bool, says string, options ...option) {
	w.t.Helper()
	err := w.Launch(w.t.Context(), spec("refused", options...))
	if refusal, ok := errors.AsType[*pool.Refusal](err); !ok || refusal.Never != never {
		w.t.Fatalf("got %v, want a refusal with Never = %v", err, never)
	}
	rigtest.Contains(w.t, err.Error(), says)
}

// asked returns the zone of each create, in order.
func (w *world) asked() (zones []string) {
	for _, e := range w.cloud.Exchanges(gcetest.Insert) {
		zones = append(zones, e.Zone)
	}
	return zones
}

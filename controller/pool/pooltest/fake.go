// Package pooltest has the contract that every pool must meet, and a pool in memory for tests on a fake clock.
package pooltest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// What a Fake replica does depends on its command. Any other word starts and serves.
const (
	Crashes = "crashes" // exits when it should have become ready
	Hangs   = "hangs"   // never becomes ready
	Missing = "missing" // is refused as unfit
)

// Fake is a pool whose replicas are timers and in-memory HTTP servers. It works inside a synctest bubble.
// Set its fields before the first launch, or through Set.
type Fake struct {
	HostWait  time.Duration // from launch to having a host
	StartTime time.Duration // from having a host to being ready
	StopTime  time.Duration // from SIGTERM to exit, if the grace period allows
	CPU, GPU  float64       // what every replica reports
	// Handler answers requests to replicas. Nil answers each with an empty list of predictions.
	Handler func(pool.Spec) http.Handler
	// OnLaunch sees the pool's places, the new one included, each time that one is taken.
	OnLaunch func([]Place)
	// OutOfStock lists pools that take a launch, and refuse it after HostWait.
	OutOfStock []string
	// StopErr, if set, makes Stop fail.
	StopErr error

	mu       sync.Mutex
	replicas map[string]*fakeReplica
	launches int
}

// Place is one replica of a Fake.
type Place struct {
	Spec   pool.Spec
	Status pool.Status
}

type fakeReplica struct {
	spec   pool.Spec
	feed   pool.Feed
	timers []*time.Timer
	server *http.Server
	conns  chan net.Conn
	gone   chan struct{}
}

func (r *fakeReplica) Feed() *pool.Feed { return &r.feed }

var _ pool.Pool = (*Fake)(nil)

// Set changes the fields while the pool is in use.
func (f *Fake) Set(change func(*Fake)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change(f)
}

// Places returns every replica that holds a place, oldest first.
func (f *Fake) Places() []Place {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.places()
}

func (f *Fake) places() (places []Place) {
	for _, id := range slices.Sorted(maps.Keys(f.replicas)) {
		places = append(places, Place{f.replicas[id].spec, f.replicas[id].feed.Status()})
	}
	slices.SortStableFunc(places, func(a, b Place) int { return a.Spec.CreateTime.Compare(b.Spec.CreateTime) })
	return places
}

// Launches returns how many replicas have ever been launched.
func (f *Fake) Launches() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.launches
}

// Launch implements pool.Pool.
func (f *Fake) Launch(_ context.Context, spec pool.Spec) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.replicas[spec.ID] != nil {
		return nil
	}
	command := spec.Version.Container.Command[0]
	if command == Missing {
		return pool.Unfit("command %q was not found", command)
	}
	if err := pool.CheckSize(spec, f.replicas, func(r *fakeReplica) (string, string) { return r.spec.Pool, r.spec.Replaces }); err != nil {
		return err
	}

	r := &fakeReplica{spec: spec, conns: make(chan net.Conn), gone: make(chan struct{})}
	r.server = &http.Server{Handler: http.HandlerFunc(answer), ReadHeaderTimeout: time.Hour}
	if f.Handler != nil {
		r.server.Handler = f.Handler(spec)
	}
	go r.server.Serve(r) //nolint:errcheck // it ends when the replica does
	gotHost := func(s *pool.Status) { s.HostTime, s.ImageTime = time.Now(), time.Now() }
	r.feed.Update(func(s *pool.Status) { s.Phase, s.Address = pool.Starting, spec.ID+":80" })
	after := func(d time.Duration, fn func()) { r.timers = append(r.timers, time.AfterFunc(d, fn)) }
	switch {
	case slices.Contains(f.OutOfStock, spec.Pool):
		after(f.HostWait, func() {
			r.feed.Update(func(s *pool.Status) { s.Refused = true })
			f.Kill(spec.ID, "it is out of stock")
		})
	case f.HostWait == 0:
		r.feed.Update(gotHost)
	default:
		after(f.HostWait, func() { r.feed.Update(gotHost) })
	}
	after(f.HostWait+max(f.StartTime, time.Millisecond), func() {
		switch command {
		case Crashes:
			f.Kill(spec.ID, "it exited with status 3")
		case Hangs:
		default:
			r.feed.Update(func(s *pool.Status) { s.Phase, s.ReadyTime = pool.Ready, time.Now() })
		}
	})
	if !spec.Deadline.IsZero() {
		after(time.Until(spec.Deadline), func() { f.Kill(spec.ID, "it reached its deadline") })
	}

	if f.replicas == nil {
		f.replicas = map[string]*fakeReplica{}
	}
	delete(f.replicas, spec.Replaces)
	f.replicas[spec.ID] = r
	f.launches++
	if f.OnLaunch != nil {
		f.OnLaunch(f.places())
	}
	return nil
}

func answer(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body) // a pipe has no buffer, so the caller cannot listen until this is read
	_, _ = io.WriteString(w, `{"predictions": []}`)
}

// Kill ends a replica now, and breaks its connections.
func (f *Fake) Kill(id, why string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	r := f.replicas[id]
	if r == nil || r.feed.Status().Phase == pool.Exited {
		return
	}
	for _, timer := range r.timers {
		timer.Stop()
	}
	r.feed.Update(func(s *pool.Status) { s.Phase, s.Message, s.ExitTime = pool.Exited, why, time.Now() })
	close(r.gone)
	_ = r.server.Close()
}

// SetPhase makes a replica ready or unhealthy.
func (f *Fake) SetPhase(id string, phase pool.Phase, why string) {
	f.find(id).feed.Update(func(s *pool.Status) { s.Phase, s.Message = phase, why })
}

// SetLeaving says that a replica's host is going away.
func (f *Fake) SetLeaving(id string, by time.Time) {
	if r := f.find(id); r != nil {
		r.feed.Update(func(s *pool.Status) { s.Leaving, s.LeaveBy = "its host is being drained", by })
	}
}

// Close ends every replica.
func (f *Fake) Close() {
	for _, p := range f.Places() {
		f.Kill(p.Spec.ID, "the pool was closed")
	}
}

func (f *Fake) find(id string) *fakeReplica {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.replicas[id]
}

// Watch implements pool.Pool.
func (f *Fake) Watch(ctx context.Context, id string) iter.Seq[pool.Status] {
	return pool.Watch(ctx, f.find(id))
}

// Stop implements pool.Pool.
func (f *Fake) Stop(ctx context.Context, id string, grace time.Duration) (pool.Status, error) {
	f.mu.Lock()
	r, wait, err := f.replicas[id], min(f.StopTime, grace), f.StopErr
	f.mu.Unlock()
	if r == nil || err != nil {
		return pool.Status{Phase: pool.Exited}, err
	}
	select {
	case <-time.After(wait):
		f.Kill(id, "it was ended by SIGTERM")
	case <-r.gone:
	case <-ctx.Done():
		return pool.Status{}, ctx.Err()
	}
	return r.feed.Status(), nil
}

// Release implements pool.Pool.
func (f *Fake) Release(_ context.Context, id string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if r := f.replicas[id]; r != nil && r.feed.Status().Phase != pool.Exited {
		return fmt.Errorf("replica %s is still running", id)
	}
	delete(f.replicas, id)
	return nil
}

// List implements pool.Pool.
func (f *Fake) List(context.Context) ([]string, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Sorted(maps.Keys(f.replicas)), nil
}

// Sample implements pool.Pool.
func (f *Fake) Sample(_ context.Context, id string) (pool.Sample, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	r := f.replicas[id]
	if r == nil {
		return pool.Sample{}, errors.New("the replica is gone")
	}
	return pool.Sample{CPU: f.CPU, Cores: r.spec.Machine.VCPUs, GPUDuty: f.GPU}, nil
}

// Logs implements pool.Pool.
func (f *Fake) Logs(_ context.Context, id string, _ int) (ebb.LogTail, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if r := f.replicas[id]; r != nil && r.spec.Logging {
		return ebb.LogTail{{Text: "loading " + r.spec.Version.Container.Command[0]}}, nil
	}
	return nil, nil
}

// SetLogging implements pool.Pool.
func (f *Fake) SetLogging(_ context.Context, id string, on bool) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if r := f.replicas[id]; r != nil {
		r.spec.Logging = on
	}
	return nil
}

// Dial connects to a replica by the address in its status.
func (f *Fake) Dial(ctx context.Context, _, address string) (net.Conn, error) {
	id, _, _ := net.SplitHostPort(address)
	if r := f.find(id); r != nil {
		ours, theirs := net.Pipe()
		select {
		case r.conns <- theirs:
			return ours, nil
		case <-r.gone:
		case <-ctx.Done():
		}
	}
	return nil, &net.OpError{Op: "dial", Err: errors.New("connection refused")}
}

// Accept, Close and Addr make a replica its own server's listener.
func (r *fakeReplica) Accept() (net.Conn, error) {
	select {
	case conn := <-r.conns:
		return conn, nil
	case <-r.gone:
		return nil, net.ErrClosed
	}
}

func (r *fakeReplica) Close() error   { return nil }
func (r *fakeReplica) Addr() net.Addr { return &net.UnixAddr{Name: r.spec.ID} }

// Container returns a container that makes a Fake replica behave as the word says.
func Container(behaviour string) ebb.Container { return ebb.Container{Command: []string{behaviour}} }

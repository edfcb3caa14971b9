// Package gce is the pool that rents a Compute Engine VM for each replica, and runs it there behind `ebb agent`.
//
// Each replica has one goroutine, which rents its VM, waits for the agent, follows the replica and deletes the VM.
// It records each step before taking it, so the next controller can go on from wherever this one was killed.
package gce

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"maps"
	"net/http"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/hosts"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Fleet is the part of *hosts.Fleet that puts replicas on machines once they exist. It also dials them.
type Fleet interface {
	Download() (hosts.Download, error)
	Invite(hosts.Invitation) (ebb.JoinToken, error)
	AwaitHost(ctx context.Context, name string) error
	LaunchOn(ctx context.Context, name string, spec pool.Spec) error
	Forget(name string) error

	Watch(ctx context.Context, id string) iter.Seq[pool.Status]
	Stop(ctx context.Context, id string, grace time.Duration) (pool.Status, error)
	Release(ctx context.Context, id string) error
	Sample(ctx context.Context, id string) (pool.Sample, error)
	Logs(ctx context.Context, id string, lines int) (ebb.LogTail, error)
	SetLogging(ctx context.Context, id string, on bool) error
}

// Config sets up a Pool.
type Config struct {
	// Installation is the ID, of at least 12 characters, that marks the VMs as ours.
	Installation string
	Records      pool.Records // take a document for each replica, and the zones in use
	// Search has these pools' zones swept too, because after a restore the records may lack some that are in use.
	Search []ebb.ComputeEnginePool

	Fleet Fleet
	// Secrets gives a model's when its VM has joined, which may be hours and a restart after the launch.
	Secrets func(context.Context, ebb.ModelVersion) (ebb.SecretValues, error)
	Log     *slog.Logger
	// Tick is how often each VM is looked at. Back-offs and sweeps are multiples of it. Zero is 15 s.
	Tick time.Duration
	// Transport, if set, carries every call to the Compute API, and no credentials are looked for.
	Transport http.RoundTripper
}

const defaultTick = 15 * time.Second

// Pool implements pool.Pool for every pool of the compute_engine kind.
type Pool struct {
	cfg      Config
	cloud    cloud
	owner    *owner
	backoffs backoffs

	ctx    context.Context // ends at Close
	cancel context.CancelFunc
	tasks  sync.WaitGroup

	mu       sync.Mutex // guards replicas, and so the places that they hold
	replicas map[string]*replica
}

var _ pool.Pool = (*Pool)(nil)

// Open takes over the replicas that an earlier Pool left in cfg.Records. It waits for no call to Google, and if no VM was
// asked for lately, makes none. Close it before the Fleet.
func Open(cfg Config) (*Pool, error) {
	if cfg.Tick <= 0 {
		cfg.Tick = defaultTick
	}
	owner, err := loadOwner(cfg)
	if err != nil {
		return nil, err
	}
	records, err := loadRecords(cfg.Records)
	if err != nil {
		return nil, err
	}
	p := &Pool{
		cfg: cfg, owner: owner, replicas: map[string]*replica{},
		cloud:    cloud{transport: cfg.Transport, pause: min(cfg.Tick, time.Second)},
		backoffs: backoffs{shortest: 2 * cfg.Tick, longest: 20 * cfg.Tick},
	}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	for _, rec := range records {
		p.replicas[rec.Spec.ID] = p.newReplica(rec)
	}
	for _, r := range p.replicas {
		p.tasks.Go(r.run)
	}
	p.tasks.Go(p.keepSweeping)
	return p, nil
}

// Close stops tending the VMs, and leaves them running.
func (p *Pool) Close() {
	p.cancel()
	p.tasks.Wait()
}

// Launch implements pool.Pool. What only Google or the VM can tell comes later, as an exit with Refused set,
// and Hopeless too if waiting will not help. That answer is remembered for a while, and given here to later launches.
func (p *Pool) Launch(ctx context.Context, spec pool.Spec) error {
	if p.find(spec.ID) != nil {
		return nil
	}
	if err := p.vet(ctx, spec); err != nil {
		return err
	}
	r, err := p.reserve(spec)
	if r == nil {
		return err
	}
	if err := r.update(func(*record) {}); err != nil {
		p.drop(r)
		return err
	}
	p.tasks.Go(r.run)
	if err := p.Release(ctx, spec.Replaces); err != nil {
		p.cfg.Log.Warn("cannot release a replaced replica", "replica", spec.Replaces, "error", err)
	}
	return nil
}

// vet refuses what would rent a VM in vain.
func (p *Pool) vet(ctx context.Context, spec pool.Spec) error {
	o := order{spec}
	if err := o.check(); err != nil {
		return err
	}
	if platform := runtime.GOOS + "/" + runtime.GOARCH; platform != o.platform() && !p.cloud.replaced() {
		return pool.Unfit("its VMs run the controller's own program, which is built for %s, and %s is %s", platform, o.Machine.Type, o.platform())
	}
	if _, err := p.cfg.Fleet.Download(); err != nil {
		return pool.Unfit("%v", err)
	}
	if _, err := p.cloud.connect(ctx); err != nil {
		return pool.Unfit("%v", err)
	}
	return p.backoffs.refusal(o)
}

// reserve takes a place for the replica. It returns nil if the replica has one already.
func (p *Pool) reserve(spec pool.Spec) (*replica, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.replicas[spec.ID] != nil {
		return nil, nil
	}
	if err := pool.CheckSize(spec, p.replicas, func(r *replica) (string, string) { return r.order.Pool, r.order.Replaces }); err != nil {
		return nil, err
	}
	p.replicas[spec.ID] = p.newReplica(record{Spec: spec})
	return p.replicas[spec.ID], nil
}

func (p *Pool) find(id string) *replica {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.replicas[id]
}

func (p *Pool) drop(r *replica) {
	r.end(nil)
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.replicas, r.order.ID)
}

// Watch implements pool.Pool.
func (p *Pool) Watch(ctx context.Context, id string) iter.Seq[pool.Status] {
	return pool.Watch(ctx, p.find(id))
}

// Stop implements pool.Pool. It succeeds only once the VM is gone, and that is the ExitTime that it returns.
// It fails when a delete does; deletes go on whether or not it is called again.
func (p *Pool) Stop(ctx context.Context, id string, grace time.Duration) (pool.Status, error) {
	r := p.find(id)
	if r == nil {
		return pool.Status{Phase: pool.Exited}, nil
	}
	r.end(stopped{grace})
	var err error
	select {
	case <-r.gone:
		status := r.feed.Status()
		status.ExitTime = r.snapshot().GoneTime
		return status, nil
	case err = <-r.stuck:
	case <-ctx.Done():
		err = ctx.Err()
	case <-p.ctx.Done():
		err = errors.New("the controller is shutting down")
	}
	return r.feed.Status(), err
}

// Release implements pool.Pool.
func (p *Pool) Release(_ context.Context, id string) error {
	r := p.find(id)
	if r == nil {
		return nil
	}
	if r.snapshot().GoneTime.IsZero() {
		return fmt.Errorf("release replica %s: its VM is not gone yet", id)
	}
	if err := r.erase(); err != nil {
		return err
	}
	p.drop(r)
	return nil
}

// List implements pool.Pool.
func (p *Pool) List(context.Context) ([]string, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Sorted(maps.Keys(p.replicas)), nil
}

// Sample implements pool.Pool.
func (p *Pool) Sample(ctx context.Context, id string) (pool.Sample, error) {
	return p.cfg.Fleet.Sample(ctx, id)
}

// Logs implements pool.Pool. The last lines of a replica that has exited outlive its VM.
func (p *Pool) Logs(ctx context.Context, id string, lines int) (ebb.LogTail, error) {
	r := p.find(id)
	if r == nil {
		return nil, nil
	}
	if rec := r.snapshot(); rec.Exit != nil {
		return slices.Clone(tail(rec.Log, lines)), nil
	}
	return p.cfg.Fleet.Logs(ctx, id, lines)
}

// SetLogging implements pool.Pool.
func (p *Pool) SetLogging(ctx context.Context, id string, on bool) error {
	r := p.find(id)
	if r == nil {
		return nil
	}
	if err := r.update(func(rec *record) { rec.Spec.Logging = on }); err != nil {
		return err
	}
	return p.cfg.Fleet.SetLogging(ctx, id, on)
}

func tail(lines ebb.LogTail, n int) ebb.LogTail { return lines[len(lines)-min(max(n, 0), len(lines)):] }

// Package kube runs each replica as a Pod.
//
// It keeps no file. A replica's record says which cluster it is in, and its Pod's labels and annotations say the
// rest, so any controller of the installation can take over.
package kube

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Config sets up a Pool.
type Config struct {
	// Installation is the same for all controllers on one database. No Pod without it is ever touched.
	Installation string
	// Pools and Replicas are the store's records, of any kind. They say where to look for Pods.
	Pools    []ebb.Pool
	Replicas []ebb.Replica
	// Records says whether a Pod without a record may be removed.
	Records pool.Records
	Log     *slog.Logger
}

// Pool is every Kubernetes pool of a controller.
type Pool struct {
	cfg    Config
	ctx    context.Context // ends at Close
	cancel context.CancelFunc

	spawning sync.Mutex // keeps a task from starting while Close waits
	tasks    sync.WaitGroup

	mu       sync.Mutex // guards the rest
	clusters map[ebb.Cluster]*cluster
	replicas map[string]*replica
	sizes    map[string]int // by pool
	// abandoned holds the launches that failed without an answer. Their Pods are deleted if they turn up after all.
	abandoned map[string]bool
	// opened is set when Open returns. Its caller deals with the strays that List has by then, and the Pool with later ones.
	opened bool
}

var _ pool.Pool = (*Pool)(nil)

// Open finds the replicas that run. It waits only briefly for a cluster that does not answer.
func Open(cfg Config) *Pool {
	p := &Pool{cfg: cfg, clusters: map[ebb.Cluster]*cluster{}, replicas: map[string]*replica{}, sizes: map[string]int{}, abandoned: map[string]bool{}}
	p.ctx, p.cancel = context.WithCancel(logr.NewContext(context.Background(), logr.Discard())) // client-go takes being stopped for an error
	p.adopt()
	return p
}

// Close leaves the Pods running.
func (p *Pool) Close() {
	p.spawning.Lock()
	p.cancel()
	p.spawning.Unlock()
	p.tasks.Wait()
}

func (p *Pool) spawn(task func()) {
	p.spawning.Lock()
	defer p.spawning.Unlock()
	if p.ctx.Err() == nil {
		p.tasks.Go(task)
	}
}

const namePrefix = "ebb-"

func (p *Pool) podName(id string) string { return namePrefix + p.cfg.Installation + "-" + id }

func (p *Pool) find(id string) *replica {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.replicas[id]
}

// add gives a replica a place. The caller holds p.mu.
func (p *Pool) add(id, poolID string, place ebb.Cluster) *replica {
	r := &replica{id: id, poolID: poolID, name: p.podName(id), cluster: p.enter(place)}
	r.ctx, r.cancel = context.WithCancel(p.ctx)
	r.feed.Update(func(s *pool.Status) { s.Phase = pool.Starting })
	p.replicas[id] = r
	p.sizes[poolID]++
	return r
}

// drop undoes add, once. The caller holds p.mu.
func (p *Pool) drop(r *replica) {
	if p.replicas[r.id] == r {
		delete(p.replicas, r.id)
		p.sizes[r.poolID]--
		p.leave(r.cluster)
		r.cancel()
	}
}

// Launch implements pool.Pool.
func (p *Pool) Launch(ctx context.Context, spec pool.Spec) error {
	if p.find(spec.ID) != nil {
		return nil
	}
	pod, err := newPod(p.podName(spec.ID), p.cfg.Installation, spec)
	if err != nil {
		return pool.Unfit("%v", err)
	}
	secret, err := addSecrets(pod, spec)
	if err != nil {
		return pool.Unfit("%v", err)
	}
	r, err := p.reserve(spec)
	if r == nil {
		return err
	}
	unsure := false
	if err = r.cluster.sync(ctx); err == nil {
		if unsure, err = r.cluster.client.createWith(ctx, pod, secret); err != nil {
			err = refusal(err)
		}
	}
	if err != nil {
		p.abandon(r, unsure)
		return err
	}
	r.expect(termsOf(pod))
	if err := p.Release(ctx, spec.Replaces); err != nil {
		p.cfg.Log.Warn("cannot release a replaced replica", "replica", spec.Replaces, "error", err)
	}
	return nil
}

// reserve takes a place for the replica. It returns nil if the replica has one already.
func (p *Pool) reserve(spec pool.Spec) (*replica, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.replicas[spec.ID] != nil {
		return nil, nil
	}
	size := p.sizes[spec.Pool]
	if old := p.replicas[spec.Replaces]; old != nil && old.poolID == spec.Pool {
		size--
	}
	if limit := spec.Settings.MaxReplicas; limit > 0 && size >= limit {
		return nil, pool.Full("it is full at max_replicas = %d", limit)
	}
	r := p.add(spec.ID, spec.Pool, spec.Settings.Kubernetes.Cluster)
	r.launched = true
	r.quiet.Store(!spec.Logging)
	return r, nil
}

// abandon gives up a replica whose launch failed. If its Pod may exist, its cluster is followed from now on.
func (p *Pool) abandon(r *replica, unsure bool) {
	p.mu.Lock()
	if unsure {
		p.abandoned[r.id] = true
		p.enter(r.cluster.place)
	}
	p.drop(r)
	p.mu.Unlock()
	if pod, _ := r.seen(); unsure && pod != nil {
		r.cluster.podChanged(pod, false)
	}
}

// Watch implements pool.Pool.
func (p *Pool) Watch(ctx context.Context, id string) iter.Seq[pool.Status] {
	return pool.Watch(ctx, p.find(id))
}

// Stop implements pool.Pool.
func (p *Pool) Stop(ctx context.Context, id string, grace time.Duration) (pool.Status, error) {
	r := p.find(id)
	if r == nil {
		return pool.Status{Phase: pool.Exited}, nil
	}
	err := r.stop(ctx, grace)
	return r.feed.Status(), err
}

// Release implements pool.Pool.
func (p *Pool) Release(ctx context.Context, id string) error {
	r := p.find(id)
	if r == nil {
		return nil
	}
	if r.feed.Status().Phase != pool.Exited {
		return errors.New("a replica that runs cannot be released")
	}
	if err := r.stop(ctx, 0); err != nil { // one that ended by itself still has its Pod
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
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
	r := p.find(id)
	if r == nil {
		return pool.Sample{}, errNoAddress
	}
	return r.sample(ctx)
}

// Logs implements pool.Pool. Until the server has started, they are the download's.
func (p *Pool) Logs(ctx context.Context, id string, lines int) (ebb.LogTail, error) {
	r := p.find(id)
	if r == nil || r.quiet.Load() || lines <= 0 {
		return nil, nil
	}
	pod, _ := r.seen()
	if pod == nil || pod.Spec.NodeName == "" || r.ctx.Err() != nil {
		return nil, nil //nolint:nilerr // a replica that has been released has no log
	}
	container := serverContainer
	if stateOf(pod, serverContainer).State.Waiting != nil && stateOf(pod, fetchContainer).Name != "" {
		container = fetchContainer
	}
	log, err := r.cluster.client.logs(ctx, r.name, container, lines)
	if err != nil {
		return nil, ebb.Errorf(ebb.Unavailable, "the log of replica %s cannot be read: %s", id, explain(err))
	}
	return log, nil
}

// SetLogging implements pool.Pool. Kubernetes keeps every container's output, so turning it off only hides it.
func (p *Pool) SetLogging(_ context.Context, id string, on bool) error {
	if r := p.find(id); r != nil {
		r.quiet.Store(!on)
	}
	return nil
}

// Package reconcile makes replicas match what the store says is wanted.
//
// Each deployment has one actor: a goroutine that owns its state, and reacts to commands, replica events, wakes and
// ticks. Whatever is slow runs in a goroutine of its own and posts its result back, so no deployment stalls another.
package reconcile

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/recording"
	"github.com/ebb-serving/terraform-provider-ebb/controller/relay"
	"github.com/ebb-serving/terraform-provider-ebb/controller/scaling"
	"github.com/ebb-serving/terraform-provider-ebb/controller/signals"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/controller/wakeup"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// retryPeriod is how soon a step that failed, on a full disk say, is tried again.
const retryPeriod = time.Second

// Config sets up a Reconciler.
type Config struct {
	Store   *store.Store
	Pool    pool.Pool
	Gateway *relay.Hub
	Collect func(context.Context, signals.Query) []scaling.Reading
	Metrics prometheus.Registerer
	Log     *slog.Logger

	Tick, Window time.Duration
	Now          func() time.Time // the wall clock, which may jump
}

// Reconciler runs the actors.
type Reconciler struct {
	cfg      Config
	metrics  *metrics
	recorder *recording.Recorder

	ctx    context.Context // ends at Close
	cancel context.CancelFunc
	wg     sync.WaitGroup

	routing sync.Mutex // makes reading an endpoint and publishing it one step, so that an older read never wins

	mu      sync.Mutex // guards the maps
	actors  map[ebb.Name]*actor
	blocked map[*actor]bool  // those that wait for quota or a place
	short   map[*actor]bool  // those of them that may be waiting for quota
	offers  map[*actor]offer // those that could be evicted
}

// Start adopts what runs and returns once the gateway can route to it.
func Start(ctx context.Context, cfg Config) (*Reconciler, error) {
	r := &Reconciler{
		cfg: cfg, metrics: newMetrics(cfg.Metrics),
		actors: map[ebb.Name]*actor{}, blocked: map[*actor]bool{}, short: map[*actor]bool{}, offers: map[*actor]offer{},
	}
	r.ctx, r.cancel = context.WithCancel(context.WithoutCancel(ctx))
	if err := r.adopt(ctx); err != nil {
		r.Close()
		return nil, fmt.Errorf("adopt replicas: %w", err)
	}
	r.startRecording()
	return r, nil
}

func (r *Reconciler) adopt(ctx context.Context) error {
	if err := r.reapOrphans(ctx); err != nil {
		return err
	}
	var endpoints, deployments []ebb.Name
	err := r.cfg.Store.Read(ctx, func(tx *store.Tx) (err error) {
		if endpoints, err = store.Endpoints.Names(tx); err == nil {
			deployments, err = store.Deployments.Names(tx)
		}
		return err
	})
	if err != nil {
		return err
	}
	var actors []*actor
	routed := map[ebb.Name]bool{} // by an actor, as it starts
	for _, name := range deployments {
		actors, routed[name.Parent()] = append(actors, r.actor(name)), true
	}
	for _, a := range actors {
		select {
		case <-a.started:
		case <-ctx.Done():
			return ctx.Err()
		}
		if a.unrouted { // Complete would have every gateway drop the route that it has
			return ebb.Errorf(ebb.Unavailable, "deployment %s could not be read", a.name)
		}
	}
	for _, name := range slices.DeleteFunc(endpoints, func(name ebb.Name) bool { return routed[name] }) {
		if err := r.SyncEndpoint(ctx, name); err != nil {
			return err
		}
	}
	r.cfg.Gateway.Complete()
	return nil
}

// Close stops reconciling. Replicas keep running.
func (r *Reconciler) Close() {
	r.mu.Lock()
	r.cancel()
	r.mu.Unlock()
	r.wg.Wait()
}

// DeploymentChanged tells the reconciler that a deployment's record was written.
func (r *Reconciler) DeploymentChanged(name ebb.Name) { r.actor(name) }

// CapacityChanged makes blocked deployments try again now, and not after their back-off.
func (r *Reconciler) CapacityChanged() {
	r.each(r.blocked, func(a *actor) { wakeup.Nudge(a.placeFreed) })
}

// quotaFreed follows every refused launch, so it must not wake the hundreds that may be waiting for the same pool.
func (r *Reconciler) quotaFreed() {
	r.each(r.short, func(a *actor) { wakeup.Nudge(a.quotaFreed) })
}

func (r *Reconciler) each(actors map[*actor]bool, fn func(*actor)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for a := range actors {
		fn(a)
	}
}

func (r *Reconciler) setBlocked(a *actor, blocked, byQuota bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.blocked, a)
	delete(r.short, a)
	if blocked {
		r.blocked[a] = true
	}
	if byQuota {
		r.short[a] = true
	}
}

// actor has a deployment's actor read its record, and starts one if there is none.
func (r *Reconciler) actor(name ebb.Name) *actor {
	r.mu.Lock()
	defer r.mu.Unlock()
	if a := r.actors[name]; a != nil {
		wakeup.Nudge(a.changed)
		return a
	}
	return r.startActor(name)
}

// startActor needs r.mu held.
func (r *Reconciler) startActor(name ebb.Name) *actor {
	a := newActor(r, name)
	if r.ctx.Err() != nil {
		return a
	}
	r.actors[name] = a
	r.wg.Go(func() {
		a.run()
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.actors, name)
		delete(r.blocked, a)
		delete(r.short, a)
		delete(r.offers, a)
		if len(a.changed) > 0 { // a new deployment may have taken the name while this one ended
			r.startActor(name)
		}
	})
	return a
}

// retry repeats fn until it works, and reports whether it did before ctx ended.
func retry(ctx context.Context, log *slog.Logger, step string, fn func() error) bool {
	for wait := retryPeriod; ; wait = min(2*wait, maxBackoff) {
		err := fn()
		if err == nil || ctx.Err() != nil {
			return err == nil
		}
		log.Error("will try again", "step", step, "error", err)
		if !wakeup.Sleep(ctx, wait) {
			return false
		}
	}
}

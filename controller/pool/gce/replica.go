package gce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/wakeup"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const (
	keptLines = 200
	// agentAllowance bounds what is asked of an agent whose VM is about to be deleted anyway.
	agentAllowance = 5 * time.Second
)

// replica is one replica and its VM.
type replica struct {
	*Pool
	order order
	log   *slog.Logger
	feed  pool.Feed

	life  context.Context // ends, with the reason, when the replica should
	end   context.CancelCauseFunc
	gone  chan struct{} // closed when it has exited and its VM is gone
	stuck chan error    // offers each failure of a delete to a Stop that is waiting

	mu     sync.Mutex // guards what follows, and its document
	record record
	erased bool
}

func (r *replica) Feed() *pool.Feed { return &r.feed }

// exit is a reason for a replica's end that says more than a message. Only its flags, message and time count.
type exit pool.Status

func (e exit) Error() string { return e.Message }

// stopped is the reason for the end of a replica that Stop was called for.
type stopped struct{ grace time.Duration }

func (stopped) Error() string { return "it was stopped" }

var errDeadline = errors.New("it reached its deadline")

// newReplica gives the replica its last known status, so that a restarted controller routes to it at once.
func (p *Pool) newReplica(rec record) *replica {
	r := &replica{
		Pool: p, order: order{rec.Spec}, record: rec, log: p.cfg.Log.With("replica", rec.Spec.ID),
		gone: make(chan struct{}), stuck: make(chan error),
	}
	r.life, r.end = context.WithCancelCause(p.ctx)
	r.feed.Update(func(s *pool.Status) {
		*s = *cmp.Or(rec.Exit, &pool.Status{Phase: pool.Starting, Message: "waiting for a VM", HostTime: rec.HostTime})
	})
	if rec.Exit == nil && rec.Launched {
		r.show(pool.Current(p.cfg.Fleet.Watch(p.ctx, rec.Spec.ID)))
	}
	return r
}

// run takes the replica from wherever its record stands to the deletion of its VM. A VM is never kept idle:
// it goes as soon as its replica has exited, whether or not anyone calls Stop.
func (r *replica) run() {
	if r.snapshot().Exit == nil {
		r.bury(r.live())
	}
	r.discard(r.ctx)
	if r.ctx.Err() != nil {
		return
	}
	if rec := r.snapshot(); rec.GoneTime.IsZero() {
		gone := time.Now()
		if !rec.EndTime.IsZero() && rec.EndTime.Before(gone) {
			gone = rec.EndTime // Google did it, while the controller was down or refused
		}
		r.note(func(rec *record) { rec.GoneTime = gone })
	}
	close(r.gone)
}

// live returns why the replica has ended, or must.
func (r *replica) live() error {
	ctx := r.life
	if deadline := r.order.Deadline; !deadline.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadlineCause(ctx, deadline, errDeadline)
		defer cancel()
	}
	if r.snapshot().HostTime.IsZero() {
		if err := r.rent(ctx); err != nil {
			return err
		}
	}

	var guard sync.WaitGroup
	defer guard.Wait()
	defer r.end(nil)
	guard.Go(func() { r.guard(ctx) })
	if !r.snapshot().Launched {
		if err := r.join(ctx); err != nil {
			return err
		}
	}
	for status := range r.cfg.Fleet.Watch(ctx, r.order.ID) {
		if status.Phase == pool.Exited {
			// A server that dies with its VM is not to blame.
			return cmp.Or(r.look(ctx), error(exit(status)))
		}
		r.show(status)
	}
	return context.Cause(ctx)
}

// join waits for the VM's agent, and hands it the replica.
func (r *replica) join(life context.Context) error {
	rec := r.snapshot()
	r.show(pool.Status{Phase: pool.Starting, Message: fmt.Sprintf("VM %s in %s is booting", rec.VM.Name, rec.VM.Zone)})
	// After a restart the wait starts over, because the agent had nobody to join.
	ctx, cancel := context.WithTimeout(life, r.order.joinTimeout())
	defer cancel()
	if err := r.cfg.Fleet.AwaitHost(ctx, rec.VM.Name); err != nil {
		if ctx.Err() != nil {
			err = fmt.Errorf("the agent on its VM in %s did not join within %s. The VM must be able to reach the controller's --advertise-url",
				rec.VM.Zone, ebb.Duration(r.order.joinTimeout()))
		}
		return cmp.Or(context.Cause(life), err)
	}

	for {
		err := r.handOver(life, rec.VM.Name)
		switch {
		case err == nil:
			r.note(func(rec *record) { rec.Launched = true })
			// It may have changed during the launch, when the Fleet had no replica to tell.
			if err := r.cfg.Fleet.SetLogging(life, r.order.ID, r.snapshot().Spec.Logging); err != nil {
				r.log.Warn("cannot set a replica's logging", "error", err)
			}
			return nil
		case pool.IsUnfit(err):
			r.backoffs.refuse(r.order.onAnyVM(), pool.Refusal{Reason: err.Error(), Never: true})
			return exit{Refused: true, Hopeless: true, Message: err.Error()}
		}
		r.say("its VM's agent has joined, but has not taken it: " + err.Error())
		if !wakeup.Sleep(ctx, r.cloud.pause) {
			return cmp.Or(context.Cause(life), fmt.Errorf("its VM's agent joined, but did not take it: %w", err))
		}
	}
}

func (r *replica) handOver(ctx context.Context, host string) (err error) {
	spec := r.snapshot().Spec
	if spec.Version.Container.Secrets != nil {
		if spec.Secrets, err = r.cfg.Secrets(ctx, spec.Version); err != nil {
			return err
		}
	}
	return r.cfg.Fleet.LaunchOn(ctx, host, spec)
}

// bury stops what is left of the replica, saves its last words and reports its exit.
func (r *replica) bury(cause error) {
	if r.ctx.Err() != nil {
		return // it is the controller that ends
	}
	final, ok := errors.AsType[exit](cause)
	if !ok {
		final.Message = cause.Error()
	}
	if stop, ok := errors.AsType[stopped](cause); ok {
		ctx, cancel := context.WithTimeout(r.ctx, stop.grace+agentAllowance)
		status, err := r.cfg.Fleet.Stop(ctx, r.order.ID, stop.grace)
		cancel()
		if err == nil && status.Message != "" {
			final.Message = status.Message
		}
	}
	log := r.lastWords(cause)
	if r.ctx.Err() != nil {
		return
	}

	status := r.feed.Status()
	status.Phase, status.Message, status.Hopeless, status.Refused = pool.Exited, final.Message, final.Hopeless, final.Refused
	status.ExitTime = cmp.Or(final.ExitTime, time.Now())
	r.note(func(rec *record) { rec.Exit, rec.Log = &status, log })
	r.feed.Update(func(s *pool.Status) { *s = status })
}

// lastWords returns the replica's log, or the startup script's if things never got that far. Either may be lost.
func (r *replica) lastWords(cause error) ebb.LogTail {
	rec := r.snapshot()
	if _, lost := errors.AsType[vmLost](cause); lost || rec.HostTime.IsZero() {
		return nil
	}
	ctx, cancel := context.WithTimeout(r.ctx, agentAllowance)
	defer cancel()
	if rec.Launched {
		lines, _ := r.cfg.Fleet.Logs(ctx, r.order.ID, keptLines)
		return lines
	}
	console, _ := r.cloud.console(ctx, rec.VM)
	var lines ebb.LogTail
	for i, text := range scriptOutput(console) {
		lines = append(lines, ebb.LogLine{Stamp: uint64(i), Text: text})
	}
	return tail(lines, keptLines)
}

// say sets why the replica is not ready.
func (r *replica) say(message string) {
	r.feed.Update(func(s *pool.Status) { s.Message = message })
}

// show passes on the agent's status, with what only this pool knows.
func (r *replica) show(status pool.Status) {
	rec := r.snapshot()
	status.HostTime = rec.HostTime
	r.feed.Update(func(s *pool.Status) {
		*s = status
		r.markLeaving(s, rec.EndTime)
	})
}

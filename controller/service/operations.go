package service

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

func (s *Service) newOperation(verb ebb.Verb, target ebb.Name) ebb.Operation {
	name := ebb.KindOperation.Name(ebb.Location(target.Project(), target.Location()), randomNumber(19))
	return ebb.Operation{Name: name, Verb: verb, Target: target, Times: s.created()}
}

// operate stores an operation together with what fn writes, and sets the reconciler to work on it.
func (s *Service) operate(ctx context.Context, a act, opt Options, fn func(*store.Tx) (ebb.Operation, error)) (ebb.Operation, error) {
	op, err := command(ctx, s, a, opt, func(tx *store.Tx) (ebb.Operation, error) {
		op, err := fn(tx)
		if err != nil {
			return op, err
		}
		op.Via = cmp.Or(op.Via, opt.Via)
		return op, store.Operations.Put(tx, op.Name, op)
	})
	maybeStored := err == nil || errors.Is(err, store.ErrUnavailable) && op.Target != ""
	if maybeStored && !opt.ValidateOnly && op.Target == ebb.KindDeployment.Name(op.Target.Parent(), op.Target.ID()) {
		s.Reconciler.DeploymentChanged(op.Target)
	}
	return op, err
}

// RecordOperation stores an operation for a command that has been carried out, for callers that expect one to poll.
func (s *Service) RecordOperation(ctx context.Context, verb ebb.Verb, target ebb.Name, opt Options) (ebb.Operation, error) {
	op := s.newOperation(verb, target)
	op.Done, op.Via = true, opt.Via
	return command(context.WithoutCancel(ctx), s, deployerAct("", target), opt, func(tx *store.Tx) (ebb.Operation, error) {
		return op, store.Operations.Put(tx, op.Name, op)
	})
}

// ListOperations returns the operations of a location.
func (s *Service) ListOperations(ctx context.Context, parent ebb.Name, p Paging) (ebb.Page[ebb.Operation], error) {
	return List(ctx, s, store.Operations, parent+"/", p)
}

// WaitOperation returns an operation as soon as it is done, or as it is after wait.
func (s *Service) WaitOperation(ctx context.Context, name ebb.Name, wait time.Duration) (ebb.Operation, error) {
	op, err := await(ctx, s, name, wait, func(tx *store.Tx) (ebb.Operation, bool, error) {
		op, err := store.Operations.Get(tx, name)
		return op, op.Done, err
	})
	if err == nil && !op.Done && op.Verb == ebb.VerbDeploy && ctx.Err() == nil {
		op.Awaits, err = s.awaits(ctx, op.Target)
	}
	return op, err
}

// awaits returns the wait of the replica that has come furthest, or "" if none has been asked for.
func (s *Service) awaits(ctx context.Context, deployment ebb.Name) (ebb.Wait, error) {
	replicas, err := store.View(context.WithoutCancel(ctx), s.Store, func(tx *store.Tx) ([]ebb.Replica, error) {
		return store.Replicas.List(tx, deployment+"/")
	})
	var furthest ebb.Wait
	for _, r := range replicas {
		switch status := pool.Current(s.Pool.Watch(ctx, r.ID)); {
		case !status.ImageTime.IsZero():
			return ebb.WaitLoad, nil
		case !status.HostTime.IsZero():
			furthest = ebb.WaitImage
		default:
			furthest = cmp.Or(furthest, ebb.WaitHost)
		}
	}
	return furthest, err
}

// await reads the named operation or job until it is done, wait has passed or ctx ends, and returns the last that it read.
func await[T any](ctx context.Context, s *Service, name ebb.Name, wait time.Duration, read func(*store.Tx) (T, bool, error)) (value T, err error) {
	if err := s.mayView(ctx, name); err != nil {
		return value, err
	}
	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	for done := false; ; {
		announced := s.Store.AnnouncedFor(name) // before reading, so that nothing is missed
		err = s.Store.Read(context.WithoutCancel(ctx), func(tx *store.Tx) error {
			value, done, err = read(tx)
			return err
		})
		if err != nil || done || waiting.Err() != nil {
			return value, err
		}
		select {
		case <-announced:
		case <-waiting.Done():
		}
	}
}

// CancelOperation makes a running deploy or update fail, which undoes it. It does nothing to one that is decided.
func (s *Service) CancelOperation(ctx context.Context, name ebb.Name, opt Options) (ebb.Operation, error) {
	return s.operate(ctx, deployerAct("CancelOperation", name), opt, func(tx *store.Tx) (ebb.Operation, error) {
		op, err := store.Operations.Get(tx, name)
		if err != nil || op.Done {
			return op, err
		}
		if op.Verb == ebb.VerbUndeploy {
			return op, ebb.Errorf(ebb.FailedPrecondition, "an undeploy cannot be cancelled")
		}
		_, err = store.Deployments.Update(tx, op.Target, func(d *ebb.Deployment) error {
			if d.Change != nil && d.Change.Operation == name {
				d.Fail(ebb.Errorf(ebb.Cancelled, "the operation on deployment %q was cancelled", d.Title()))
			}
			return nil
		})
		return op, err
	})
}

// DeleteOperation forgets an operation that nothing follows any more.
func (s *Service) DeleteOperation(ctx context.Context, name ebb.Name, opt Options) (Empty, error) {
	return command(ctx, s, deployerAct("DeleteOperation", name), opt, func(tx *store.Tx) (Empty, error) {
		op, err := store.Operations.Get(tx, name)
		if err != nil {
			return Empty{}, err
		}
		_, ofJob, err := store.BatchRuns.Find(tx, op.Target.Parent())
		if !op.Done || ofJob {
			return Empty{}, ebb.Errorf(ebb.FailedPrecondition, "operation %s is running, or its batch job is. Cancel it, or wait for it.", name.ID())
		}
		return Empty{}, cmp.Or(err, store.Operations.Delete(tx, name))
	})
}

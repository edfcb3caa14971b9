package service

import (
	"context"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// How long records of past requests are kept.
const (
	ReceiptLifetime   = 24 * time.Hour
	OperationLifetime = 7 * 24 * time.Hour
)

func (s *Service) newOperation(verb ebb.Verb, target ebb.Name) ebb.Operation {
	name := ebb.KindOperation.Name(ebb.Location(target.Project(), target.Location()), randomNumber(19))
	return ebb.Operation{Name: name, Verb: verb, Target: target, Times: s.created()}
}

// operate stores an operation together with what fn writes, and sets the reconciler to work on it.
func (s *Service) operate(ctx context.Context, opt Options, fn func(*store.Tx) (ebb.Operation, error)) (ebb.Operation, error) {
	op, err := command(ctx, s, opt, func(tx *store.Tx) (ebb.Operation, error) {
		op, err := fn(tx)
		if err != nil {
			return op, err
		}
		return op, store.Operations.Put(tx, op.Name, op)
	})
	if err == nil && !opt.ValidateOnly {
		s.Reconciler.DeploymentChanged(op.Target)
	}
	return op, err
}

// WaitOperation returns an operation as soon as it is done, or as it is after wait.
func (s *Service) WaitOperation(ctx context.Context, name ebb.Name, wait time.Duration) (ebb.Operation, error) {
	return await(ctx, s, wait, func(tx *store.Tx) (ebb.Operation, bool, error) {
		op, err := store.Operations.Get(tx, name)
		return op, op.Done, err
	})
}

// await reads until what it reads is done, wait has passed or ctx ends, and returns the last that it read.
func await[T any](ctx context.Context, s *Service, wait time.Duration, read func(*store.Tx) (T, bool, error)) (value T, err error) {
	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	for done := false; ; {
		announced := s.Store.Announced() // before reading, so that nothing is missed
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
	return s.operate(ctx, opt, func(tx *store.Tx) (ebb.Operation, error) {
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

// Prune deletes old receipts and finished operations.
func (s *Service) Prune(ctx context.Context) error {
	now := s.Now()
	return s.Store.Write(ctx, func(tx *store.Tx) error {
		receipts, err := store.Receipts.List(tx, "")
		if err != nil {
			return err
		}
		for _, r := range receipts {
			if now.Sub(r.Time) > ReceiptLifetime {
				if err := store.Receipts.Delete(tx, receiptName(r.RequestID)); err != nil {
					return err
				}
			}
		}
		operations, err := store.Operations.List(tx, "")
		if err != nil {
			return err
		}
		for _, op := range operations {
			if op.Done && now.Sub(op.UpdateTime) > OperationLifetime {
				if err := store.Operations.Delete(tx, op.Name); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

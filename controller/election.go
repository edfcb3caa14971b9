package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/controller/wakeup"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const (
	// leaseTime is how long the others wait for a leader that has died. One that cannot renew its lease stops acting
	// a renewPeriod sooner.
	leaseTime   = 8 * time.Second
	renewPeriod = time.Second

	electionPeriod = 250 * time.Millisecond
	// failurePause gives the other controllers their chance after this one could not lead.
	failurePause = 2 * time.Second
)

// elect leads or stands by until running ends. Once exiting has, it hands over if it can, and stands no more.
// It fails only if the controller cannot start at all.
func (c *controller) elect(running, exiting context.Context) error {
	defer c.bowOut(context.WithoutCancel(running))
	for running.Err() == nil {
		lease, asked := c.standBy(running, exiting)
		if lease == nil {
			break
		}
		pause := electionPeriod
		switch err := c.lead(running, exiting, lease, asked); {
		case err == nil:
		case running.Err() != nil, !c.isReady() && ebb.CodeOf(err) != ebb.Unavailable:
			return err
		case errors.Is(err, store.ErrDeposed):
			c.cfg.Log.Warn("no longer leading: another controller has taken over, or a backup was restored")
		case ebb.CodeOf(err) == ebb.Unavailable:
			c.cfg.Log.Error("no longer leading", "error", err)
		default:
			c.cfg.Log.Error("cannot lead", "error", err)
			pause = failurePause
		}
		wakeup.Sleep(exiting, pause)
	}
	return nil
}

func (c *controller) acquire(ctx context.Context) (*store.Lease, error) {
	if c.cfg.alone() {
		return c.db.Assume(ctx) // the folder's lock keeps rivals out
	}
	return c.db.Acquire(ctx, c.holder, leaseTime)
}

// lead runs one term under a lease that was asked for at the given time.
func (c *controller) lead(running, exiting context.Context, lease *store.Lease, asked time.Time) (err error) {
	lasting := context.WithoutCancel(running)
	defer func() {
		if err := lease.Release(lasting); err != nil {
			c.cfg.Log.Warn("cannot release the lease, so it will run out", "error", err)
		}
	}()
	leased, lose := context.WithCancelCause(lasting)
	defer lose(nil)
	go func() { lose(c.keep(leased, lease, asked)) }()

	opening, cancel := context.WithCancel(leased)
	defer cancel()
	stop := context.AfterFunc(exiting, cancel)
	t, err := c.openTerm(opening, lease.Store())
	if stop(); err != nil {
		if exiting.Err() != nil {
			return nil
		}
		return errors.Join(context.Cause(leased), err)
	}
	defer t.close()
	c.setRole(&role{term: t})
	defer c.setRole(new(role))
	c.setReady()
	c.cfg.Log.Info("leading", "epoch", lease.Epoch())

	select {
	case <-leased.Done():
		return context.Cause(leased)
	case <-exiting.Done():
	}
	if t.hub.HasStandby() {
		c.cfg.Log.Info("handing over to another controller")
		return nil
	}
	select {
	case <-leased.Done():
		return context.Cause(leased)
	case <-running.Done():
	}
	t.stopLocal = errors.Is(context.Cause(exiting), ErrInterrupted)
	return nil
}

// keep renews a lease until ctx ends, and otherwise returns why it must be taken for lost.
func (c *controller) keep(ctx context.Context, lease *store.Lease, asked time.Time) error {
	for tick := time.Tick(renewPeriod); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
		}
		// Counted from before the request, so that this clock always runs out before the database's.
		now, end := time.Now(), asked.Add(leaseTime-renewPeriod)
		renewing, cancel := context.WithDeadline(ctx, end)
		err := lease.Renew(renewing)
		cancel()
		switch {
		case err == nil:
			asked = now
		case errors.Is(err, store.ErrDeposed):
			return err
		case time.Until(end) < renewPeriod:
			return fmt.Errorf("the lease has run out: %w", err)
		}
	}
}

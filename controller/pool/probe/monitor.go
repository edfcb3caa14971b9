package probe

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/wakeup"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// While a replica starts it is polled rapidly: every 0.5% of the time that it has taken so far, within these bounds.
// A start is thus noticed almost at once, and a model that loads for ten minutes is not hammered.
const (
	fastestPoll = 5 * time.Millisecond
	slowestPoll = 250 * time.Millisecond
	// pollSpacing is shared by all that start at once, or polling hundreds would take the CPU that they need to start.
	pollSpacing = time.Millisecond
)

// starting counts the replicas that this process polls rapidly.
var starting atomic.Int64

// Monitor keeps one replica's phase true to its probes.
type Monitor struct {
	Container ebb.Container
	Routes    ebb.Routes
	Check     func(context.Context, ebb.Probe) error
	Feed      *pool.Feed
	// Started is called when the replica first passes, just before it is reported ready.
	Started func()
}

// Run probes until ctx ends, or until the replica should be ended, in which case it returns the reason.
func (m Monitor) Run(ctx context.Context) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)

	health := m.Container.Health(m.Routes)
	adopted := m.Feed.Status().Phase != pool.Starting
	if !adopted {
		if err := m.start(ctx, health); err != nil || ctx.Err() != nil {
			return err
		}
	}

	var wg sync.WaitGroup
	var verdict error
	if liveness, ok := m.Container.Liveness(); ok {
		wg.Go(func() {
			verdict = m.watchLiveness(ctx, liveness)
			fail(verdict)
		})
	}
	m.watchHealth(ctx, health, adopted)
	wg.Wait()
	return verdict
}

func (m Monitor) start(ctx context.Context, health ebb.Probe) error {
	starting.Add(1)
	defer starting.Add(-1)
	if p := m.Container.StartupProbe; p != nil {
		// Only a threshold that the model sets cuts a start short. Otherwise it has until the deploy's deadline.
		patience := time.Duration(p.FailureThreshold) * p.WithDefaults().Period.Std()
		if err := m.awaitPass(ctx, p.WithDefaults(), patience); err != nil {
			return fmt.Errorf("its startup probe did not pass within %s: %w", ebb.Duration(patience), err)
		}
	}
	if err := m.awaitPass(ctx, health, 0); err != nil || ctx.Err() != nil {
		return err
	}
	m.Started()
	m.Feed.Update(func(s *pool.Status) { s.Phase, s.Message, s.ReadyTime = pool.Ready, "", time.Now() })
	return nil
}

// awaitPass polls until the probe passes or ctx ends. With patience above zero, it gives up after that long.
func (m Monitor) awaitPass(ctx context.Context, p ebb.Probe, patience time.Duration) error {
	wait, begin, passes := p.InitialDelay.Std(), time.Now().Add(p.InitialDelay.Std()), 0
	for wakeup.Sleep(ctx, wait) {
		err := m.Check(ctx, p)
		switch {
		case ctx.Err() != nil: // the check was cut short, and the loop ends
		case err == nil:
			if passes++; passes >= p.SuccessThreshold {
				return nil
			}
			wait = p.Period.Std() // several passes are asked for to show that it stays up, so they keep their spacing
		case patience > 0 && time.Since(begin) >= patience:
			return err
		default:
			m.Feed.Update(func(s *pool.Status) { s.Message = err.Error() })
			share := time.Duration(starting.Load()) * pollSpacing
			passes, wait = 0, min(max(time.Since(begin)/200, share, fastestPoll), slowestPoll, p.Period.Std())
		}
	}
	return nil
}

func (m Monitor) watchHealth(ctx context.Context, p ebb.Probe, adopted bool) {
	wait, passes, failures := p.Period.Std(), 0, 0
	if adopted {
		// Nobody knows how long it has been failing, so it is checked now and one failure counts as enough.
		wait, failures = 0, p.FailureThreshold-1
	}
	for ; wakeup.Sleep(ctx, wait); wait = p.Period.Std() {
		err := m.Check(ctx, p)
		if ctx.Err() != nil {
			return
		}
		if err == nil {
			passes, failures = passes+1, 0
		} else {
			passes, failures = 0, failures+1
		}
		m.Feed.Update(func(s *pool.Status) {
			if passes >= p.SuccessThreshold {
				s.Phase, s.Message = pool.Ready, ""
			} else if failures >= p.FailureThreshold {
				s.Phase, s.Message = pool.Unhealthy, err.Error()
			}
		})
	}
}

func (m Monitor) watchLiveness(ctx context.Context, p ebb.Probe) error {
	failures := 0
	for wait := max(p.InitialDelay, p.Period).Std(); wakeup.Sleep(ctx, wait); wait = p.Period.Std() {
		if err := m.Check(ctx, p); err == nil || ctx.Err() != nil {
			failures = 0
		} else if failures++; failures >= p.FailureThreshold {
			return fmt.Errorf("its liveness probe failed %d times: %w", failures, err)
		}
	}
	return nil
}

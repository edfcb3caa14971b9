package hosts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/agent/wire"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// stopAllowance is what an agent gets beyond the grace period, to kill a replica and see its GPU memory freed.
const stopAllowance = time.Minute

// replica is a replica's place on a host. Fleet.mu guards all but id and feed.
type replica struct {
	id string
	placement
	host      *host
	feed      pool.Feed
	launching bool // the agent has not answered yet, so its reports may lack it
	telling   bool // a change of logging is on its way
}

func (r *replica) Feed() *pool.Feed { return &r.feed }

// observe takes the agent's word for the status, but for what only the controller knows.
func (r *replica) observe(status pool.Status) {
	r.Leaving = status.Leaving
	r.show(status)
}

func (r *replica) show(status pool.Status) {
	status.Address, status.Leaving, status.LeaveBy = r.id+addressSuffix, cmp.Or(r.host.Leaving, r.Leaving), r.host.LeaveBy
	status.Host, status.Witness = r.host.Name, "" // the agent goes by the replica's ID
	r.feed.Update(func(s *pool.Status) { *s = status })
}

func (r *replica) exit(message string) {
	r.feed.Update(func(s *pool.Status) { s.Phase, s.Message, s.ExitTime = pool.Exited, message, time.Now() })
}

// locate returns a replica with its host and the way there. The link is nil if the replica was lost with its host.
func (f *Fleet) locate(id string) (*replica, *host, *link) {
	f.mu.Lock()
	defer f.mu.Unlock()
	r := f.replicas[id]
	switch {
	case r == nil:
		return nil, nil, nil
	case r.Abandoned:
		return r, r.host, nil
	}
	return r, r.host, r.host.link
}

// Watch implements pool.Pool.
func (f *Fleet) Watch(ctx context.Context, id string) iter.Seq[pool.Status] {
	r, _, _ := f.locate(id)
	return pool.Watch(ctx, r)
}

// Stop implements pool.Pool. If the host does not answer, it fails until the host does or is lost.
func (f *Fleet) Stop(ctx context.Context, id string, grace time.Duration) (pool.Status, error) {
	r, h, l := f.locate(id)
	if r == nil {
		return pool.Status{Phase: pool.Exited}, nil
	}
	report, err := call(ctx, l, grace+stopAllowance, wire.Stop, wire.Order{ID: id, Grace: grace})
	if err == nil {
		f.heed(h, report)
	} else if _, _, l = f.locate(id); l != nil || f.ctx.Err() != nil {
		return r.feed.Status(), fmt.Errorf("host %q: %w", h.Name, err)
	}
	return r.feed.Status(), nil
}

// Release implements pool.Pool. What a host does not delete now is reaped when it next reports.
func (f *Fleet) Release(ctx context.Context, id string) error {
	r, h, l := f.locate(id)
	if r == nil {
		return nil
	}
	if r.feed.Status().Phase != pool.Exited {
		return fmt.Errorf("release replica %s: it is still running", id)
	}
	report, err := call(ctx, l, callTimeout, wire.Release, wire.Order{ID: id})
	f.mu.Lock()
	if err == nil {
		h.absorb(report)
	}
	delete(h.replicas, id)
	delete(f.replicas, id)
	f.mu.Unlock()
	return f.save(h)
}

// Sample implements pool.Pool.
func (f *Fleet) Sample(ctx context.Context, id string) (pool.Sample, error) {
	r, _, l := f.locate(id)
	if r == nil {
		return pool.Sample{}, errors.New("the replica is gone")
	}
	return call(ctx, l, callTimeout, wire.Sample, wire.Order{ID: id})
}

// Logs implements pool.Pool. A lost host's are lost with it.
func (f *Fleet) Logs(ctx context.Context, id string, lines int) (ebb.LogTail, error) {
	if _, _, l := f.locate(id); l != nil {
		return call(ctx, l, callTimeout, wire.Logs, wire.Order{ID: id, Lines: lines})
	}
	return nil, nil
}

// SetLogging implements pool.Pool. It does not wait for the host, which may be slow or away.
func (f *Fleet) SetLogging(_ context.Context, id string, on bool) error {
	r, h, _ := f.locate(id)
	if r == nil {
		return nil
	}
	f.mu.Lock()
	r.Logging = on
	h.nudge()
	f.mu.Unlock()
	return f.save(h)
}

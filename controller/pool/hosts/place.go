package hosts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ebb-serving/terraform-provider-ebb/controller/agent/wire"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
)

// maxReasons is how many hosts' refusals a pool's own spells out.
const maxReasons = 4

// Pool implements pool.Pool for every pool of the hosts kind.
type Pool struct{ *Fleet }

var (
	_ pool.Pool   = Pool{}
	_ pool.Remote = Pool{}
)

// List implements pool.Pool.
func (p Pool) List(context.Context) (ids []string, _ error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for id, r := range p.replicas {
		if !r.host.Rented {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids, nil
}

// Launch implements pool.Pool. It asks the pool's hosts in turn, the most promising first.
func (p Pool) Launch(ctx context.Context, spec pool.Spec) error {
	return p.launch(ctx, spec, func(h *host) bool { return h.Pool == spec.Pool && !h.Rented })
}

// LaunchOn is pool.Pool's Launch for one host. It leaves the pool's max_replicas to the caller.
func (f *Fleet) LaunchOn(ctx context.Context, name string, spec pool.Spec) error {
	if _, err := f.Host(name); err != nil {
		return err
	}
	spec.Settings.MaxReplicas = 0
	return f.launch(ctx, spec, func(h *host) bool { return h.Name == name })
}

func (f *Fleet) launch(ctx context.Context, spec pool.Spec, eligible func(*host) bool) error {
	r := &replica{id: spec.ID, launching: true, placement: placement{Pool: spec.Pool, Replaces: spec.Replaces, Logging: spec.Logging, Told: spec.Logging}}
	r.feed.Update(func(s *pool.Status) { s.Phase = pool.Starting })
	refusals := map[string]error{}

	// Choosing a host and taking the place are one step, so that launches which race see each other.
	f.mu.Lock()
	if f.replicas[spec.ID] != nil {
		f.mu.Unlock()
		return nil
	}
	if err := pool.CheckSize(spec, f.replicas, func(r *replica) (string, string) { return r.Pool, r.Replaces }); err != nil {
		f.mu.Unlock()
		return err
	}
	for h := f.choose(spec, eligible, refusals); h != nil; h = f.choose(spec, eligible, refusals) {
		r.host, r.Abandoned, h.replicas[r.id], f.replicas[r.id] = h, false, r, r
		f.mu.Unlock()
		if refusals[h.Name] = f.offer(ctx, r, h, spec); refusals[h.Name] == nil {
			if err := f.Release(ctx, spec.Replaces); err != nil {
				f.cfg.Log.Warn("cannot release a replaced replica", "replica", spec.Replaces, "error", err)
			}
			return nil
		}
		f.mu.Lock()
		// Its status may have been touched by that host's loss, or by a start whose answer never came.
		r = &replica{id: r.id, launching: true, placement: r.placement}
		r.feed.Update(func(s *pool.Status) { s.Phase = pool.Starting })
	}
	delete(f.replicas, spec.ID)
	f.mu.Unlock()
	return cmp.Or(ctx.Err(), summarise(refusals))
}

// choose returns the best host that has not refused, and adds those that need not be asked. It needs f.mu.
func (f *Fleet) choose(spec pool.Spec, eligible func(*host) bool, refusals map[string]error) *host {
	var candidates []*host
	for name, h := range f.hosts {
		if !eligible(h) || refusals[name] != nil {
			continue
		}
		if err := h.refusal(); err != nil {
			refusals[name] = err
		} else {
			candidates = append(candidates, h)
		}
	}
	if len(candidates) == 0 {
		return nil
	}
	return slices.MinFunc(candidates, func(a, b *host) int {
		aImage, aWeights := a.Machine.Has(spec)
		bImage, bWeights := b.Machine.Has(spec)
		return cmp.Or(
			prefer(!a.failing, !b.failing),
			prefer(a.replicas[spec.Replaces] != nil, b.replicas[spec.Replaces] != nil),
			prefer(aWeights, bWeights), prefer(aImage, bImage),
			cmp.Compare(len(a.replicas), len(b.replicas)),
			strings.Compare(a.Name, b.Name),
		)
	})
}

// prefer sorts the one that has a quality first.
func prefer(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// offer asks a host to run a replica that was just placed on it, and takes it off again if that fails.
// Should the agent have started it after all, its next report shows a stray.
func (f *Fleet) offer(ctx context.Context, r *replica, h *host, spec pool.Spec) error {
	f.mu.Lock()
	l := h.link
	if spec.Settings.Hosts != nil {
		h.LostAfter = spec.Settings.Hosts.LostAfter
	}
	f.mu.Unlock()
	spec.Settings.MaxReplicas = 0 // it is the whole pool's

	var answer wire.Launched
	err := f.save(h)
	if err == nil {
		answer, err = call(ctx, l, callTimeout, wire.Launch, wire.LaunchOrder{Spec: spec, Secrets: spec.Secrets})
	}

	f.mu.Lock()
	if h.failing = err != nil; err == nil {
		h.absorb(answer.Report)
	}
	if answer.Refusal != nil {
		err = answer.Refusal
	}
	if r.launching = false; err != nil {
		delete(h.replicas, r.id)
	}
	f.mu.Unlock()
	f.saveOrLog(h)
	return err
}

// summarise makes the pool's refusal from its hosts'. It is for good only if each of theirs is.
func summarise(refusals map[string]error) error {
	if len(refusals) == 0 {
		return pool.Full("it has no hosts yet. Add one with `ebb hosts token`")
	}
	never := true
	var reasons []string
	for _, name := range slices.Sorted(maps.Keys(refusals)) {
		refusal, refused := errors.AsType[*pool.Refusal](refusals[name])
		never = never && refused && refusal.Never
		reasons = append(reasons, fmt.Sprintf("host %q: %v", name, refusals[name]))
	}
	if more := len(reasons) - maxReasons; more > 0 {
		reasons = append(reasons[:maxReasons], fmt.Sprintf("and %d more", more))
	}
	return &pool.Refusal{Reason: strings.Join(reasons, "; "), Never: never}
}

package pool

import (
	"context"
	"fmt"
	"iter"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Remote is a Pool whose replicas' addresses mean something only to itself.
type Remote interface {
	// Reaches reports whether the address is one of its own.
	Reaches(address string) bool
	Dial(ctx context.Context, network, address string) (net.Conn, error)
}

// Set is one Pool made of one for each kind. A replica goes to the kind that its spec's settings name.
type Set struct {
	kinds map[ebb.PoolKind]Pool

	mu     sync.Mutex // guards owners
	owners map[string]Pool
}

var _ Pool = (*Set)(nil)

// NewSet asks each pool which replicas it has. kinds must have the local one.
func NewSet(ctx context.Context, kinds map[ebb.PoolKind]Pool) (*Set, error) {
	s := &Set{kinds: kinds, owners: map[string]Pool{}}
	_, err := s.List(ctx)
	return s, err
}

// owner returns the replica's pool. Any pool can answer for a replica that none has.
func (s *Set) owner(id string) Pool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if p := s.owners[id]; p != nil {
		return p
	}
	return s.kinds[ebb.PoolLocal]
}

// Launch implements Pool.
func (s *Set) Launch(ctx context.Context, spec Spec) error {
	p := s.kinds[spec.Settings.Kind()]
	if p == nil {
		return Unfit("this controller cannot run %s pools", spec.Settings.Kind())
	}
	if spec.Machine.HasTPU() && spec.Settings.Kind() != ebb.PoolKubernetes {
		return Unfit("only a kubernetes pool can have TPUs")
	}
	if s.owner(spec.Replaces) != p {
		spec.Replaces = "" // only its quota can be handed over; the reconciler releases its place
	}
	if err := p.Launch(ctx, spec); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.owners[spec.ID] = p
	return nil
}

// Release implements Pool.
func (s *Set) Release(ctx context.Context, id string) error {
	if err := s.owner(id).Release(ctx, id); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.owners, id)
	return nil
}

// List implements Pool.
func (s *Set) List(ctx context.Context) (all []string, err error) {
	for kind, p := range s.kinds {
		ids, err := p.List(ctx)
		if err != nil {
			return nil, fmt.Errorf("list the replicas of %s pools: %w", kind, err)
		}
		s.mu.Lock()
		for _, id := range ids {
			s.owners[id] = p // a pool that could not be reached at first finds replicas later
		}
		s.mu.Unlock()
		all = append(all, ids...)
	}
	slices.Sort(all)
	return all, nil
}

// Watch implements Pool.
func (s *Set) Watch(ctx context.Context, id string) iter.Seq[Status] {
	return s.owner(id).Watch(ctx, id)
}

// Stop implements Pool.
func (s *Set) Stop(ctx context.Context, id string, grace time.Duration) (Status, error) {
	return s.owner(id).Stop(ctx, id, grace)
}

// Sample implements Pool.
func (s *Set) Sample(ctx context.Context, id string) (Sample, error) {
	return s.owner(id).Sample(ctx, id)
}

// Logs implements Pool.
func (s *Set) Logs(ctx context.Context, id string, lines int) (ebb.LogTail, error) {
	return s.owner(id).Logs(ctx, id, lines)
}

// SetLogging implements Pool.
func (s *Set) SetLogging(ctx context.Context, id string, on bool) error {
	return s.owner(id).SetLogging(ctx, id, on)
}

// Dial connects to a replica by the address in its status.
func (s *Set) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	for _, p := range s.kinds {
		if remote, ok := p.(Remote); ok && remote.Reaches(address) {
			return remote.Dial(ctx, network, address)
		}
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}

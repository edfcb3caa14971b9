package service

import (
	"context"
	"fmt"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/agent/wire"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/hosts"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Machines are the hosts that the commands in this file act on. Each of them is harmless
// to repeat, so none keeps a receipt, which for a join token would put a secret in the store.
type Machines interface {
	Fleet() *hosts.Fleet
	Local() *local.Host // the controller's own machine, which goes by the built-in pool's name
}

func (s *Service) fleet() *hosts.Fleet { return s.Machines.Fleet() }

// GetHost returns one host.
func (s *Service) GetHost(ctx context.Context, name ebb.Name) (ebb.Host, error) {
	if err := s.mayView(ctx, name); err != nil {
		return ebb.Host{}, err
	}
	if name.ID() != ebb.BuiltInPool {
		return s.fleet().Host(name.ID())
	}
	own := s.Machines.Local()
	replicas, err := own.List(ctx)
	return ebb.Host{Name: name, Pool: ebb.BuiltInPool, State: ebb.HostOnline, Replicas: replicas, HostMachine: hosts.Describe(own.Snapshot(ctx))}, err
}

// SwitchGPU takes a GPU out of use, which moves its replicas, or puts it back.
func (s *Service) SwitchGPU(ctx context.Context, name ebb.Name, r ebb.GPURequest, inUse bool, opt Options) (ebb.Host, error) {
	order := wire.GPUSwitch{GPURequest: r, InUse: inUse}
	err := s.outside(ctx, adminAct("SwitchGPU", name).with(fmt.Sprintf("%.80s in_use=%t", r.GPU, inUse)), opt, r.Validate().Err)
	switch {
	case err != nil || opt.ValidateOnly:
	case name.ID() == ebb.BuiltInPool:
		err = order.Apply(s.Machines.Local())
		s.Reconciler.CapacityChanged()
	default:
		err = s.fleet().SwitchGPU(ctx, name.ID(), order)
	}
	if err != nil {
		return ebb.Host{}, err
	}
	return s.GetHost(ctx, name)
}

// ListHosts returns every host, on one page.
func (s *Service) ListHosts(ctx context.Context) (ebb.Page[ebb.Host], error) {
	if err := s.mayView(ctx, ""); err != nil {
		return ebb.Page[ebb.Host]{}, err
	}
	return ebb.Page[ebb.Host]{Items: append([]ebb.Host{}, s.fleet().Hosts()...)}, nil
}

// InviteHost makes a token with which a machine joins a pool under this name.
func (s *Service) InviteHost(ctx context.Context, name ebb.Name, r ebb.JoinRequest, opt Options) (ebb.JoinToken, error) {
	broken := r.Validate()
	if name.ID() == ebb.BuiltInPool {
		broken.Add("name", "%q is the controller's own machine; choose another", ebb.BuiltInPool)
	}
	if err := s.outside(ctx, adminAct("CreateJoinToken", name).with(r.Pool), opt, broken.Err); err != nil {
		return ebb.JoinToken{}, err
	}
	p, err := store.View(ctx, s.Store, func(tx *store.Tx) (ebb.Pool, error) { return tx.Pool(r.Pool) })
	if ebb.CodeOf(err) == ebb.NotFound || (err == nil && p.Hosts == nil) {
		err = ebb.Invalid("pool", "%q is not a pool of hosts. Declare one first: an ebb_pool with hosts = {}", r.Pool)
	}
	if err != nil || opt.ValidateOnly {
		return ebb.JoinToken{}, err
	}
	return s.fleet().Invite(hosts.Invitation{Host: name.ID(), Pool: r.Pool, TTL: r.TTL.Std(), LostAfter: p.Hosts.LostAfter.Std()})
}

// DrainHost moves a host's replicas elsewhere, and gives it no more.
func (s *Service) DrainHost(ctx context.Context, name ebb.Name, r ebb.DrainRequest, opt Options) (ebb.Host, error) {
	if err := s.outside(ctx, adminAct("DrainHost", name), opt, r.Validate().Err); err != nil {
		return ebb.Host{}, err
	}
	var by time.Time
	if r.Within > 0 {
		by = time.Now().Add(r.Within.Std()).UTC()
	}
	return s.changeHost(name, opt, func(id string) error { return s.fleet().Drain(id, fmt.Sprintf("host %q is being drained", id), by) })
}

// UndrainHost lets a host take replicas again.
func (s *Service) UndrainHost(ctx context.Context, name ebb.Name, opt Options) (ebb.Host, error) {
	if err := s.outside(ctx, adminAct("UndrainHost", name), opt, func() error { return nil }); err != nil {
		return ebb.Host{}, err
	}
	return s.changeHost(name, opt, s.fleet().Undrain)
}

// RemoveHost forgets a host, and withdraws its tokens and its certificate. Without force it must have no replicas.
func (s *Service) RemoveHost(ctx context.Context, name ebb.Name, force bool, opt Options) (Empty, error) {
	err := s.outside(ctx, adminAct("RemoveHost", name), opt, func() error {
		h, err := s.fleet().Host(name.ID())
		if err == nil && len(h.Replicas) > 0 && !force {
			err = ebb.Errorf(ebb.FailedPrecondition,
				"host %q still has replicas (%d). Drain it first, or remove it by force, which cuts their requests", name.ID(), len(h.Replicas))
		}
		return err
	})
	if err != nil || opt.ValidateOnly {
		return Empty{}, err
	}
	return Empty{}, s.fleet().Forget(name.ID())
}

func (s *Service) changeHost(name ebb.Name, opt Options, fn func(id string) error) (ebb.Host, error) {
	if !opt.ValidateOnly {
		if err := fn(name.ID()); err != nil {
			return ebb.Host{}, err
		}
	}
	return s.fleet().Host(name.ID())
}

package service

import (
	"cmp"
	"context"
	"slices"

	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// CreateEndpoint creates an endpoint. With no ID it gets a number.
func (s *Service) CreateEndpoint(ctx context.Context, parent ebb.Name, id string, e ebb.Endpoint, opt Options) (ebb.Endpoint, error) {
	id = cmp.Or(id, randomNumber(9))
	reply, err := command(ctx, s, deployerAct("CreateEndpoint", ebb.KindEndpoint.Name(parent, id)), opt, func(tx *store.Tx) (_ ebb.Endpoint, err error) {
		if e.Name, err = newName(ebb.KindEndpoint, parent, id, e.Validate()); err != nil {
			return e, err
		}
		e.Traffic, e.Times = ebb.TrafficSplit{}, s.created()
		return e, store.Endpoints.Create(tx, e.Name, e)
	})
	return reply, s.route(ctx, reply.Name, err)
}

// UpdateEndpoint replaces an endpoint's fields, except its traffic split.
func (s *Service) UpdateEndpoint(ctx context.Context, name ebb.Name, e ebb.Endpoint, opt Options) (ebb.Endpoint, error) {
	return s.changeEndpoint(ctx, deployerAct("UpdateEndpoint", name), opt, func(old *ebb.Endpoint, _ []ebb.Deployment) error {
		e.Name, e.Traffic, e.Times = name, old.Traffic, old.Times
		*old = e
		return e.Validate().Err()
	})
}

// EditEndpoint has edit change some of an endpoint's fields, its shares among them. An etag, if given, must be current.
func (s *Service) EditEndpoint(ctx context.Context, name ebb.Name, etag ebb.ETag, edit func(*ebb.Endpoint), opt Options) (ebb.Endpoint, error) {
	return s.changeEndpoint(ctx, deployerAct("UpdateEndpoint", name), opt, func(e *ebb.Endpoint, deployments []ebb.Deployment) error {
		if err := e.ETag().Check(name, etag); err != nil {
			return err
		}
		shares := slices.Clone(e.Traffic.Targets)
		edit(e)
		broken := e.Validate()
		if !slices.Equal(shares, e.Traffic.Targets) {
			broken = append(broken, checkSplit(name, e.Traffic, deployments)...)
		}
		return broken.Err()
	})
}

// DeleteEndpoint deletes an endpoint that has no deployed models.
func (s *Service) DeleteEndpoint(ctx context.Context, name ebb.Name, opt Options) (Empty, error) {
	reply, err := command(ctx, s, deployerAct("DeleteEndpoint", name), opt, func(tx *store.Tx) (Empty, error) {
		deployments, err := store.Deployments.List(tx, name+"/")
		if err != nil {
			return Empty{}, err
		}
		if len(deployments) > 0 {
			return Empty{}, ebb.Errorf(ebb.FailedPrecondition, "endpoint %q still holds deployed model %s (%q). Undeploy it first.",
				name.ID(), deployments[0].Name, deployments[0].Title())
		}
		return Empty{}, store.Endpoints.Remove(tx, name)
	})
	return reply, s.route(ctx, name, err)
}

// DeleteSpentEndpoint is DeleteEndpoint for a caller to whom an expired deployment is gone already. If the endpoint
// holds only such records, they go first.
func (s *Service) DeleteSpentEndpoint(ctx context.Context, name ebb.Name, opt Options) (Empty, error) {
	if err := s.permit(ctx, deployerAct("", name), opt); err != nil {
		return Empty{}, err
	}
	e, err := s.ViewEndpoint(ctx, name)
	if err != nil {
		return Empty{}, err
	}
	if !opt.ValidateOnly && !slices.ContainsFunc(e.Deployments, func(d ebb.Deployment) bool { return d.State != ebb.Expired }) {
		for _, d := range e.Deployments {
			op, err := s.Undeploy(ctx, d.Name, Options{})
			if err == nil {
				_, err = s.WaitOperation(ctx, op.Name, ebb.DefaultGracePeriod)
			}
			if err != nil {
				return Empty{}, err
			}
		}
	}
	return s.DeleteEndpoint(ctx, name, opt)
}

// admitAll checks that every deployment can live with the endpoint as it is.
func admitAll(e ebb.Endpoint, deployments []ebb.Deployment) error {
	for _, d := range deployments {
		// A running change may yet fail, so both of its ends must fit.
		if err := cmp.Or(e.Admit(d.Name, d.InForce()), e.Admit(d.Name, d.Wanted())); err != nil && !d.Ended() {
			return err
		}
	}
	return nil
}

// changeEndpoint applies a change, checks that every deployment can live with it, and routes by it.
func (s *Service) changeEndpoint(
	ctx context.Context, a act, opt Options, change func(*ebb.Endpoint, []ebb.Deployment) error,
) (ebb.Endpoint, error) {
	name := a.target
	reply, err := command(ctx, s, a, opt, func(tx *store.Tx) (ebb.Endpoint, error) {
		return store.Endpoints.Update(tx, name, func(e *ebb.Endpoint) error {
			deployments, err := store.Deployments.List(tx, name+"/")
			if err != nil {
				return err
			}
			if err := change(e, deployments); err != nil {
				return err
			}
			e.Times = s.updated(e.Times)
			return admitAll(*e, deployments)
		})
	})
	return reply, s.route(ctx, name, err)
}

// route makes a command take effect in the gateway before its caller hears of success, even if the caller has left.
func (s *Service) route(ctx context.Context, endpoint ebb.Name, commandErr error) error {
	if commandErr != nil {
		return commandErr
	}
	return s.Reconciler.SyncEndpoint(context.WithoutCancel(ctx), endpoint)
}

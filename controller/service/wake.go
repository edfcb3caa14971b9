package service

import (
	"context"

	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Wake does to a deployment what a request would: it starts one that is at zero, and restarts the idle period of any other.
func (s *Service) Wake(ctx context.Context, name ebb.Name, opt Options) (Empty, error) {
	if err := s.permit(ctx, act{right: ebb.RightInvoke, scope: name}, opt); err != nil {
		return Empty{}, err
	}
	d, err := store.View(ctx, s.Store, func(tx *store.Tx) (ebb.Deployment, error) { return store.Deployments.Get(tx, name) })
	switch {
	case err != nil:
		return Empty{}, err
	case d.Ended():
		return Empty{}, ebb.Errorf(ebb.FailedPrecondition, "deployment %q is %s, so it cannot wake. Deploy it again.", d.Title(), d.State)
	case !opt.ValidateOnly:
		s.Reconciler.Wake(name)
	}
	return Empty{}, nil
}

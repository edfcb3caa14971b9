package service

import (
	"context"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Recording returns a deployment's traffic over the last week.
func (s *Service) Recording(ctx context.Context, deployment ebb.Name) (ebb.Recording, error) {
	if err := s.mayView(ctx, deployment); err != nil {
		return ebb.Recording{}, err
	}
	return s.Reconciler.Recording(ctx, deployment)
}

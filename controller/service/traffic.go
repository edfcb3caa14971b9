package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// SetTrafficSplit replaces an endpoint's split. One with an owner takes over its management; one without changes
// the shares and leaves the management as it is.
func (s *Service) SetTrafficSplit(ctx context.Context, name ebb.Name, split ebb.TrafficSplit, opt Options) (ebb.TrafficSplit, error) {
	a := deployerAct("SetTrafficSplit", name).with(describeShares(split.Targets))
	e, err := s.changeEndpoint(ctx, a, opt, func(e *ebb.Endpoint, deployments []ebb.Deployment) error {
		e.Traffic = ebb.TrafficSplit{Targets: split.Targets, Owner: cmp.Or(split.Owner, e.Traffic.Owner)}
		return checkSplit(name, split, deployments).Err()
	})
	return e.Traffic, err
}

// ReleaseTrafficSplit ends owner's management of a split, and leaves the shares as they are.
// It does nothing if another owner has taken over.
func (s *Service) ReleaseTrafficSplit(ctx context.Context, name ebb.Name, owner string, opt Options) (ebb.TrafficSplit, error) {
	e, err := s.changeEndpoint(ctx, deployerAct("ReleaseTrafficSplit", name), opt, func(e *ebb.Endpoint, deployments []ebb.Deployment) error {
		if owner != "" && e.Traffic.Owner == owner {
			e.Traffic.Release(deployments)
		}
		return nil
	})
	return e.Traffic, err
}

func describeShares(shares []ebb.Share) string {
	parts := make([]string, len(shares))
	for i, share := range shares {
		parts[i] = fmt.Sprintf("%s=%d", share.DeployedModel.ID(), share.Percent)
	}
	return strings.Join(parts, " ")
}

// checkSplit checks a split, and that it names only deployments that can be given traffic.
func checkSplit(endpoint ebb.Name, split ebb.TrafficSplit, deployments []ebb.Deployment) ebb.Violations {
	broken := split.Validate(endpoint)
	if len(broken) > 0 {
		return broken
	}
	for i, share := range split.Targets {
		field := fmt.Sprintf("targets[%d].deployed_model", i)
		j := slices.IndexFunc(deployments, func(d ebb.Deployment) bool { return d.Name == share.DeployedModel })
		switch {
		case j < 0 || deployments[j].State == ebb.Undeploying:
			broken.Add(field, "deployed model %s does not exist", share.DeployedModel)
		case deployments[j].State == ebb.Deploying:
			broken.Add(field, "deployed model %s is still being deployed; wait for that to finish", share.DeployedModel.ID())
		}
	}
	return broken
}

// planTraffic gives the newcomer its name in the shares, and checks them as if it were deployed.
func planTraffic(tx *store.Tx, newcomer ebb.Deployment, shares []ebb.Share) ([]ebb.Share, error) {
	if len(shares) == 0 {
		return nil, nil
	}
	e, err := viewEndpoint(tx, newcomer.Name.Parent())
	if err != nil {
		return nil, err
	}
	e.Traffic.Targets = slices.Clone(shares)
	for i, share := range shares {
		if share.DeployedModel == ebb.KindDeployment.Name(e.Name, ebb.Newcomer) {
			e.Traffic.Targets[i].DeployedModel = newcomer.Name
		}
	}
	newcomer.State = ebb.Deployed
	e.Deployments = append(e.Deployments, newcomer)
	return e.Traffic.Targets, e.checkTraffic()
}

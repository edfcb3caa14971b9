package service

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Deploy starts deploying a model version to an endpoint. If it has not succeeded within timeout, it is undone.
func (s *Service) Deploy(ctx context.Context, endpoint ebb.Name, m ebb.DeployedModel, timeout ebb.Duration, opt Options) (ebb.Operation, error) {
	return s.DeployWith(ctx, endpoint, m, Launch{Timeout: timeout}, opt)
}

// Launch is what a deploy can be told besides what to run.
type Launch struct {
	ID string // empty picks one
	// Traffic replaces the endpoint's shares once the deploy has succeeded. It names the new deployment as ebb.Newcomer.
	Traffic []ebb.Share
	Timeout ebb.Duration // zero means the model version's
}

func (l Launch) id() string { return cmp.Or(l.ID, randomNumber(19)) }

// DeployWith is Deploy with more to say.
func (s *Service) DeployWith(ctx context.Context, endpoint ebb.Name, m ebb.DeployedModel, launch Launch, opt Options) (ebb.Operation, error) {
	a := deployerAct("Deploy", ebb.KindDeployment.Name(endpoint, launch.id())).with(string(m.Model))
	return s.operate(ctx, a, opt, func(tx *store.Tx) (ebb.Operation, error) {
		_, op, err := s.deploy(tx, s.Caller(ctx), a.target, m, launch)
		return op, err
	})
}

// deploy records a new deployment. The caller stores its operation.
func (s *Service) deploy(tx *store.Tx, caller *ebb.Caller, name ebb.Name, m ebb.DeployedModel, launch Launch) (ebb.Deployment, ebb.Operation, error) {
	d := ebb.Deployment{DeployedModel: ebb.DeployedModel{
		Name: name, Resources: m.Resources, State: ebb.Deploying, Times: s.created(),
	}}
	op := s.newOperation(ebb.VerbDeploy, d.Name)
	if err := ebb.CheckChosenID(launch.ID); launch.ID != "" && err != nil {
		return d, op, ebb.Invalid("id", "%v", err)
	}
	if m.AutoscalingSpec != "" && m.Scaling.Hash() != (ebb.Scaling{}).Hash() {
		return d, op, ebb.Invalid("scaling", "cannot be set together with autoscaling_spec")
	}
	config, err := s.configure(tx, caller, d, m.Settings, m.AutoscalingSpec != "")
	if err != nil {
		return d, op, err
	}
	d.Settings, d.Version = config.Settings, config.Version
	if d.FlexStart != nil {
		d.ExpireTime = d.CreateTime.Add(d.FlexStart.MaxRuntimeDuration.Std())
	}
	if err := begin(&d, op, config, cmp.Or(launch.Timeout, d.Version.DeployTimeout)); err != nil {
		return d, op, err
	}
	if d.Change.Traffic, err = planTraffic(tx, d, launch.Traffic); err != nil {
		return d, op, err
	}
	return d, op, store.Deployments.Create(tx, d.Name, d)
}

// UpdateDeployment starts changing the fields that mask names. If that has not succeeded within timeout,
// the previous settings stay in force.
func (s *Service) UpdateDeployment(
	ctx context.Context, name ebb.Name, patch ebb.Settings, mask ebb.Mask, timeout ebb.Duration, opt Options,
) (ebb.Operation, error) {
	op := s.newOperation(ebb.VerbUpdate, name)
	return s.operate(ctx, deployerAct("UpdateDeployedModel", name).with(strings.Join(mask, " ")), opt, func(tx *store.Tx) (ebb.Operation, error) {
		_, err := store.Deployments.Update(tx, name, func(d *ebb.Deployment) error {
			settings, err := mask.Apply(d.Settings, patch)
			if err != nil {
				return err
			}
			switch {
			case d.State != ebb.Deployed && d.State != ebb.Expired:
				return ebb.Errorf(ebb.FailedPrecondition, "deployment %q is %s, and can be changed only once it is %s", d.Title(), d.State, ebb.Deployed)
			case d.Change != nil:
				return ebb.Errorf(ebb.FailedPrecondition, "deployment %q is already being changed. Wait for %s, or cancel it.", d.Title(), d.Change.Operation)
			}

			fromSpec := slices.Contains(mask, "autoscaling_spec")
			if mask.SetsScaling() {
				settings.AutoscalingSpec = ""
			}
			config, err := s.configure(tx, s.Caller(ctx), *d, settings, fromSpec)
			if err != nil {
				return err
			}
			if d.State == ebb.Expired { // its settings can be edited, but nothing starts it again
				d.Settings, d.Version = config.Settings, config.Version
				op.Finish(s.now(), nil)
				return nil
			}
			return begin(d, op, config, timeout)
		})
		return op, err
	})
}

// Undeploy starts draining and removing a deployment. It cancels a deploy or change that is still running.
func (s *Service) Undeploy(ctx context.Context, name ebb.Name, opt Options) (ebb.Operation, error) {
	return s.operate(ctx, deployerAct("Undeploy", name), opt, func(tx *store.Tx) (ebb.Operation, error) { return s.undeploy(tx, name) })
}

// UndeployUnused is Undeploy that moves no traffic unasked. Any shares replace the endpoint's first; after that the
// deployment must have none, unless it is the last.
func (s *Service) UndeployUnused(ctx context.Context, name ebb.Name, shares []ebb.Share, opt Options) (ebb.Operation, error) {
	op, err := s.operate(ctx, deployerAct("Undeploy", name), opt, func(tx *store.Tx) (op ebb.Operation, err error) {
		e, err := viewEndpoint(tx, name.Parent())
		if err != nil {
			return op, err
		}
		if len(shares) > 0 {
			e.Traffic.Targets, e.Times = shares, s.updated(e.Times)
			if err := cmp.Or(e.checkTraffic(), store.Endpoints.Put(tx, e.Name, e.Endpoint)); err != nil {
				return op, err
			}
		}
		others := slices.ContainsFunc(e.Deployments, func(d ebb.Deployment) bool { return d.Name != name && d.State == ebb.Deployed })
		if share := e.Traffic.Percent(name); share > 0 && others {
			return op, ebb.Errorf(ebb.FailedPrecondition,
				"deployed model %s gets %d%% of the traffic of endpoint %q. Send a traffic_split that gives it none.", name.ID(), share, e.Name.ID())
		}
		return s.undeploy(tx, name)
	})
	return op, s.route(ctx, name.Parent(), err)
}

func (s *Service) undeploy(tx *store.Tx, name ebb.Name) (ebb.Operation, error) {
	op := s.newOperation(ebb.VerbUndeploy, name)
	_, err := store.Deployments.Update(tx, name, func(d *ebb.Deployment) error {
		e, err := store.Endpoints.Get(tx, name.Parent())
		if err != nil {
			return err
		}
		if share := e.Traffic.Percent(name); e.Traffic.Owner != "" && share > 0 && d.State != ebb.Expired {
			return ebb.Errorf(ebb.FailedPrecondition,
				"deployment %q still gets %d%% of the traffic of endpoint %q from an ebb_traffic_split. Give it 0%% first; "+
					"with lifecycle { create_before_destroy = true } on the split, later replacements move the traffic by themselves.",
				d.Title(), share, e.Name.ID())
		}
		d.Undeploy(op.Name)
		return tx.LeaveSplit(*d)
	})
	return op, err
}

func begin(d *ebb.Deployment, op ebb.Operation, config ebb.Config, timeout ebb.Duration) error {
	if err := ebb.CheckDeadline(timeout); err != nil {
		return ebb.Invalid("timeout", "%v", err)
	}
	d.Change = &ebb.Change{Config: config, Operation: op.Name, Deadline: op.CreateTime.Add(timeout.Or(ebb.DefaultDeadline))}
	d.Change.Renewable = timeout == 0 && (config.Model != d.Model || !slices.Equal(config.PoolNames(), d.PoolNames()))
	d.StartTimeout = max(d.StartTimeout, timeout, ebb.Duration(ebb.DefaultDeadline))
	return nil
}

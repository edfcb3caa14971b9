package service

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// configure checks settings for d, and copies in the model version and, if fromSpec, the spec's values.
func (s *Service) configure(tx *store.Tx, caller *ebb.Caller, d ebb.Deployment, settings ebb.Settings, fromSpec bool) (ebb.Config, error) {
	config := ebb.Config{Settings: settings, Version: d.Version}
	validate := func() error {
		return ebb.DeployedModel{Settings: config.Settings, Resources: d.Resources}.Validate().Err()
	}
	if err := cmp.Or(validate(), mayBorrow(caller, d, config.Settings)); err != nil {
		return config, err
	}
	endpoint, err := store.Endpoints.Get(tx, d.Name.Parent())
	if err != nil {
		return config, err
	}

	// What has not changed is not looked up again: its model or spec may be long deleted.
	var broken ebb.Violations
	if config.Model != d.Model {
		if config.Version, err = store.ModelVersions.Get(tx, config.Model); note(&broken, "model", err) != nil {
			return config, err
		}
		if err := noteSecrets(tx, &broken, config.Version); err != nil {
			return config, err
		}
	}
	switch {
	case fromSpec && config.AutoscalingSpec == d.AutoscalingSpec:
	case fromSpec && config.AutoscalingSpec == "":
		config.Scaling = ebb.Scaling{}
	case fromSpec:
		if config.Scaling, err = store.SpecRevisions.Get(tx, config.AutoscalingSpec); note(&broken, "autoscaling_spec", err) != nil {
			return config, err
		}
	case config.AutoscalingSpec == "":
		broken.Nest("scaling", config.Scaling.ValidateFloor(s.MinIdlePeriod))
	}
	if d.State == ebb.Deploying || !slices.Equal(config.Pools, d.Pools) {
		project, _, err := store.Projects.Find(tx, ebb.KindProject.Name("", d.Name.Project()))
		config.DefaultPools = project.DefaultPools
		if err := cmp.Or(err, checkPools(tx, "pools", config.PoolNames())); err != nil {
			return config, err
		}
	}

	// The maximum is written out, so that it does not follow a later change of the minimum alone.
	if d.Automatic && config.Scaling.MaxReplicaCount == 0 {
		config.Scaling.MaxReplicaCount = ebb.MaxReplicas
	}
	config.Scaling.MaxReplicaCount = config.Scaling.Max()
	if config.AutoscalingSpec == "" {
		config.AutoscalingSpec = ebb.SyntheticRevision(config.Scaling)
	}
	if err := cmp.Or(broken.Err(), validate(), endpoint.Admit(d.Name, config)); err != nil {
		return config, err
	}
	return config, mayReach(tx, caller, d, config)
}

func checkPools(tx *store.Tx, field string, ids []string) error {
	var broken ebb.Violations
	for i, id := range ids {
		if _, err := tx.Pool(id); note(&broken, fmt.Sprintf("%s[%d]", field, i), err) != nil {
			return err
		}
	}
	return broken.Err()
}

// note turns a missing resource into a violation of the field that names it, and returns any other error.
func note(broken *ebb.Violations, field string, err error) error {
	if ebb.CodeOf(err) != ebb.NotFound {
		return err
	}
	broken.Check(field, err)
	return nil
}

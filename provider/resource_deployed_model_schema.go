package provider

import (
	"cmp"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework-timetypes/timetypes"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

type deploymentState struct {
	ID                 ebb.Name        `tfsdk:"id"`
	Endpoint           ebb.Name        `tfsdk:"endpoint"`
	DisplayName        string          `tfsdk:"display_name"`
	Model              ebb.Name        `tfsdk:"model"`
	AutoscalingSpec    ebb.Name        `tfsdk:"autoscaling_spec"`
	AutomaticResources *automaticState `tfsdk:"automatic_resources"`
	MachineSpec        *machineState   `tfsdk:"machine_spec"`
	Pools              []string        `tfsdk:"pools"`
	Spot               bool            `tfsdk:"spot"`
	FlexStart          *flexStartState `tfsdk:"flex_start"`
	MaxConcurrency     int             `tfsdk:"max_concurrency"`
	ContainerLogging   *bool           `tfsdk:"container_logging"`
	RecreateOnExpiry   bool            `tfsdk:"recreate_on_expiry"`
	Timeouts           timeouts.Value  `tfsdk:"timeouts"`

	State                 ebb.State `tfsdk:"state"`
	StatusMessage         string    `tfsdk:"status_message"`
	AvailableReplicaCount int       `tfsdk:"available_replica_count"`
	TargetReplicaCount    int       `tfsdk:"target_replica_count"`
	ScalingNotes          []string  `tfsdk:"scaling_notes"`
	ExpireTime            *string   `tfsdk:"expire_time"`
}

type automaticState struct {
	MinReplicaCount int `tfsdk:"min_replica_count"`
	MaxReplicaCount int `tfsdk:"max_replica_count"`
}

type flexStartState struct {
	MaxRuntimeDuration timetypes.GoDuration `tfsdk:"max_runtime_duration"`
}

func deploymentSchema() schema.Schema {
	runtime := optionalPeriod("How long after submission the model is undeployed; at most `168h`.")
	runtime.Optional, runtime.Required = false, true

	return schema.Schema{
		MarkdownDescription: "A model version running behind an endpoint. A new version, spec or list of pools is applied in place; " +
			"a change that fails leaves the previous settings in force.",
		Attributes: attributes{
			"id":               idAttribute(ebb.KindDeployment),
			"endpoint":         reference(ebb.KindEndpoint, "The endpoint's `id`."),
			"display_name":     optionalString("A name for people. Defaults to the model's."),
			"model":            requiredString("The model's `version_name`. A new one is rolled out replica by replica."),
			"autoscaling_spec": optionalString("An `ebb_autoscaling_spec`'s `revision`. Left out, one replica runs."),
			"automatic_resources": optionalObject("Scales the default machine on CPU use, in place of `machine_spec` and `autoscaling_spec`. "+
				"Adding or removing it replaces the deployment.", attributes{
				"min_replica_count": countOr(1),
				"max_replica_count": countOr(ebb.MaxReplicas),
			}),
			"machine_spec": machineAttribute("What each replica runs on. Another machine replaces the deployment."),
			"pools":        optionalStrings("Names of pools, tried in order. Defaults to the project's `default_pools`, or else to the built-in pool."),
			"spot":         optionalBool("Draws on preemptible quota. Changing it replaces the deployment."),
			"flex_start": optionalObject("Ends the deployment at a fixed time, and draws on preemptible quota. Changing it replaces the deployment.",
				attributes{"max_runtime_duration": runtime}),
			"max_concurrency": optionalCount("How many requests one replica gets at a time; the rest wait in one queue. " +
				"Defaults to the spec's `demand.concurrency`, or else to no limit."),
			"container_logging":  optOut("Whether the replicas' output is kept. Defaults to true. Without it, errors have no log lines."),
			"recreate_on_expiry": optionalBool("Deploys again at the next apply once the deployment has expired. Defaults to false."),
			"timeouts": optionalTimeouts(timeouts.Opts{
				Create: true, CreateDescription: "When the controller gives up on the deploy and releases what it took. Defaults to `30m`.",
				Update: true, UpdateDescription: "When the controller gives up on a change and goes back. Defaults to `30m`, for each replica of a rolling update.",
				Delete: true, DeleteDescription: "How long to wait for requests to drain and replicas to stop. Defaults to `2h`.",
			}),

			// These move in the background, so none may promise its old value in a plan.
			"state":                   resultString("`DEPLOYING`, `DEPLOYED` (also when partial, unhealthy or at zero), `UNDEPLOYING` or `EXPIRED`."),
			"status_message":          resultString("Why it is short of its minimum, blocked from its target or expired. Empty otherwise."),
			"available_replica_count": resultCount("How many replicas are ready."),
			"target_replica_count":    resultCount("How many the scaler wants."),
			"scaling_notes": schema.ListAttribute{
				Computed: true, ElementType: types.StringType,
				MarkdownDescription: "Signals that are absent, stale or pinned, a machine that the server cannot fill, and a replica that cannot be stopped.",
			},
			"expire_time": resultString("When it expires or expired, in RFC 3339."),
		},
	}
}

func (s deploymentState) validate() ebb.Violations {
	broken := s.toAPI().Validate()
	for i := range broken {
		v := &broken[i] // scaling is written out only for automatic resources
		v.Field, v.Given = strings.Replace(v.Field, "scaling.", "automatic_resources.", 1), strings.Replace(v.Given, "scaling.", "automatic_resources.", 1)
	}
	for name, value := range s.Timeouts.Attributes() {
		if text, ok := value.(types.String); ok && name != "delete" {
			timeout, _ := time.ParseDuration(text.ValueString()) // its own validator reports what is no duration
			broken.Check("timeouts."+name, ebb.CheckDeadline(ebb.Duration(timeout)))
		}
	}
	return broken
}

func (s deploymentState) toAPI() ebb.DeployedModel {
	d := ebb.DeployedModel{
		Settings: ebb.Settings{
			DisplayName: s.DisplayName, Model: s.Model, AutoscalingSpec: s.AutoscalingSpec, Pools: s.Pools,
			MaxConcurrency: s.MaxConcurrency, DisableContainerLogging: isFalse(s.ContainerLogging),
		},
		Resources: ebb.Resources{
			MachineSpec: convert(s.MachineSpec, machineState.toAPI), Automatic: s.AutomaticResources != nil, Spot: s.Spot,
			FlexStart: convert(s.FlexStart, func(f flexStartState) ebb.FlexStart {
				return ebb.FlexStart{MaxRuntimeDuration: toDuration(f.MaxRuntimeDuration)}
			}),
		},
	}
	if a := s.AutomaticResources; a != nil {
		d.Scaling = ebb.Scaling{MinReplicaCount: new(cmp.Or(a.MinReplicaCount, 1)), MaxReplicaCount: cmp.Or(a.MaxReplicaCount, ebb.MaxReplicas)}
	}
	return d
}

// refreshed returns the state as the controller has it. What only Terraform knows is kept, and so is the
// configuration's way of saying the same machine.
func (s deploymentState) refreshed(d ebb.DeployedModel) deploymentState {
	if s.Endpoint == "" || s.toAPI().Machine() != d.Machine() { // an import has no endpoint yet
		s.MachineSpec = convert(d.MachineSpec, machineFromAPI)
	}
	s.AutoscalingSpec, s.AutomaticResources = d.AutoscalingSpec, nil
	if d.Automatic {
		s.AutoscalingSpec, s.AutomaticResources = "", &automaticState{d.Scaling.Min(), d.Scaling.Max()}
	}
	s.ID, s.Endpoint, s.DisplayName, s.Model = d.Name, d.Name.Parent(), d.DisplayName, d.Model
	s.Pools, s.Spot, s.MaxConcurrency, s.ContainerLogging = d.Pools, d.Spot, d.MaxConcurrency, new(!d.DisableContainerLogging)
	s.FlexStart = convert(d.FlexStart, func(f ebb.FlexStart) flexStartState { return flexStartState{fromDuration(f.MaxRuntimeDuration)} })

	s.State, s.StatusMessage, s.ExpireTime = d.State, d.Status.Message, fromTime(d.ExpireTime)
	s.AvailableReplicaCount, s.TargetReplicaCount = d.Status.AvailableReplicaCount, d.Status.TargetReplicaCount
	s.ScalingNotes = append([]string{}, d.Status.Notes...)
	return s
}

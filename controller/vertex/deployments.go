package vertex

import (
	"cmp"
	"math"
	"slices"
	"strings"

	pb "cloud.google.com/go/aiplatform/apiv1beta1/aiplatformpb"
	"cloud.google.com/go/longrunning/autogen/longrunningpb"

	"github.com/ebb-serving/terraform-provider-ebb/controller/service"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

func (c *call) deployModel(req *pb.DeployModelRequest) (*longrunningpb.Operation, error) {
	m := req.DeployedModel
	endpoint, err := parseName(ebb.KindEndpoint, "endpoint", req.Endpoint)
	if err != nil {
		return nil, err
	}
	if m.GetDedicatedResources() == nil && m.GetAutomaticResources() == nil {
		return nil, ebb.Invalid("deployed_model", "needs dedicated_resources or automatic_resources")
	}
	if m.EnableContainerLogging && m.DisableContainerLogging {
		return nil, ebb.Invalid("deployed_model.enable_container_logging", "cannot be set together with disable_container_logging")
	}
	model, err := c.viewModel("deployed_model.model", m.Model)
	if err != nil {
		return nil, err
	}
	d := ebb.DeployedModel{Settings: toSettings(m)}
	d.Model = model.Version.Name
	if d.Resources, err = toResources(m); err != nil {
		return nil, err
	}
	return c.started(c.service.DeployWith(c.ctx, endpoint, d, service.Launch{ID: m.Id, Traffic: toShares(endpoint, req.TrafficSplit)}, c.options()))
}

// mutableFields translate the paths of a mask.
var mutableFields = map[string]ebb.Mask{
	"display_name":              {"display_name"},
	"disable_container_logging": {"disable_container_logging"},
	"enable_container_logging":  {"disable_container_logging"},

	"automatic_resources.min_replica_count": {"scaling.min_replica_count"},
	"automatic_resources.max_replica_count": {"scaling.max_replica_count"},

	"dedicated_resources.min_replica_count":        {"scaling.min_replica_count"},
	"dedicated_resources.max_replica_count":        {"scaling.max_replica_count"},
	"dedicated_resources.required_replica_count":   {"scaling.required_replica_count"},
	"dedicated_resources.initial_replica_count":    {"scaling.initial_replica_count"},
	"dedicated_resources.autoscaling_metric_specs": {"scaling.metrics"},
	// By period, to keep the settings that only Terraform has.
	"dedicated_resources.scale_to_zero_spec":                       {"scaling.scale_to_zero.min_scaleup_period", "scaling.scale_to_zero.idle_scaledown_period"},
	"dedicated_resources.scale_to_zero_spec.min_scaleup_period":    {"scaling.scale_to_zero.min_scaleup_period"},
	"dedicated_resources.scale_to_zero_spec.idle_scaledown_period": {"scaling.scale_to_zero.idle_scaledown_period"},
}

func (c *call) mutateDeployedModel(req *pb.MutateDeployedModelRequest) (*longrunningpb.Operation, error) {
	m := req.DeployedModel
	name, err := parseDeployment(req.Endpoint, "deployed_model.id", m.GetId())
	if err != nil {
		return nil, err
	}
	masks, err := lookUpMask(req.UpdateMask, m, mutableFields)
	if err != nil {
		return nil, err
	}
	current, err := c.service.GetDeployment(c.ctx, name)
	if err != nil {
		return nil, err
	}

	patch, own, given := toSettings(m), "dedicated_resources", m.GetDedicatedResources() != nil
	if current.Automatic {
		own, given = "automatic_resources", m.GetAutomaticResources() != nil
	}
	for _, path := range req.UpdateMask.Paths {
		switch root, _, nested := strings.Cut(path, "."); {
		case nested && root != own:
			return nil, ebb.Invalid("update_mask", "deployed model %s has %s, and cannot change to %s; deploy the model again", name.ID(), own, root)
		case nested && !given:
			return nil, ebb.Invalid("deployed_model."+own, "is required: update_mask names its fields")
		case path == "enable_container_logging":
			patch.DisableContainerLogging = !m.EnableContainerLogging
		}
	}
	return c.started(c.service.UpdateDeployment(c.ctx, name, patch, slices.Concat(masks...), 0, c.options()))
}

func (c *call) undeployModel(req *pb.UndeployModelRequest) (*longrunningpb.Operation, error) {
	name, err := parseDeployment(req.Endpoint, "deployed_model_id", req.DeployedModelId)
	if err != nil {
		return nil, err
	}
	return c.started(c.service.UndeployUnused(c.ctx, name, toShares(name.Parent(), req.TrafficSplit), c.options()))
}

func parseDeployment(endpoint, field, id string) (ebb.Name, error) {
	parent, err := parseName(ebb.KindEndpoint, "endpoint", endpoint)
	var broken ebb.Violations
	broken.Check(field, ebb.KindDeployment.CheckID(id))
	return ebb.KindDeployment.Name(parent, id), cmp.Or(err, broken.Err())
}

// toSettings leaves out the model, which has to be looked up.
func toSettings(m *pb.DeployedModel) ebb.Settings {
	s := ebb.Settings{DisplayName: m.DisplayName, DisableContainerLogging: m.DisableContainerLogging}
	if a := m.GetAutomaticResources(); a != nil {
		s.Scaling = ebb.Scaling{MinReplicaCount: new(int(cmp.Or(a.MinReplicaCount, 1))), MaxReplicaCount: int(a.MaxReplicaCount)}
		return s
	}
	// On the wire a minimum of 0 is the same as none, so here scale to zero does come by omission.
	r := m.GetDedicatedResources()
	s.Scaling = ebb.Scaling{
		MinReplicaCount: new(int(r.GetMinReplicaCount())), MaxReplicaCount: int(r.GetMaxReplicaCount()),
		RequiredReplicaCount: int(r.GetRequiredReplicaCount()), InitialReplicaCount: int(r.GetInitialReplicaCount()),
		Metrics: mapAll(r.GetAutoscalingMetricSpecs(), func(m *pb.AutoscalingMetricSpec) ebb.Metric {
			return ebb.Metric{Name: m.MetricName, Target: float64(m.Target), Labels: m.MonitoredResourceLabels}
		}),
	}
	if z := r.GetScaleToZeroSpec(); z != nil {
		s.Scaling.ScaleToZero = &ebb.ScaleToZero{MinScaleupPeriod: toDuration(z.MinScaleupPeriod), IdleScaledownPeriod: toDuration(z.IdleScaledownPeriod)}
	}
	return s
}

func toResources(m *pb.DeployedModel) (ebb.Resources, error) {
	r := m.GetDedicatedResources()
	machine, err := toMachine(r.GetMachineSpec())
	out := ebb.Resources{MachineSpec: machine, Automatic: r == nil, Spot: r.GetSpot()}
	if runtime := r.GetFlexStart().GetMaxRuntimeDuration(); r.GetFlexStart() != nil {
		out.FlexStart = &ebb.FlexStart{MaxRuntimeDuration: toDuration(runtime)}
	}
	return out, err
}

func fromDeployment(d ebb.Deployment) *pb.DeployedModel {
	out := &pb.DeployedModel{
		Id: d.Name.ID(), Model: string(d.Model.Base()), ModelVersionId: d.Model.Version(), DisplayName: d.Title(), CreateTime: fromTime(d.CreateTime),
		DisableContainerLogging: d.DisableContainerLogging, EnableContainerLogging: !d.DisableContainerLogging,
		Status: &pb.DeployedModel_Status{
			Message: d.Status.Message, AvailableReplicaCount: int32(d.Status.AvailableReplicaCount), LastUpdateTime: fromTime(d.UpdateTime),
		},
	}
	s := d.Scaling
	if d.Automatic {
		out.PredictionResources = &pb.DeployedModel_AutomaticResources{
			AutomaticResources: &pb.AutomaticResources{MinReplicaCount: int32(s.Min()), MaxReplicaCount: int32(s.Max())},
		}
		return out
	}
	r := &pb.DedicatedResources{
		MachineSpec: fromMachine(d.Machine()), Spot: d.Spot, MinReplicaCount: int32(s.Min()), MaxReplicaCount: int32(s.Max()),
		RequiredReplicaCount: int32(s.RequiredReplicaCount), InitialReplicaCount: int32(s.InitialReplicaCount),
		AutoscalingMetricSpecs: mapAll(s.Metrics, func(m ebb.Metric) *pb.AutoscalingMetricSpec {
			return &pb.AutoscalingMetricSpec{
				MetricName: cmp.Or(m.Kind().FullName, m.Name), Target: int32(math.Ceil(m.WithDefaults().Target)), MonitoredResourceLabels: m.Labels,
			}
		}),
	}
	if z := s.Zero(); s.Min() == 0 || s.ScaleToZero != nil {
		r.ScaleToZeroSpec = &pb.DedicatedResources_ScaleToZeroSpec{
			MinScaleupPeriod: fromDuration(z.MinScaleupPeriod), IdleScaledownPeriod: fromDuration(z.IdleScaledownPeriod),
		}
	}
	if d.FlexStart != nil {
		r.FlexStart = &pb.FlexStart{MaxRuntimeDuration: fromDuration(d.FlexStart.MaxRuntimeDuration)}
	}
	out.PredictionResources = &pb.DeployedModel_DedicatedResources{DedicatedResources: r}
	return out
}

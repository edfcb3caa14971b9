package vertex

import (
	"cmp"
	"maps"
	"slices"

	pb "cloud.google.com/go/aiplatform/apiv1beta1/aiplatformpb"
	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/ebb-serving/terraform-provider-ebb/controller/service"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// endpointFields copy each field that a caller can set.
var endpointFields = map[string]func(to *ebb.Endpoint, from *pb.Endpoint){
	"display_name":               func(to *ebb.Endpoint, from *pb.Endpoint) { to.DisplayName = from.GetDisplayName() },
	"description":                func(to *ebb.Endpoint, from *pb.Endpoint) { to.Description = from.GetDescription() },
	"labels":                     func(to *ebb.Endpoint, from *pb.Endpoint) { to.Labels = from.GetLabels() },
	"dedicated_endpoint_enabled": func(to *ebb.Endpoint, from *pb.Endpoint) { to.Shared = !from.GetDedicatedEndpointEnabled() },
	"traffic_split": func(to *ebb.Endpoint, from *pb.Endpoint) {
		to.Traffic.Targets = toShares(to.Name, from.GetTrafficSplit())
	},

	"client_connection_config":                   copyInferenceTimeout,
	"client_connection_config.inference_timeout": copyInferenceTimeout,
}

func copyInferenceTimeout(to *ebb.Endpoint, from *pb.Endpoint) {
	to.InferenceTimeout = toDuration(from.GetClientConnectionConfig().GetInferenceTimeout())
}

func (c *call) createEndpoint(req *pb.CreateEndpointRequest) (*longrunningpb.Operation, error) {
	parent, err := parseName(ebb.KindLocation, "parent", req.Parent)
	if err := cmp.Or(err, required("endpoint.display_name", req.Endpoint.GetDisplayName())); err != nil {
		return nil, err
	}
	var e ebb.Endpoint
	for _, set := range endpointFields {
		set(&e, req.Endpoint)
	}
	if len(e.Traffic.Targets) > 0 {
		return nil, ebb.Invalid("endpoint.traffic_split", "must be empty: a new endpoint has no deployed models")
	}
	e, err = c.service.CreateEndpoint(c.ctx, parent, req.EndpointId, e, c.options())
	return c.done(ebb.VerbCreate, e.Name, err)
}

func (c *call) getEndpoint(req *pb.GetEndpointRequest) (*pb.Endpoint, error) {
	name, err := parseName(ebb.KindEndpoint, "name", req.Name)
	if err != nil {
		return nil, err
	}
	e, err := c.service.ViewEndpoint(c.ctx, name)
	return c.fromEndpoint(e), err
}

func (c *call) listEndpoints(req *pb.ListEndpointsRequest) (*pb.ListEndpointsResponse, error) {
	parent, err := parseName(ebb.KindLocation, "parent", req.Parent)
	if err != nil {
		return nil, err
	}
	endpoints, next, err := list(req, c.orderBy, func(p service.Paging) (ebb.Page[*pb.Endpoint], error) {
		page, err := c.service.ViewEndpoints(c.ctx, parent, p)
		return mapPage(page, c.fromEndpoint), err
	})
	return &pb.ListEndpointsResponse{Endpoints: endpoints, NextPageToken: next}, err
}

func (c *call) updateEndpoint(req *pb.UpdateEndpointRequest) (*pb.Endpoint, error) {
	name, err := c.editEndpoint(req.Endpoint, req.UpdateMask)
	if err != nil {
		return nil, err
	}
	return c.getEndpoint(&pb.GetEndpointRequest{Name: string(name)})
}

// updateEndpointLongRunning has no mask, so it changes the fields that are set.
func (c *call) updateEndpointLongRunning(req *pb.UpdateEndpointLongRunningRequest) (*longrunningpb.Operation, error) {
	mask := new(fieldmaskpb.FieldMask)
	for field := range req.Endpoint.ProtoReflect().Range {
		if endpointFields[string(field.Name())] != nil {
			mask.Paths = append(mask.Paths, string(field.Name()))
		}
	}
	if len(mask.Paths) == 0 {
		return nil, ebb.Invalid("endpoint", "sets no field that can be changed, such as client_connection_config")
	}
	name, err := c.editEndpoint(req.Endpoint, mask)
	return c.done(ebb.VerbEdit, name, err)
}

func (c *call) editEndpoint(patch *pb.Endpoint, mask *fieldmaskpb.FieldMask) (ebb.Name, error) {
	name, err := parseName(ebb.KindEndpoint, "endpoint.name", patch.GetName())
	if err != nil {
		return name, err
	}
	setters, err := lookUpMask(mask, patch, endpointFields)
	if err != nil {
		return name, err
	}
	_, err = c.service.EditEndpoint(c.ctx, name, ebb.ETag(patch.Etag), func(e *ebb.Endpoint) {
		for _, set := range setters {
			set(e, patch)
		}
	}, c.options())
	return name, err
}

func (c *call) deleteEndpoint(req *pb.DeleteEndpointRequest) (*longrunningpb.Operation, error) {
	name, err := parseName(ebb.KindEndpoint, "name", req.Name)
	if err == nil {
		_, err = c.service.DeleteSpentEndpoint(c.ctx, name, c.options())
	}
	return c.done(ebb.VerbDelete, name, err)
}

func toShares(endpoint ebb.Name, split map[string]int32) []ebb.Share {
	return mapAll(slices.Sorted(maps.Keys(split)), func(id string) ebb.Share {
		return ebb.Share{DeployedModel: ebb.KindDeployment.Name(endpoint, id), Percent: int(split[id])}
	})
}

// fromEndpoint shows a model from when its deploy has succeeded until it is undeployed or expires.
func (c *call) fromEndpoint(e service.EndpointView) *pb.Endpoint {
	out := &pb.Endpoint{
		Name: string(e.Name), DisplayName: cmp.Or(e.DisplayName, e.Name.ID()), Description: e.Description, Labels: e.Labels,
		Etag: string(e.ETag()), CreateTime: fromTime(e.CreateTime), UpdateTime: fromTime(e.UpdateTime), TrafficSplit: map[string]int32{},
	}
	if !e.Shared {
		// With no scheme, because the Python SDK adds its own.
		out.DedicatedEndpointEnabled, out.DedicatedEndpointDns = true, c.host
	}
	if e.InferenceTimeout != 0 {
		out.ClientConnectionConfig = &pb.ClientConnectionConfig{InferenceTimeout: fromDuration(e.InferenceTimeout)}
	}
	slices.SortStableFunc(e.Deployments, func(a, b ebb.Deployment) int { return a.CreateTime.Compare(b.CreateTime) })
	for _, d := range e.Deployments {
		if d.State != ebb.Deployed {
			continue
		}
		out.DeployedModels = append(out.DeployedModels, fromDeployment(d))
		if slices.ContainsFunc(e.Traffic.Targets, func(s ebb.Share) bool { return s.DeployedModel == d.Name }) {
			out.TrafficSplit[d.Name.ID()] = int32(e.Traffic.Percent(d.Name))
		}
	}
	return out
}

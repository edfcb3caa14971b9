package vertex

import (
	"cmp"
	"time"

	pb "cloud.google.com/go/aiplatform/apiv1beta1/aiplatformpb"
	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/ebb-serving/terraform-provider-ebb/controller/service"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// maxWait is under the time that a controller gives calls to finish when it stops. A caller must ask again in any case.
const maxWait = 25 * time.Second

func (c *call) getOperation(req *longrunningpb.GetOperationRequest) (*longrunningpb.Operation, error) {
	return c.started(c.findOperation(req.Name, 0))
}

func (c *call) waitOperation(req *longrunningpb.WaitOperationRequest) (*longrunningpb.Operation, error) {
	return c.started(c.findOperation(req.Name, min(toDuration(req.Timeout).Or(maxWait), maxWait)))
}

func (c *call) cancelOperation(req *longrunningpb.CancelOperationRequest) (*emptypb.Empty, error) {
	op, err := c.findOperation(req.Name, 0)
	if err == nil {
		_, err = c.service.CancelOperation(c.ctx, op.Name, service.Options{})
	}
	return &emptypb.Empty{}, err
}

func (c *call) deleteOperation(req *longrunningpb.DeleteOperationRequest) (*emptypb.Empty, error) {
	op, err := c.findOperation(req.Name, 0)
	if err == nil {
		_, err = c.service.DeleteOperation(c.ctx, op.Name, service.Options{})
	}
	return &emptypb.Empty{}, err
}

func (c *call) listOperations(req *longrunningpb.ListOperationsRequest) (*longrunningpb.ListOperationsResponse, error) {
	parent := ebb.Name(req.Name)
	location, err := parseName(ebb.KindLocation, "name", string(locationOf(parent)))
	if err != nil {
		return nil, err
	}
	ops, next, err := list(req, c.orderBy, func(p service.Paging) (shown ebb.Page[*longrunningpb.Operation], _ error) {
		page, err := c.service.ListOperations(c.ctx, location, p)
		for _, op := range page.Items {
			if err == nil && shownUnder(op, parent) {
				var one *longrunningpb.Operation
				one, err = c.fromOperation(op)
				shown.Items = append(shown.Items, one)
			}
		}
		shown.NextPageToken = page.NextPageToken
		return shown, err
	})
	return &longrunningpb.ListOperationsResponse{Operations: ops, NextPageToken: next}, err
}

func locationOf(name ebb.Name) ebb.Name { return ebb.Location(name.Project(), name.Location()) }

// findOperation takes an operation's name in this API, where it lies under what it acts on. The service keeps them
// all under their location.
func (c *call) findOperation(text string, wait time.Duration) (ebb.Operation, error) {
	asked := ebb.Name(text)
	name, err := parseName(ebb.KindOperation, "name", string(ebb.KindOperation.Name(locationOf(asked), asked.ID())))
	if err != nil {
		return ebb.Operation{}, err
	}
	op, err := c.service.WaitOperation(c.ctx, name, wait)
	if err == nil && !shownUnder(op, asked.Parent()) {
		err = ebb.Errorf(ebb.NotFound, "operation %.300q does not exist", asked)
	}
	return op, err
}

// owner returns what an operation's name starts with, or "" for those that a batch job makes for itself.
func owner(op ebb.Operation) ebb.Name {
	switch {
	case op.Verb == ebb.VerbDelete:
		return locationOf(op.Target)
	case op.Verb == ebb.VerbCreate || op.Verb == ebb.VerbEdit || op.Verb == ebb.VerbUpload:
		return op.Target.Base()
	case onEndpoint(op.Target):
		return op.Target.Parent()
	}
	return ""
}

func shownUnder(op ebb.Operation, parent ebb.Name) bool {
	return owner(op) != "" && (parent == owner(op) || parent == locationOf(op.Target))
}

// started shows the operation that a command returned.
func (c *call) started(op ebb.Operation, err error) (*longrunningpb.Operation, error) {
	if err != nil {
		return nil, err
	}
	return c.fromOperation(op)
}

// done makes an operation of a command that took effect at once. Some clients poll it even so.
func (c *call) done(verb ebb.Verb, target ebb.Name, err error) (*longrunningpb.Operation, error) {
	if err != nil {
		return nil, err
	}
	return c.started(c.service.RecordOperation(c.ctx, verb, target, c.options()))
}

// fromOperation uses the types of the version that started the operation: gcloud starts on v1 and polls on v1beta1.
func (c *call) fromOperation(op ebb.Operation) (*longrunningpb.Operation, error) {
	v := cmp.Or(version(op.Via), c.version, v1)
	failures, err := c.failuresOf(op)
	if err != nil {
		return nil, err
	}
	metadata, err := v.pack(metadataOf(op, failures))
	out := &longrunningpb.Operation{Name: string(ebb.KindOperation.Name(owner(op), op.Name.ID())), Metadata: metadata, Done: op.Done}
	if err != nil || !op.Done {
		return out, err
	}
	if op.Error != nil {
		out.Result = &longrunningpb.Operation_Error{Error: toStatus(op.Error)}
		return out, nil //nolint:nilerr // the operation failed, and not the call that reads it
	}
	response, err := c.responseOf(op)
	if err != nil {
		return nil, err
	}
	packed, err := v.pack(response)
	out.Result = &longrunningpb.Operation_Response{Response: packed}
	return out, err
}

// failuresOf returns the latest crash during a running operation. It is retried until the deadline, and meanwhile the
// endpoint does not list a new model, so the caller could see it nowhere else.
func (c *call) failuresOf(op ebb.Operation) ([]*statuspb.Status, error) {
	if op.Done {
		return nil, nil
	}
	d, err := c.service.GetDeployment(c.ctx, op.Target)
	if err != nil && ebb.CodeOf(err) != ebb.NotFound {
		return nil, err
	}
	if f := d.Status.LastFailure; f != nil && !f.Time.Before(op.CreateTime) {
		return []*statuspb.Status{toStatus(ebb.Errorf(ebb.Unavailable, "%s", cmp.Or(d.Status.Message, f.Message)))}, nil
	}
	return nil, nil
}

func metadataOf(op ebb.Operation, failures []*statuspb.Status) proto.Message {
	generic := &pb.GenericOperationMetadata{CreateTime: fromTime(op.CreateTime), UpdateTime: fromTime(op.UpdateTime), PartialFailures: failures}
	switch op.Verb {
	case ebb.VerbDeploy:
		return &pb.DeployModelOperationMetadata{GenericMetadata: generic, DeploymentStage: stageOf(op)}
	case ebb.VerbUpdate:
		return &pb.MutateDeployedModelOperationMetadata{GenericMetadata: generic}
	case ebb.VerbUndeploy:
		return &pb.UndeployModelOperationMetadata{GenericMetadata: generic}
	case ebb.VerbCreate:
		return &pb.CreateEndpointOperationMetadata{GenericMetadata: generic}
	case ebb.VerbEdit:
		return &pb.UpdateEndpointOperationMetadata{GenericMetadata: generic}
	case ebb.VerbUpload:
		return &pb.UploadModelOperationMetadata{GenericMetadata: generic}
	}
	return &pb.DeleteOperationMetadata{GenericMetadata: generic}
}

func stageOf(op ebb.Operation) pb.DeploymentStage {
	switch {
	case op.Error != nil && op.Error.Code == ebb.Cancelled:
		return pb.DeploymentStage_DEPLOYMENT_TERMINATED
	case op.Error != nil:
		return pb.DeploymentStage_FAILED_TO_DEPLOY
	case op.Done:
		return pb.DeploymentStage_SUCCESSFULLY_DEPLOYED
	case op.Awaits == ebb.WaitHost:
		return pb.DeploymentStage_ADDING_NODES_TO_CLUSTER
	case op.Awaits == ebb.WaitImage:
		return pb.DeploymentStage_GETTING_CONTAINER_IMAGE
	case op.Awaits == ebb.WaitLoad:
		return pb.DeploymentStage_STARTING_MODEL_SERVER
	}
	return pb.DeploymentStage_STARTING_DEPLOYMENT
}

// responseOf shows what an operation made as it is now. Of what is gone, only the name is left.
func (c *call) responseOf(op ebb.Operation) (proto.Message, error) {
	switch op.Verb {
	case ebb.VerbDelete:
		return &emptypb.Empty{}, nil
	case ebb.VerbUndeploy:
		return &pb.UndeployModelResponse{}, nil
	case ebb.VerbUpload:
		return &pb.UploadModelResponse{Model: string(op.Target.Base()), ModelVersionId: op.Target.Version()}, nil
	case ebb.VerbDeploy:
		deployed, err := c.deployedBy(op)
		return &pb.DeployModelResponse{DeployedModel: deployed}, err
	case ebb.VerbUpdate:
		deployed, err := c.deployedBy(op)
		return &pb.MutateDeployedModelResponse{DeployedModel: deployed}, err
	}
	e, err := c.service.ViewEndpoint(c.ctx, owner(op))
	if ebb.CodeOf(err) == ebb.NotFound {
		return &pb.Endpoint{Name: string(owner(op))}, nil
	}
	return c.fromEndpoint(e), err
}

func (c *call) deployedBy(op ebb.Operation) (*pb.DeployedModel, error) {
	d, err := c.service.ViewDeployment(c.ctx, op.Target)
	if ebb.CodeOf(err) == ebb.NotFound {
		return &pb.DeployedModel{Id: op.Target.ID()}, nil
	} else if err != nil {
		return nil, err
	}
	return fromDeployment(d), nil
}

package vertex

import (
	"cmp"
	"encoding/json"

	pb "cloud.google.com/go/aiplatform/apiv1beta1/aiplatformpb"
	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/ebb-serving/terraform-provider-ebb/controller/service"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

func (c *call) createJob(req *pb.CreateBatchPredictionJobRequest) (*pb.BatchPredictionJob, error) {
	parent, err := parseName(ebb.KindLocation, "parent", req.Parent)
	if err := cmp.Or(err, required("batch_prediction_job.display_name", req.BatchPredictionJob.GetDisplayName())); err != nil {
		return nil, err
	}
	job, err := toJob(req.BatchPredictionJob)
	if err != nil {
		return nil, err
	}
	model, err := c.viewModel("batch_prediction_job.model", req.BatchPredictionJob.Model)
	if err != nil {
		return nil, err
	}
	job.Model = model.Version.Name
	job, err = c.service.CreateBatchJob(c.ctx, parent, job, c.options())
	return fromJob(job), err
}

func (c *call) getJob(req *pb.GetBatchPredictionJobRequest) (*pb.BatchPredictionJob, error) {
	name, err := parseName(ebb.KindBatchJob, "name", req.Name)
	if err != nil {
		return nil, err
	}
	job, err := c.service.WaitBatchJob(c.ctx, name, 0)
	return fromJob(job), err
}

func (c *call) listJobs(req *pb.ListBatchPredictionJobsRequest) (*pb.ListBatchPredictionJobsResponse, error) {
	parent, err := parseName(ebb.KindLocation, "parent", req.Parent)
	if err != nil {
		return nil, err
	}
	jobs, next, err := list(req, c.orderBy, func(p service.Paging) (ebb.Page[*pb.BatchPredictionJob], error) {
		page, err := c.service.ListBatchJobs(c.ctx, parent, p)
		return mapPage(page, fromJob), err
	})
	return &pb.ListBatchPredictionJobsResponse{BatchPredictionJobs: jobs, NextPageToken: next}, err
}

func (c *call) cancelJob(req *pb.CancelBatchPredictionJobRequest) (*emptypb.Empty, error) {
	name, err := parseName(ebb.KindBatchJob, "name", req.Name)
	if err == nil {
		_, err = c.service.CancelBatchJob(c.ctx, name, c.options())
	}
	return &emptypb.Empty{}, err
}

func (c *call) deleteJob(req *pb.DeleteBatchPredictionJobRequest) (*longrunningpb.Operation, error) {
	name, err := parseName(ebb.KindBatchJob, "name", req.Name)
	if err == nil {
		_, err = c.service.DeleteBatchJob(c.ctx, name, c.options())
	}
	return c.done(ebb.VerbDelete, name, err)
}

// toJob leaves out the model, which has to be looked up.
func toJob(j *pb.BatchPredictionJob) (job ebb.BatchJob, err error) {
	if format := j.OutputConfig.GetPredictionsFormat(); format != ebb.FormatJSONL {
		return job, ebb.Invalid("output_config.predictions_format", "must be %q, not %.40q", ebb.FormatJSONL, format)
	}
	resources, instance := j.DedicatedResources, j.InstanceConfig
	job.Metadata, job.MaxReplicaCount = ebb.Metadata{DisplayName: j.DisplayName, Labels: j.Labels}, int(resources.GetMaxReplicaCount())
	job.BatchWork = ebb.BatchWork{
		Input: ebb.BatchInput{
			Format: j.InputConfig.GetInstancesFormat(),
			URIs:   mapAll(j.InputConfig.GetGcsSource().GetUris(), func(uri string) ebb.URI { return ebb.URI(uri) }),
		},
		Instance: ebb.InstanceConfig{
			Type: instance.GetInstanceType(), KeyField: instance.GetKeyField(),
			IncludedFields: instance.GetIncludedFields(), ExcludedFields: instance.GetExcludedFields(),
		},
		Output:               ebb.BatchOutput{URIPrefix: ebb.URI(j.OutputConfig.GetGcsDestination().GetOutputUriPrefix())},
		BatchSize:            int(j.ManualBatchTuningParameters.GetBatchSize()),
		StartingReplicaCount: int(resources.GetStartingReplicaCount()), Spot: resources.GetSpot(),
	}
	if parameters := j.ModelParameters.AsInterface(); parameters != nil {
		// Not protojson, whose spacing varies: this is the form that Terraform's jsonencode gives.
		if job.ModelParameters, err = json.Marshal(parameters); err != nil {
			return job, ebb.Invalid("model_parameters", "%v", err)
		}
	}
	job.MachineSpec, err = toMachine(resources.GetMachineSpec())
	return job, err
}

func fromJob(job ebb.BatchJob) *pb.BatchPredictionJob {
	out := &pb.BatchPredictionJob{
		Name: string(job.Name), DisplayName: cmp.Or(job.DisplayName, job.Name.ID()), Labels: job.Labels,
		Model: string(job.Model.Base()), ModelVersionId: job.Model.Version(),
		InputConfig: &pb.BatchPredictionJob_InputConfig{
			InstancesFormat: job.Input.Format,
			Source: &pb.BatchPredictionJob_InputConfig_GcsSource{
				GcsSource: &pb.GcsSource{Uris: mapAll(job.Input.URIs, func(uri ebb.URI) string { return string(uri) })},
			},
		},
		OutputConfig: &pb.BatchPredictionJob_OutputConfig{
			PredictionsFormat: ebb.FormatJSONL,
			Destination: &pb.BatchPredictionJob_OutputConfig_GcsDestination{
				GcsDestination: &pb.GcsDestination{OutputUriPrefix: string(job.Output.URIPrefix)},
			},
		},
		DedicatedResources: &pb.BatchDedicatedResources{
			MachineSpec: fromMachine(job.Deployment().Machine()), Spot: job.Spot,
			StartingReplicaCount: int32(job.Replicas()), MaxReplicaCount: int32(job.MaxReplicaCount),
		},
		ManualBatchTuningParameters: &pb.ManualBatchTuningParameters{BatchSize: int32(cmp.Or(job.BatchSize, ebb.DefaultBatchSize))},

		State: pb.JobState(pb.JobState_value["JOB_STATE_"+string(job.State)]), Error: toStatus(job.Error), PartialFailures: mapAll(job.PartialFailures, toStatus),
		CompletionStats: &pb.CompletionStats{SuccessfulCount: job.Stats.Successful, FailedCount: job.Stats.Failed, IncompleteCount: job.Stats.Incomplete},
		OutputInfo: &pb.BatchPredictionJob_OutputInfo{
			OutputLocation: &pb.BatchPredictionJob_OutputInfo_GcsOutputDirectory{GcsOutputDirectory: string(job.OutputDirectory)},
		},
		CreateTime: fromTime(job.CreateTime), UpdateTime: fromTime(job.UpdateTime), StartTime: fromTime(job.StartTime), EndTime: fromTime(job.EndTime),
	}
	if job.State == ebb.JobPartiallySucceeded { // the Python SDK does not take that as an end, and would wait for ever
		out.State = pb.JobState_JOB_STATE_SUCCEEDED
	}
	if i := job.Instance; i.Given() {
		out.InstanceConfig = &pb.BatchPredictionJob_InstanceConfig{
			InstanceType: i.Type, KeyField: i.KeyField, IncludedFields: i.IncludedFields, ExcludedFields: i.ExcludedFields,
		}
	}
	// A few things that are JSON, such as 1e999, are no Value.
	if parameters := new(structpb.Value); protojson.Unmarshal(job.ModelParameters, parameters) == nil {
		out.ModelParameters = parameters
	}
	return out
}

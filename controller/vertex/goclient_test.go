package vertex_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	v1pb "cloud.google.com/go/aiplatform/apiv1/aiplatformpb"
	aiplatform "cloud.google.com/go/aiplatform/apiv1beta1"
	pb "cloud.google.com/go/aiplatform/apiv1beta1/aiplatformpb"
	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"github.com/tidwall/gjson"
	"golang.org/x/oauth2"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/iterator"
	"google.golang.org/api/option"
	"google.golang.org/genproto/googleapis/api/httpbody"
	rpccode "google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/ebb-serving/terraform-provider-ebb/controller/gateway"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// google is Google's Go client, with a static token, pointed at a real controller.
type google struct {
	*aiplatform.EndpointClient
	models      *aiplatform.ModelClient
	predictions *aiplatform.PredictionClient
	jobs        *aiplatform.JobClient
}

func dial(t *testing.T, c rig.Credentials, rest bool) google {
	t.Helper()
	options := []option.ClientOption{option.WithTokenSource(oauth2.StaticTokenSource(&oauth2.Token{AccessToken: c.Token})), option.WithTelemetryDisabled()}
	if rest {
		options = append(options, option.WithEndpoint(c.Address))
		return google{
			open(t, aiplatform.NewEndpointRESTClient, options), open(t, aiplatform.NewModelRESTClient, options),
			open(t, aiplatform.NewPredictionRESTClient, options), open(t, aiplatform.NewJobRESTClient, options),
		}
	}
	options = append(options, option.WithEndpoint(strings.TrimPrefix(c.Address, "http://")),
		option.WithGRPCDialOption(grpc.WithTransportCredentials(insecure.NewCredentials())))
	return google{
		open(t, aiplatform.NewEndpointClient, options), open(t, aiplatform.NewModelClient, options),
		open(t, aiplatform.NewPredictionClient, options), open(t, aiplatform.NewJobClient, options),
	}
}

func open[C io.Closer](t *testing.T, newClient func(context.Context, ...option.ClientOption) (C, error), options []option.ClientOption) C {
	t.Helper()
	c := rigtest.Must(newClient(t.Context(), options...))(t)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func overBoth(t *testing.T, test func(t *testing.T, c *rigtest.Controller, g google, rest bool)) {
	t.Parallel()
	for name, rest := range map[string]bool{"REST": true, "gRPC": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := rigtest.Start(t)
			test(t, c, dial(t, c.Credentials, rest), rest)
		})
	}
}

// fails checks an error of either transport.
func fails(t *testing.T, err error, code ebb.Code, parts ...string) {
	t.Helper()
	if rest, ok := errors.AsType[*googleapi.Error](err); ok {
		equal(t, gjson.Get(rest.Body, "error.status").Str, string(code))
	} else {
		equal(t, rpccode.Code(status.Code(err)).String(), string(code))
	}
	rigtest.Contains(t, fmt.Sprint(err), parts...)
}

func jsonBody(text string) *httpbody.HttpBody {
	return &httpbody.HttpBody{ContentType: "application/json", Data: []byte(text)}
}

func TestTheGoClientTakesAModelThroughItsLife(t *testing.T) {
	overBoth(t, func(t *testing.T, c *rigtest.Controller, g google, rest bool) {
		ctx := t.Context()
		uploaded := rigtest.Must(rigtest.Must(g.models.UploadModel(ctx, &pb.UploadModelRequest{Parent: here, Model: &pb.Model{
			DisplayName: "echo", ArtifactUri: "gs://models/echo", ContainerSpec: &pb.ModelContainerSpec{Command: []string{rigtest.TestServer(t)}},
		}}))(t).Wait(ctx))(t)
		e := rigtest.Must(rigtest.Must(g.CreateEndpoint(ctx, &pb.CreateEndpointRequest{
			Parent: here, Endpoint: &pb.Endpoint{DisplayName: "echo", DedicatedEndpointEnabled: true},
		}))(t).Wait(ctx))(t)
		equal(t, "http://"+e.DedicatedEndpointDns, c.Address)

		resources := &pb.DedicatedResources{MinReplicaCount: 1}
		wanted := &pb.DeployedModel{Model: uploaded.Model, PredictionResources: &pb.DeployedModel_DedicatedResources{DedicatedResources: resources}}
		deploying := rigtest.Must(g.DeployModel(ctx, &pb.DeployModelRequest{Endpoint: e.Name, DeployedModel: wanted, TrafficSplit: map[string]int32{"0": 100}}))(t)
		wanted.Id = rigtest.Must(deploying.Wait(ctx))(t).DeployedModel.Id
		equal(t, rigtest.Must(deploying.Metadata())(t).DeploymentStage, pb.DeploymentStage_SUCCESSFULLY_DEPLOYED)
		equal(t, c.Ask(ebb.Name(e.Name)).Env["AIP_STORAGE_URI"], "gs://models/echo")

		ask := &pb.PredictRequest{Endpoint: e.Name, Instances: []*structpb.Value{structpb.NewStringValue("marée"), structpb.NewNumberValue(7)}}
		answer := &pb.PredictResponse{Predictions: ask.Instances, DeployedModelId: wanted.Id, Model: uploaded.Model, ModelVersionId: "1", ModelDisplayName: "echo"}
		equal(t, rigtest.Must(g.predictions.Predict(ctx, ask))(t), answer)

		// Down to zero, and woken by a prediction.
		moment := durationpb.New(500 * time.Millisecond)
		resources.MinReplicaCount, resources.ScaleToZeroSpec = 0, &pb.DedicatedResources_ScaleToZeroSpec{MinScaleupPeriod: moment, IdleScaledownPeriod: moment}
		rigtest.Must(rigtest.Must(g.MutateDeployedModel(ctx, &pb.MutateDeployedModelRequest{
			Endpoint: e.Name, DeployedModel: wanted,
			UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"dedicated_resources.min_replica_count", "dedicated_resources.scale_to_zero_spec"}},
		}))(t).Wait(ctx))(t)
		c.AwaitReplicas(ebb.KindDeployment.Name(ebb.Name(e.Name), wanted.Id), 0)
		_, err := g.predictions.Predict(ctx, ask)
		fails(t, err, ebb.ResourceExhausted, gateway.NotReadyMessage)
		if !rest {
			rigtest.Contains(t, fmt.Sprint(status.Convert(err).Details()), "retry_delay")
		}
		rigtest.Eventually(t, func() error {
			_, err := g.predictions.Predict(ctx, ask)
			return err
		})

		e.DisplayName = "renamed"
		update := &pb.UpdateEndpointRequest{Endpoint: e, UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"display_name"}}}
		_, err = g.UpdateEndpoint(ctx, update)
		fails(t, err, ebb.Aborted, "etag")
		e.Etag = rigtest.Must(g.GetEndpoint(ctx, &pb.GetEndpointRequest{Name: e.Name}))(t).Etag
		rigtest.Must(g.UpdateEndpoint(ctx, update))(t)
		equal(t, rigtest.Must(g.ListEndpoints(ctx, &pb.ListEndpointsRequest{Parent: here, Filter: `display_name="renamed"`}).Next())(t).Name, e.Name)

		rigtest.Must(rigtest.Must(g.UndeployModel(ctx, &pb.UndeployModelRequest{Endpoint: e.Name, DeployedModelId: wanted.Id}))(t).Wait(ctx))(t)
		equal(t, rigtest.Must(g.DeleteEndpoint(ctx, &pb.DeleteEndpointRequest{Name: e.Name}))(t).Wait(ctx), nil)
		equal(t, rigtest.Must(g.models.DeleteModel(ctx, &pb.DeleteModelRequest{Name: uploaded.Model}))(t).Wait(ctx), nil)
		_, err = g.predictions.Predict(ctx, ask)
		fails(t, err, ebb.NotFound, "does not exist")
	})
}

func TestTheGoClientSendsRawBodiesAndReadsStreams(t *testing.T) {
	overBoth(t, func(t *testing.T, c *rigtest.Controller, g google, rest bool) {
		ctx, endpoint := t.Context(), string(c.Endpoint("e"))
		model := rigtest.Create(c.API, ebb.KindModel, "m", ebb.Model{Runtime: ebb.Runtime{Container: ebb.Container{
			Command: []string{rigtest.TestServer(t)}, PredictRoute: "/v1/chat/completions", OpenAIBase: "/v1",
		}}})
		c.MustDeploy(ebb.Name(endpoint), ebb.DeployedModel{Settings: ebb.Settings{Model: model.VersionName}})
		raw := func(text string) (*httpbody.HttpBody, error) {
			return g.predictions.RawPredict(ctx, &pb.RawPredictRequest{Endpoint: endpoint, HttpBody: jsonBody(text)})
		}

		// Past gRPC's usual limit of 4 MiB, and with a number that a double would round.
		reply := rigtest.Must(raw(`{"instances": [9007199254740993], "padding": "` + strings.Repeat("x", 5<<20) + `"}`))(t)
		equal(t, []string{reply.ContentType, gjson.GetBytes(reply.Data, "predictions").Raw}, []string{"application/json", "[9007199254740993]"})
		_, err := raw(strings.Repeat("x", ebb.DedicatedMaxBytes+1))
		fails(t, err, ebb.InvalidArgument, "larger than the endpoint's limit")
		_, err = raw("?")
		if passedOn, ok := errors.AsType[*googleapi.Error](err); ok {
			rigtest.Contains(t, passedOn.Body, "invalid character")
		} else {
			fails(t, err, ebb.InvalidArgument, "status 400", "invalid character")
		}

		chat := rigtest.Must(g.predictions.ChatCompletions(ctx, &pb.ChatCompletionsRequest{Endpoint: endpoint, HttpBody: jsonBody(`{"instances": [8]}`)}))(t)
		rigtest.Contains(t, string(rigtest.Must(chat.Recv())(t).Data), `{"predictions":[8]`)

		// The first event arrives while the model holds back the rest.
		start := func() (stream pb.PredictionService_StreamRawPredictClient, cue string) {
			cue = filepath.Join(t.TempDir(), "cue")
			stream = rigtest.Must(g.predictions.StreamRawPredict(ctx, &pb.StreamRawPredictRequest{
				Endpoint: endpoint, HttpBody: jsonBody(fmt.Sprintf(`{"parameters": {"events": 2, "await": %q}}`, cue)),
			}))(t)
			equal(t, rigtest.Must(stream.Recv())(t).ContentType, "text/event-stream")
			return stream, cue
		}
		stream, cue := start()
		rigtest.Touch(t, cue)
		var text []byte
		for piece, err := stream.Recv(); !errors.Is(err, io.EOF); piece, err = stream.Recv() {
			text = append(text, rigtest.Must(piece, err)(t).Data...)
		}
		equal(t, []int{bytes.Count(text, []byte("data: ")), bytes.Count(text, []byte("[DONE]"))}, []int{2, 1})

		pid := c.Ask(ebb.Name(endpoint)).PID
		stream, _ = start()
		equal(t, rigtest.Must(os.FindProcess(pid))(t).Kill(), nil)
		if _, err = stream.Recv(); err == nil || errors.Is(err, io.EOF) {
			t.Errorf("a stream whose replica died gave %v", err)
		} else if !rest {
			fails(t, err, ebb.Unavailable, "did not finish its reply")
		}
	})
}

func TestTheGoClientRunsABatchJob(t *testing.T) {
	overBoth(t, func(t *testing.T, c *rigtest.Controller, g google, _ bool) {
		ctx, dir := t.Context(), t.TempDir()
		equal(t, os.WriteFile(filepath.Join(dir, "in.jsonl"), []byte("1\nnot JSON\n3\n"), 0o600), nil)
		wanted := &pb.BatchPredictionJob{}
		equal(t, protojson.Unmarshal(fmt.Appendf(nil, `{
			"displayName": "nightly", "model": %q, "modelParameters": {"log": "hello"}, "manualBatchTuningParameters": {"batchSize": 2},
			"inputConfig": {"instancesFormat": "jsonl", "gcsSource": {"uris": ["file://%[2]s/in.jsonl"]}},
			"outputConfig": {"predictionsFormat": "jsonl", "gcsDestination": {"outputUriPrefix": "file://%[2]s/out"}},
			"dedicatedResources": {"machineSpec": {"machineType": "e2-standard-2"}, "startingReplicaCount": 1, "maxReplicaCount": 5}
		}`, c.Model("m").Name, dir), wanted), nil)
		job := rigtest.Must(g.jobs.CreateBatchPredictionJob(ctx, &pb.CreateBatchPredictionJobRequest{Parent: string(rigtest.Here), BatchPredictionJob: wanted}))(t)
		await := func(state pb.JobState) {
			t.Helper()
			rigtest.Eventually(t, func() error {
				if job = rigtest.Must(g.jobs.GetBatchPredictionJob(ctx, &pb.GetBatchPredictionJobRequest{Name: job.Name}))(t); job.State != state {
					return fmt.Errorf("the job is %v", job)
				}
				return nil
			})
		}
		await(pb.JobState_JOB_STATE_SUCCEEDED)
		for field, value := range wanted.ProtoReflect().Range {
			if !job.ProtoReflect().Get(field).Equal(value) {
				t.Errorf("%s reads back differently: %v", field.Name(), job)
			}
		}
		equal(t, job.CompletionStats, &pb.CompletionStats{SuccessfulCount: 2, FailedCount: 1})
		equal(t, len(job.PartialFailures), 1)
		equal(t, len(rigtest.Must(os.ReadDir(strings.TrimPrefix(job.OutputInfo.GetGcsOutputDirectory(), "file://")))(t)), 2)

		wanted.Model = string(c.Model("slow", "-start-delay", "1h").VersionName)
		job = rigtest.Must(g.jobs.CreateBatchPredictionJob(ctx, &pb.CreateBatchPredictionJobRequest{Parent: string(rigtest.Here), BatchPredictionJob: wanted}))(t)
		equal(t, g.jobs.CancelBatchPredictionJob(ctx, &pb.CancelBatchPredictionJobRequest{Name: job.Name}), nil)
		await(pb.JobState_JOB_STATE_CANCELLED)
		cancelled := &pb.ListBatchPredictionJobsRequest{Parent: string(rigtest.Here), Filter: `state="JOB_STATE_CANCELLED"`}
		equal(t, rigtest.Must(g.jobs.ListBatchPredictionJobs(ctx, cancelled).Next())(t).Name, job.Name)
		equal(t, rigtest.Must(g.jobs.DeleteBatchPredictionJob(ctx, &pb.DeleteBatchPredictionJobRequest{Name: job.Name}))(t).Wait(ctx), nil)
		_, err := g.jobs.ListBatchPredictionJobs(ctx, cancelled).Next()
		equal(t, errors.Is(err, iterator.Done), true)
	})
}

func TestTheGoClientIsToldWhyItIsRefused(t *testing.T) {
	overBoth(t, func(t *testing.T, c *rigtest.Controller, g google, rest bool) {
		ctx, endpoint := t.Context(), string(c.Endpoint("e"))
		_, err := g.CreateEndpoint(ctx, &pb.CreateEndpointRequest{Parent: here, Endpoint: &pb.Endpoint{DisplayName: "x", Network: "n"}})
		fails(t, err, ebb.InvalidArgument, "endpoint.network: is not supported")
		_, err = g.predictions.Explain(ctx, &pb.ExplainRequest{Endpoint: endpoint})
		fails(t, err, ebb.Unimplemented, "Explain")
		_, err = g.models.ExportModel(ctx, &pb.ExportModelRequest{Name: here + "/models/m"})
		fails(t, err, ebb.Unimplemented, "ExportModel")

		stranger := dial(t, rig.Credentials{Address: c.Address, Token: "wrong"}, rest)
		_, err = stranger.GetEndpoint(ctx, &pb.GetEndpointRequest{Name: endpoint})
		fails(t, err, ebb.Unauthenticated, "token")
		_, err = stranger.predictions.RawPredict(ctx, &pb.RawPredictRequest{Endpoint: endpoint})
		fails(t, err, ebb.Unauthenticated, "token")
	})
}

func TestALoneGatewayServesPredictionsAndNothingElse(t *testing.T) {
	overBoth(t, func(t *testing.T, c *rigtest.Controller, _ google, rest bool) {
		endpoint := c.Endpoint("e")
		c.MustDeploy(endpoint, ebb.DeployedModel{Settings: ebb.Settings{Model: c.Model("m").VersionName}})
		g := dial(t, rigtest.StartGateway(t, c).Credentials, rest)
		reply := rigtest.Must(g.predictions.RawPredict(t.Context(), &pb.RawPredictRequest{Endpoint: string(endpoint), HttpBody: jsonBody(`{"instances": [3]}`)}))(t)
		holds(t, gjson.ParseBytes(reply.Data), "predictions", "[3]")
		_, err := g.GetEndpoint(t.Context(), &pb.GetEndpointRequest{Name: string(endpoint)})
		fails(t, err, ebb.NotFound, "this is a gateway")
	})
}

func TestV1IsServedInItsOwnTypesOverGRPC(t *testing.T) {
	t.Parallel()
	c := rigtest.Start(t)
	conn := rigtest.Must(grpc.NewClient(strings.TrimPrefix(c.Address, "http://"), grpc.WithTransportCredentials(insecure.NewCredentials())))(t)
	defer conn.Close()
	ctx, endpoints := metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer "+c.Token), v1pb.NewEndpointServiceClient(conn)
	first, second := string(c.Endpoint("a")), string(c.Endpoint("b"))

	op := rigtest.Must(endpoints.DeployModel(ctx, &v1pb.DeployModelRequest{Endpoint: first, DeployedModel: &v1pb.DeployedModel{
		Model: string(c.Model("m").Name), PredictionResources: &v1pb.DeployedModel_DedicatedResources{DedicatedResources: &v1pb.DedicatedResources{}},
	}}))(t)
	for !op.Done {
		op = rigtest.Must(longrunningpb.NewOperationsClient(conn).WaitOperation(ctx, &longrunningpb.WaitOperationRequest{Name: op.Name}))(t)
	}
	var response v1pb.DeployModelResponse
	equal(t, op.GetResponse().UnmarshalTo(&response), nil)
	// Unknown fields would make a difference.
	equal(t, response.DeployedModel.GetDedicatedResources(),
		&v1pb.DedicatedResources{MaxReplicaCount: 1, MachineSpec: &v1pb.MachineSpec{MachineType: "n1-standard-2"}})

	listed := rigtest.Must(endpoints.ListEndpoints(ctx, &v1pb.ListEndpointsRequest{Parent: string(rigtest.Here), OrderBy: "display_name desc"}))(t).Endpoints
	equal(t, []string{listed[0].Name, listed[1].Name}, []string{second, first})
	equal(t, protojson.Unmarshal([]byte(rigtest.Must(c.Send(http.MethodGet, "/v1/"+first, ""))(t).Body), new(v1pb.Endpoint)), nil)

	var header metadata.MD
	predictions := v1pb.NewPredictionServiceClient(conn)
	rigtest.Must(predictions.RawPredict(ctx, &v1pb.RawPredictRequest{Endpoint: first, HttpBody: jsonBody("{}")}, grpc.Header(&header)))(t)
	equal(t, header.Get("x-vertex-ai-deployed-model-id"), []string{response.DeployedModel.Id})
	_, err := predictions.RawPredict(ctx, &v1pb.RawPredictRequest{Endpoint: first + "/invoke/admin?"})
	fails(t, err, ebb.InvalidArgument, "not a full endpoint name")

	// As a client of a later release would send.
	newer := &v1pb.Endpoint{DisplayName: "x"}
	newer.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 900, protowire.VarintType), 1))
	_, err = endpoints.CreateEndpoint(ctx, &v1pb.CreateEndpointRequest{Parent: here, Endpoint: newer})
	fails(t, err, ebb.InvalidArgument, "endpoint.field 900")
}

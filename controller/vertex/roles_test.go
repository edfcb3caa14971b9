package vertex_test

import (
	"errors"
	"io"
	"strings"
	"testing"

	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/ebb-serving/terraform-provider-ebb/controller/vertex"
	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// roleCase is one method: who may call it, its REST form, and its request. A body of "*" is the whole request.
type roleCase struct{ allowed, line, body, request string }

const (
	viewers, deployers, invokers = rigtest.Viewers, rigtest.Deployers, rigtest.Invokers

	anEndpoint = `{"displayName": "e"}`
	aJob       = `{"displayName": "j", "model": "$L/models/real", "inputConfig": {"instancesFormat": "jsonl", "gcsSource": {"uris": ["file:///dev/null/in"]}},
		"outputConfig": {"predictionsFormat": "jsonl", "gcsDestination": {"outputUriPrefix": "file:///dev/null/out"}}}`
)

var roleCases = map[string]roleCase{
	"EndpointService/CreateEndpoint": {deployers, "POST $L/endpoints", anEndpoint, `{"parent": "$L", "endpoint": ` + anEndpoint + `}`},
	"EndpointService/GetEndpoint":    {viewers, "GET $E", "", `{"name": "$E"}`},
	"EndpointService/ListEndpoints":  {viewers, "GET $L/endpoints", "", `{"parent": "$L"}`},
	"EndpointService/UpdateEndpoint": {deployers, "PATCH $E?updateMask=displayName", anEndpoint, `{"endpoint": {"name": "$E"}, "updateMask": "displayName"}`},
	"EndpointService/DeleteEndpoint": {deployers, "DELETE $E", "", `{"name": "$E"}`},
	"EndpointService/UndeployModel":  {deployers, "POST $E:undeployModel", "*", `{"endpoint": "$E", "deployedModelId": "1"}`},
	"EndpointService/DeployModel": {deployers, "POST $E:deployModel", "*",
		`{"endpoint": "$E", "deployedModel": {"model": "$L/models/real", "automaticResources": {}}}`},

	"EndpointService/UpdateEndpointLongRunning": {deployers, "POST $E:update", "*", `{"endpoint": {"name": "$E", "displayName": "e"}}`},
	"EndpointService/MutateDeployedModel": {deployers, "POST $L/endpoints/real:mutateDeployedModel", "*",
		`{"endpoint": "$L/endpoints/real", "deployedModel": {"id": "$ID"}, "updateMask": "disableContainerLogging"}`},

	"ModelService/UploadModel": {deployers, "POST $L/models:upload", "*",
		`{"parent": "$L", "model": {"displayName": "m", "containerSpec": {"imageUri": "s:1"}}}`},
	"ModelService/GetModel":            {viewers, "GET $M", "", `{"name": "$M"}`},
	"ModelService/ListModels":          {viewers, "GET $L/models", "", `{"parent": "$L"}`},
	"ModelService/ListModelVersions":   {viewers, "GET $M:listVersions", "", `{"name": "$M"}`},
	"ModelService/UpdateModel":         {deployers, "PATCH $M?updateMask=displayName", "{}", `{"model": {"name": "$M"}, "updateMask": "displayName"}`},
	"ModelService/MergeVersionAliases": {deployers, "POST $M@1:mergeVersionAliases", "*", `{"name": "$M@1", "versionAliases": ["best"]}`},
	"ModelService/DeleteModelVersion":  {deployers, "DELETE $M@1:deleteVersion", "", `{"name": "$M@1"}`},
	"ModelService/DeleteModel":         {deployers, "DELETE $L/models/gone", "", `{"name": "$L/models/gone"}`},

	"JobService/CreateBatchPredictionJob": {rigtest.AllAdmins, "POST $L/batchPredictionJobs", aJob, `{"parent": "$L", "batchPredictionJob": ` + aJob + `}`},
	"JobService/GetBatchPredictionJob":    {viewers, "GET $J", "", `{"name": "$J"}`},
	"JobService/ListBatchPredictionJobs":  {viewers, "GET $L/batchPredictionJobs", "", `{"parent": "$L"}`},
	"JobService/CancelBatchPredictionJob": {deployers, "POST $J:cancel", "*", `{"name": "$J"}`},
	"JobService/DeleteBatchPredictionJob": {deployers, "DELETE $J", "", `{"name": "$J"}`},

	"Operations/GetOperation":    {viewers, "GET $O", "", `{"name": "$O"}`},
	"Operations/WaitOperation":   {viewers, "POST $O:wait", "*", `{"name": "$O"}`},
	"Operations/ListOperations":  {viewers, "GET $L/operations", "", `{"name": "$L"}`},
	"Operations/CancelOperation": {deployers, "POST $DONE:cancel", "*", `{"name": "$DONE"}`},
	"Operations/DeleteOperation": {deployers, "DELETE $RUNNING", "", `{"name": "$RUNNING"}`},

	"PredictionService/Predict":          {invokers, "POST $E:predict", "*", `{"endpoint": "$E", "instances": [1]}`},
	"PredictionService/RawPredict":       {invokers, "POST $E:rawPredict?$alt=json", "*", `{"endpoint": "$E", "httpBody": {"data": "e30="}}`},
	"PredictionService/StreamRawPredict": {invokers, "POST $E:streamRawPredict?$alt=json", "*", `{"endpoint": "$E", "httpBody": {"data": "e30="}}`},
}

func TestEveryRoleAgainstEveryMethodOverRESTAndGRPC(t *testing.T) {
	t.Parallel()
	for _, method := range vertex.Methods() {
		if roleCases[method].allowed == "" {
			t.Errorf("nothing says who may call %s", method)
		}
	}
	c, location := rigtest.Start(t), string(rigtest.ChatEndpoint.Parent())
	cast := c.NewCast()
	conn := rigtest.Must(grpc.NewClient(strings.TrimPrefix(c.Address, "http://"), grpc.WithTransportCredentials(insecure.NewCredentials())))(t)
	defer conn.Close()

	// Most calls name what does not exist, so that they change nothing. Those that read before they write need something to find.
	create := func(id string, args ...string) ebb.Operation {
		parent, runtime := ebb.Name(location), ebb.Runtime{Container: ebb.Container{Command: []string{rigtest.TestServer(t)}, Args: args}}
		model := rigtest.Must(client.Do[ebb.Model](t.Context(), c.Client, client.Create(ebb.KindModel, parent, id, ebb.Model{Runtime: runtime})))(t)
		endpoint := rigtest.Must(client.Do[ebb.Endpoint](t.Context(), c.Client, client.Create(ebb.KindEndpoint, parent, id, ebb.Endpoint{})))(t)
		return rigtest.Must(c.Deploy(t.Context(), endpoint.Name, ebb.DeployedModel{Settings: ebb.Settings{Model: model.VersionName}}, 0))(t)
	}
	done, running := create("real"), create("slow", "-start-delay", "1h")
	rigtest.Must(c.Finish(done, nil))(t)
	fill := strings.NewReplacer("$ID", done.Target.ID(), "$DONE", string(done.Name), "$RUNNING", string(running.Name), "$L", location,
		"$E", string(rigtest.ChatEndpoint), "$M", location+"/models/m",
		"$J", location+"/batchPredictionJobs/1", "$O", location+"/operations/1").Replace

	for method, row := range roleCases {
		verb, path, _ := strings.Cut(fill(row.line), " ")
		body := fill(strings.Replace(row.body, "*", row.request, 1))
		cast.Try(t, method+" over REST", row.allowed, func(as *rigtest.API, _ bool) int { return rigtest.Must(as.Send(verb, "/v1/"+path, body))(t).Status })

		procedure := procedureOf(method)
		found := rigtest.Must(protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(strings.Replace(procedure, "/", ".", 1))))(t)
		described := found.(protoreflect.MethodDescriptor)
		request := dynamicpb.NewMessage(described.Input())
		if err := protojson.Unmarshal([]byte(fill(row.request)), request); err != nil {
			t.Fatal(err)
		}
		cast.Try(t, method+" over gRPC", row.allowed, func(as *rigtest.API, _ bool) int {
			ctx := metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer "+as.Token)
			err := conn.Invoke(ctx, "/"+procedure, request, dynamicpb.NewMessage(described.Output()))
			if err == nil || errors.Is(err, io.EOF) {
				return 200
			}
			return ebb.Code(code.Code(status.Code(err)).String()).HTTPStatus()
		})
	}
}

package vertex_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	pb "cloud.google.com/go/aiplatform/apiv1beta1/aiplatformpb"
	"connectrpc.com/connect"
	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/protobuf/proto"

	"github.com/ebb-serving/terraform-provider-ebb/controller/gateway"
	"github.com/ebb-serving/terraform-provider-ebb/controller/vertex"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func zip(t *testing.T, data []byte) []byte {
	var zipped bytes.Buffer
	w := rigtest.Must(gzip.NewWriterLevel(&zipped, gzip.BestSpeed))(t)
	rigtest.Must(w.Write(data))(t)
	rigtest.Must(0, w.Close())(t)
	return zipped.Bytes()
}

func TestACompressedMessageIsInflatedOnlyUpToTheLimit(t *testing.T) {
	run(t, func(t *testing.T, d door) {
		d.setUp("serves")
		get := rigtest.Must(proto.Marshal(&pb.GetEndpointRequest{Name: here + "/endpoints/e"}))(t)
		status, _ := d.invoke("EndpointService/GetEndpoint", frame(1, zip(t, get)))
		equal(t, status, code.Code_OK)

		bomb := frame(1, bytes.Repeat(zip(t, make([]byte, 1<<20)), 300))
		refused := func(method string, limit int) {
			t.Helper()
			status, message := d.invoke(method, bomb)
			equal(t, status, code.Code_RESOURCE_EXHAUSTED)
			rigtest.Contains(t, message, fmt.Sprint("inflates to more than ", limit))
		}
		refused("EndpointService/GetEndpoint", 1<<20)
		refused("PredictionService/RawPredict", 20<<20+4<<10)

		d.Gateway.SetEndpoint(gateway.Endpoint{Name: ebb.Name(here + "/endpoints/large"), Limits: ebb.Limits{RequestBytes: 11 << 20}})
		refused("PredictionService/StreamRawPredict", 22<<20+4<<10)
		refused("PredictionService/Predict", 10<<20+4<<10)
	})
}

func TestAReplyWithTooManyValuesIsNotUnpacked(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(vertex.NewPrediction(gatewayFunc(func(w http.ResponseWriter, r *http.Request) {
		if w.WriteHeader(http.StatusOK); r.ContentLength > 0 {
			_, _ = io.WriteString(w, `{"predictions": [`+strings.Repeat("0,", 4_000_000)+"0]}")
		}
	})))
	defer server.Close()
	client := connect.NewClient[pb.PredictRequest, pb.PredictResponse](server.Client(), server.URL+pb.PredictionService_Predict_FullMethodName)
	_, err := client.CallUnary(t.Context(), connect.NewRequest(&pb.PredictRequest{Endpoint: here + "/endpoints/e"}))
	rigtest.Contains(t, fmt.Sprint(err), "more than 4000000 values", "RawPredict")
}

func TestDurationsAndAcceleratorsAreSpeltAsInEbbsOwnAPI(t *testing.T) {
	run(t, func(t *testing.T, d door) {
		d.setUp("serves")
		deployed := d.succeed("POST endpoints/e:deployModel", `{"deployedModel": {"model": "`+here+`/models/m", "dedicatedResources": {
			"machineSpec": {"machineType": "G2-Standard-4", "acceleratorType": "nvidia-l4"}, "minReplicaCount": 1}}}`)
		holds(t, deployed, "deployedModel.dedicatedResources.machineSpec", `{"machineType": "g2-standard-4", "acceleratorType": "NVIDIA_L4", "acceleratorCount": 1}`)

		upload := func(timeout string) string {
			return `{"model": {"displayName": "M", "containerSpec": {"command": ["a"], "deploymentTimeout": "` + timeout + `"}}}`
		}
		// Vertex AI stops at two hours. Here the deadline of a deploy has one limit, whichever API sets it.
		name := d.succeed("POST models:upload", upload("24h")).Get("model").Str
		holds(t, d.ok("GET /v1/"+name, ""), "containerSpec.deploymentTimeout", `"86400s"`)
		d.refused("POST models:upload", upload("86401s"), ebb.InvalidArgument, "container_spec.deployment_timeout: must be at most 24h")
	})
}

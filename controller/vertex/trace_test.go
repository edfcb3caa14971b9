package vertex_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"cloud.google.com/go/aiplatform/apiv1beta1/aiplatformpb"
	"connectrpc.com/connect"

	"github.com/ebb-serving/terraform-provider-ebb/controller/vertex"
)

// gatewayFunc stands in for a gateway whose endpoints have the default limits.
type gatewayFunc http.HandlerFunc

func (f gatewayFunc) ServeHTTP(w http.ResponseWriter, r *http.Request) { f(w, r) }

func (gatewayFunc) LargestRequest() int { return 0 }

func TestTraceHeadersReachTheGatewayFromGRPC(t *testing.T) {
	const parent = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
	var last atomic.Pointer[http.Header]
	server := httptest.NewUnstartedServer(vertex.NewPrediction(gatewayFunc(func(w http.ResponseWriter, r *http.Request) {
		last.Store(&r.Header)
		w.WriteHeader(http.StatusOK)
		_, _ = io.WriteString(w, `{"predictions": []}`)
	})))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()

	request := connect.NewRequest(&aiplatformpb.PredictRequest{Endpoint: here + "/endpoints/e"})
	request.Header().Set("Traceparent", parent)
	request.Header().Set("Tracestate", "a=1")
	client := connect.NewClient[aiplatformpb.PredictRequest, aiplatformpb.PredictResponse](
		server.Client(), server.URL+aiplatformpb.PredictionService_Predict_FullMethodName, connect.WithGRPC())
	if _, err := client.CallUnary(t.Context(), request); err != nil {
		t.Fatal(err)
	}
	header := last.Load()
	equal(t, header.Get("Traceparent")+" "+header.Get("Tracestate"), parent+" a=1")
}

package vertex_test

import (
	"bytes"
	"encoding/binary"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"cloud.google.com/go/aiplatform/apiv1beta1/aiplatformpb"
	"google.golang.org/protobuf/proto"

	"github.com/ebb-serving/terraform-provider-ebb/controller/vertex"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func TestGRPCReplyIsNotCompressedJustBecauseTheCallerCouldTakeIt(t *testing.T) {
	answer := strings.Repeat("plain ", 1000)
	prediction := vertex.NewPrediction(gatewayFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusOK)
		_, _ = io.WriteString(w, answer)
	}))
	message := rigtest.Must(proto.Marshal(&aiplatformpb.RawPredictRequest{Endpoint: here + "/endpoints/e"}))(t)
	frame := append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
	request := httptest.NewRequest(http.MethodPost, aiplatformpb.PredictionService_RawPredict_FullMethodName, bytes.NewReader(frame))
	request.Header = http.Header{"Content-Type": {"application/grpc"}, "Grpc-Accept-Encoding": {"gzip"}}

	reply := httptest.NewRecorder()
	prediction.ServeHTTP(reply, request)
	if !strings.Contains(reply.Body.String(), answer) {
		t.Errorf("the reply is %.80q, with %v", reply.Body, reply.Header())
	}
}

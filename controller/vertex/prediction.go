package vertex

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	pb "cloud.google.com/go/aiplatform/apiv1beta1/aiplatformpb"
	"connectrpc.com/connect"
	"google.golang.org/genproto/googleapis/api/httpbody"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/ebb-serving/terraform-provider-ebb/controller/gateway"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// uploadTime is how long a caller with a token has to send its message.
const uploadTime = 2 * time.Minute

// Gateway is what Prediction needs of a gateway.Gateway.
type Gateway interface {
	http.Handler
	LargestRequest() int
}

// Prediction is the http.Handler for the requests that Predicts accepts. It unwraps each and hands it to the gateway
// with the caller's token, so it needs no guard, and its predictions are counted, held and limited as any other.
type Prediction struct{ gateway Gateway }

// NewPrediction returns the prediction service over a gateway.
func NewPrediction(gateway Gateway) *Prediction { return &Prediction{gateway} }

// exchange is one call to Prediction.
type exchange struct {
	gateway Gateway
	w       http.ResponseWriter
	r       *http.Request
}

func (p *Prediction) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := exchange{p.gateway, w, r}
	gateway.ExpectBody(w, r, time.Now())
	err := x.authenticate()
	if err == nil {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(uploadTime)) // every real connection supports it
		if isGRPC(r) {
			err = x.serveGRPC()
		} else {
			err = x.serveWrapped()
		}
	}
	if err != nil {
		WriteError(w, r, err)
	}
}

// authenticate keeps a stranger's message from being read. The gateway checks a token before it looks at the route,
// so it is asked for none.
func (x exchange) authenticate() error {
	if err := x.relay(x.request(x.r.Context(), "", nil), nil).err(); ebb.CodeOf(err) == ebb.Unauthenticated {
		return err
	}
	return nil
}

// request makes the gateway's request, with the caller's own headers. The path follows the version.
func (x exchange) request(ctx context.Context, path string, body *httpbody.HttpBody) *http.Request {
	r := x.r.WithContext(ctx)
	r.Method, r.URL, r.Header = http.MethodPost, &url.URL{Path: "/v1/" + path}, x.r.Header.Clone()
	r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body.GetData())), int64(len(body.GetData()))
	maps.DeleteFunc(r.Header, func(name string, _ []string) bool { // those that describe the wrapping
		return strings.HasPrefix(name, "Grpc-") || strings.HasPrefix(name, "Content-") || name == "Accept-Encoding"
	})
	if body.GetContentType() != "" {
		r.Header.Set("Content-Type", body.ContentType)
	}
	return r
}

func (x exchange) serveGRPC() error {
	procedure, limit := x.r.URL.Path, readAtMost(maxMessageBytes(x.gateway))
	var handler http.Handler
	switch _, method := cutProcedure(procedure); method {
	case "PredictionService/Predict":
		handler = connect.NewUnaryHandlerSimple(procedure, x.predict, readAtMost(maxPredictBytes))
	case "PredictionService/RawPredict":
		handler = connect.NewUnaryHandlerSimple(procedure, x.rawPredict, limit)
	case "PredictionService/StreamRawPredict":
		handler = connect.NewServerStreamHandlerSimple(procedure, streamFrom[pb.StreamRawPredictRequest](x, streamRoute), limit)
	case "PredictionService/ChatCompletions":
		handler = connect.NewServerStreamHandlerSimple(procedure, streamFrom[pb.ChatCompletionsRequest](x, chatRoute), limit)
	default:
		return errUnimplemented(method)
	}
	handler.ServeHTTP(x.w, x.r)
	return nil
}

// call has the gateway answer a gRPC call. With no send, the reply is returned whole.
func (x exchange) call(ctx context.Context, endpoint, route string, body *httpbody.HttpBody, send sender) (*httpbody.HttpBody, error) {
	if _, err := parseName(ebb.KindEndpoint, "endpoint", endpoint); err != nil {
		return nil, grpcError(err)
	}
	reply := x.relay(x.request(ctx, endpoint+route, body), send)
	if err := cmp.Or(ctx.Err(), reply.err()); err != nil {
		failure := grpcError(err)
		if seconds, err := strconv.Atoi(reply.header.Get("Retry-After")); err == nil {
			if detail, err := connect.NewErrorDetail(&errdetails.RetryInfo{RetryDelay: &durationpb.Duration{Seconds: int64(seconds)}}); err == nil {
				failure.AddDetail(detail)
			}
		}
		return nil, failure
	}
	return reply.piece(reply.body), nil
}

func (x exchange) predict(ctx context.Context, req *pb.PredictRequest) (*pb.PredictResponse, error) {
	data, err := protojson.Marshal(&pb.PredictRequest{Instances: req.Instances, Parameters: req.Parameters})
	if err != nil {
		return nil, grpcError(ebb.Errorf(ebb.InvalidArgument, "the instances and parameters must be values that JSON has: %v", err))
	}
	body, err := x.call(ctx, req.Endpoint, predictRoute, &httpbody.HttpBody{ContentType: "application/json", Data: data}, nil)
	if err != nil {
		return nil, err
	}
	if mostValues(body.Data) > maxReplyValues {
		return nil, grpcError(ebb.Errorf(ebb.FailedPrecondition, "the model's reply has more than %d values. RawPredict returns any reply.", maxReplyValues))
	}
	reply := new(pb.PredictResponse)
	if err := (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(body.Data, reply); err != nil {
		return nil, grpcError(ebb.Errorf(ebb.FailedPrecondition,
			`the model's reply is not JSON such as {"predictions": […]}: %.200v. RawPredict returns any reply.`, err))
	}
	return reply, nil
}

func (x exchange) rawPredict(ctx context.Context, req *pb.RawPredictRequest) (*httpbody.HttpBody, error) {
	return x.call(ctx, req.Endpoint, rawRoute, req.HttpBody, nil)
}

func streamFrom[Req any, P interface {
	*Req
	GetEndpoint() string
	GetHttpBody() *httpbody.HttpBody
}](x exchange, route string) func(context.Context, *Req, *connect.ServerStream[httpbody.HttpBody]) error {
	return func(ctx context.Context, req *Req, stream *connect.ServerStream[httpbody.HttpBody]) error {
		_, err := x.call(ctx, P(req).GetEndpoint(), route, P(req).GetHttpBody(), stream.Send)
		return err
	}
}

// serveWrapped serves Google's generated REST clients. They take a single reply bare, and a stream as a JSON array.
func (x exchange) serveWrapped() error {
	endpoint, route, _ := cutEndpoint(x.r.URL.Path)
	wrapped := &pb.RawPredictRequest{HttpBody: &httpbody.HttpBody{}}
	var into proto.Message = wrapped
	if route == chatRoute {
		into = wrapped.HttpBody
	}
	limit := base64.StdEncoding.EncodedLen(maxMessageBytes(x.gateway))
	text, err := io.ReadAll(http.MaxBytesReader(x.w, x.r.Body, int64(limit)))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return ebb.Errorf(ebb.InvalidArgument, "the request's body is larger than the endpoint's limit. A dedicated endpoint can raise max_request_bytes.")
	}
	if err == nil {
		err = protojson.Unmarshal(text, into)
	}
	if err != nil {
		return ebb.Errorf(ebb.InvalidArgument, "with $alt the body must be a %s; leave $alt out to send it bare: %.200v", proto.MessageName(into).Name(), err)
	}

	r := x.request(x.r.Context(), endpoint+route, wrapped.HttpBody)
	if route == rawRoute {
		x.gateway.ServeHTTP(x.w, r)
		return nil
	}
	caller, separator := http.NewResponseController(x.w), "["
	x.w.Header().Set("Content-Type", "application/json")
	reply := x.relay(r, func(piece *httpbody.HttpBody) error {
		text, err := protojson.Marshal(piece)
		if err == nil {
			_, err = x.w.Write(append([]byte(separator), text...))
		}
		separator = ","
		return cmp.Or(err, caller.Flush())
	})
	switch err := reply.err(); {
	case separator == "[" && err != nil:
		return err
	case separator == "[":
		writeJSON(x.w, http.StatusOK, []byte("[]"))
	case err != nil:
		_ = caller.SetWriteDeadline(time.Unix(1, 0)) // which breaks the connection, so that the part is not taken for the whole
	default:
		_, _ = io.WriteString(x.w, "]") // it fails only if the caller has left
	}
	return nil
}

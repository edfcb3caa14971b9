package vertex

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"strings"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/ebb-serving/terraform-provider-ebb/controller/service"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Management is the http.Handler for the requests that Manages accepts. The caller authenticates them before it.
type Management struct {
	service *service.Service
	log     *slog.Logger
	methods map[string]method
}

// NewManagement returns the API over a service.
func NewManagement(s *service.Service, log *slog.Logger) *Management {
	return &Management{service: s, log: log, methods: map[string]method{
		"EndpointService/CreateEndpoint":            unary((*call).createEndpoint),
		"EndpointService/GetEndpoint":               unary((*call).getEndpoint),
		"EndpointService/ListEndpoints":             unary((*call).listEndpoints),
		"EndpointService/UpdateEndpoint":            unary((*call).updateEndpoint),
		"EndpointService/UpdateEndpointLongRunning": unary((*call).updateEndpointLongRunning),
		"EndpointService/DeleteEndpoint":            unary((*call).deleteEndpoint),
		"EndpointService/DeployModel":               unary((*call).deployModel),
		"EndpointService/MutateDeployedModel":       unary((*call).mutateDeployedModel),
		"EndpointService/UndeployModel":             unary((*call).undeployModel),

		"ModelService/UploadModel":         unary((*call).uploadModel),
		"ModelService/GetModel":            unary((*call).getModel),
		"ModelService/ListModels":          unary((*call).listModels),
		"ModelService/ListModelVersions":   unary((*call).listModelVersions),
		"ModelService/UpdateModel":         unary((*call).updateModel),
		"ModelService/MergeVersionAliases": unary((*call).mergeVersionAliases),
		"ModelService/DeleteModelVersion":  unary((*call).deleteModelVersion),
		"ModelService/DeleteModel":         unary((*call).deleteModel),

		"JobService/CreateBatchPredictionJob": unary((*call).createJob),
		"JobService/GetBatchPredictionJob":    unary((*call).getJob),
		"JobService/ListBatchPredictionJobs":  unary((*call).listJobs),
		"JobService/CancelBatchPredictionJob": unary((*call).cancelJob),
		"JobService/DeleteBatchPredictionJob": unary((*call).deleteJob),

		"Operations/GetOperation":    unary((*call).getOperation),
		"Operations/WaitOperation":   unary((*call).waitOperation),
		"Operations/ListOperations":  unary((*call).listOperations),
		"Operations/CancelOperation": unary((*call).cancelOperation),
		"Operations/DeleteOperation": unary((*call).deleteOperation),
	}}
}

// call is what a method knows of a request besides its message.
type call struct {
	*Management
	ctx     context.Context
	version version
	host    string // as the caller reached it
	orderBy string
}

func (c *call) options() service.Options { return service.Options{Via: string(c.version)} }

// method is one method of the API, for either transport.
type method struct {
	newRequest func() proto.Message
	run        func(*call, proto.Message) (proto.Message, error)
	grpc       func(c *call, procedure string) http.Handler
}

// pointerTo is the pointer to a generated struct, which is what implements proto.Message.
type pointerTo[T any] interface {
	*T
	proto.Message
}

func unary[Req, Res any, PReq pointerTo[Req], PRes pointerTo[Res]](fn func(*call, PReq) (PRes, error)) method {
	run := func(c *call, request PReq) (reply PRes, err error) {
		if err := c.accept(request.ProtoReflect()); err != nil {
			return nil, err
		}
		if reply, err = fn(c, request); err == nil {
			c.version.project(reply.ProtoReflect())
		} else if asError(err).Code == ebb.Internal {
			c.log.ErrorContext(c.ctx, "request failed", "request", proto.MessageName(request).Name(), "error", err)
		}
		return reply, err
	}
	return method{
		newRequest: func() proto.Message { return PReq(new(Req)) },
		run:        func(c *call, request proto.Message) (proto.Message, error) { return run(c, request.(PReq)) },
		grpc: func(c *call, procedure string) http.Handler {
			return connect.NewUnaryHandlerSimple(procedure, func(ctx context.Context, request *Req) (*Res, error) {
				c.ctx = ctx // the request's, with the caller's deadline
				reply, err := run(c, request)
				if err != nil {
					return nil, grpcError(err)
				}
				return reply, nil
			}, readAtMost(maxBodyBytes))
		},
	}
}

// accept refuses what Ebb lacks. In an update only the fields that its mask names count, so there that is left to lookUpMask.
func (c *call) accept(request protoreflect.Message) error {
	c.orderBy = cmp.Or(takeOrderBy(request), c.orderBy)
	if request.Descriptor().Fields().ByName("update_mask") != nil {
		return nil
	}
	return refuseUnsupported(request).Err()
}

func (m *Management) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c := &call{Management: m, ctx: r.Context(), host: strings.ToValidUTF8(r.Host, "")}
	serve := c.serveREST
	if isGRPC(r) {
		serve = c.serveGRPC
	}
	if err := serve(w, r); err != nil {
		WriteError(w, r, err)
	}
}

func (c *call) serveGRPC(w http.ResponseWriter, r *http.Request) error {
	var name string
	c.version, name = cutProcedure(r.URL.Path)
	method, ok := c.methods[name]
	if !ok {
		return errUnimplemented(name)
	}
	method.grpc(c, r.URL.Path).ServeHTTP(w, r)
	return nil
}

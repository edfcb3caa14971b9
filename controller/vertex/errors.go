package vertex

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"connectrpc.com/connect"
	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// maxGRPCMessage keeps an error within the 8 KiB of metadata that gRPC clients take.
const maxGRPCMessage = 1500

// WriteError sends err as Google's clients expect it: as a status over gRPC, and otherwise in Google's JSON shape.
func WriteError(w http.ResponseWriter, r *http.Request, err error) {
	if isGRPC(r) {
		_ = connect.NewErrorWriter().Write(w, r, grpcError(err)) // it fails only if the caller has left
		return
	}
	e := asError(err)
	var reply struct {
		Error struct {
			ebb.Error
			Details []json.RawMessage `json:"details,omitempty"`
		} `json:"error"`
	}
	reply.Error.Error = ebb.Error{HTTPStatus: e.HTTPStatus, Code: e.Code, Message: e.Message}
	for _, detail := range toStatus(e).Details {
		text, _ := protojson.Marshal(detail) // it was packed a moment ago
		reply.Error.Details = append(reply.Error.Details, text)
	}
	if e.Code == ebb.Unauthenticated {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	body, _ := json.Marshal(reply) // strings and numbers always encode
	writeJSON(w, e.HTTPStatus, body)
}

func writeJSON(w http.ResponseWriter, status int, body []byte) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = w.Write(append(body, '\n')) // it fails only if the caller has left
}

// asError returns what the caller is told, with fields named as Vertex AI names them.
func asError(err error) *ebb.Error {
	e, ok := errors.AsType[*ebb.Error](err)
	switch {
	case errors.Is(err, context.Canceled):
		return ebb.Errorf(ebb.Cancelled, "the call was cancelled")
	case errors.Is(err, context.DeadlineExceeded) && !ok:
		return ebb.Errorf(ebb.DeadlineExceeded, "the call's deadline has passed")
	case !ok:
		return ebb.Errorf(ebb.Internal, "%v", err)
	case len(e.Violations) == 0:
		return e
	}
	renamed := ebb.Violations(mapAll(e.Violations, func(v ebb.Violation) ebb.Violation {
		return ebb.Violation{Field: vertexField(v.Field), Message: v.Message}
	}))
	e, _ = errors.AsType[*ebb.Error](renamed.Err())
	return e
}

// vertexField translates the name of a field, where the two APIs differ in more than nesting.
func vertexField(field string) string {
	if strings.HasPrefix(field, "targets") {
		return "traffic_split"
	}
	for _, names := range [][2]string{
		{"scaling.metrics", "autoscaling_metric_specs"}, {"scaling.scale_to_zero", "scale_to_zero_spec"}, {"scaling.", ""},
		{"container.image", "container_spec.image_uri"}, {"container.port", "container_spec.ports"}, {"container.", "container_spec."},
		{"input_config.uris", "input_config.gcs_source.uris"}, {"output_config.output_uri", "output_config.gcs_destination.output_uri"},
	} {
		if rest, ok := strings.CutPrefix(field, names[0]); ok {
			return names[1] + rest
		}
	}
	return field
}

// toStatus returns nil for nil.
func toStatus(e *ebb.Error) *statuspb.Status {
	if e == nil {
		return nil
	}
	s := &statuspb.Status{Code: cmp.Or(code.Code_value[string(e.Code)], int32(code.Code_UNKNOWN)), Message: strings.ToValidUTF8(e.Message, "\uFFFD")}
	fields := mapAll(e.Violations, func(v ebb.Violation) *errdetails.BadRequest_FieldViolation {
		return &errdetails.BadRequest_FieldViolation{Field: v.Field, Description: v.Message}
	})
	if detail, err := anypb.New(&errdetails.BadRequest{FieldViolations: fields}); err == nil && len(fields) > 0 {
		s.Details = append(s.Details, detail)
	}
	return s
}

func grpcError(err error) *connect.Error {
	s := toStatus(asError(err))
	failure := connect.NewError(connect.Code(s.Code), errors.New(strings.ToValidUTF8(s.Message[:min(len(s.Message), maxGRPCMessage)], "")))
	for _, packed := range s.Details {
		if detail, err := connect.NewErrorDetail(packed); err == nil && len(packed.Value) <= maxGRPCMessage {
			failure.AddDetail(detail)
		}
	}
	return failure
}

func errUnimplemented(method string) error {
	return ebb.Errorf(ebb.Unimplemented, `Ebb does not have the method %.200s. The guide "Coming from Vertex AI" lists what it has.`, method)
}

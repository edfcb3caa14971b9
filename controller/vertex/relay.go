package vertex

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/api/httpbody"

	"github.com/ebb-serving/terraform-provider-ebb/controller/gateway"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// maxErrorBytes is how much of a failed reply is kept.
const maxErrorBytes = 4 << 10

// sender passes on a piece of a stream. It does not keep the piece.
type sender func(*httpbody.HttpBody) error

// relay is the http.ResponseWriter that takes the gateway's reply, to be wrapped for the caller.
type relay struct {
	caller http.ResponseWriter
	send   sender // nil keeps the whole reply in body

	header   http.Header
	status   int
	body     []byte
	tooLarge bool
}

func (x exchange) relay(r *http.Request, send sender) *relay {
	reply := &relay{caller: x.w, send: send, header: http.Header{}}
	x.gateway.ServeHTTP(reply, r)
	return reply
}

func (r *relay) Header() http.Header { return r.header }

func (r *relay) WriteHeader(status int) {
	r.status = status
	for name, values := range r.header {
		if strings.HasPrefix(name, "X-Vertex-Ai-") || name == "Retry-After" {
			r.caller.Header()[name] = values
		}
	}
}

func (r *relay) succeeded() bool { return r.status/100 == 2 }

func (r *relay) Write(data []byte) (int, error) {
	switch {
	case !r.succeeded():
		r.body = append(r.body, data[:min(len(data), maxErrorBytes-len(r.body))]...)
	case r.send != nil:
		if err := r.send(r.piece(data)); err != nil {
			return 0, err
		}
	case len(r.body)+len(data) > ebb.MaxRequestBytes:
		r.tooLarge = true
		return 0, io.ErrShortWrite
	default:
		r.body = append(r.body, data...)
	}
	return len(data), nil
}

// SetWriteDeadline passes on the gateway's limit for a caller that stops reading. It declines to cut the caller off,
// which makes the gateway say why a reply broke.
func (r *relay) SetWriteDeadline(t time.Time) error {
	if time.Until(t) <= 0 {
		return errors.ErrUnsupported
	}
	return http.NewResponseController(r.caller).SetWriteDeadline(t)
}

func (r *relay) piece(data []byte) *httpbody.HttpBody {
	return &httpbody.HttpBody{ContentType: strings.ToValidUTF8(r.header.Get("Content-Type"), ""), Data: data}
}

// err returns the gateway's refusal or the model's, or why the reply is not whole.
func (r *relay) err() error {
	var refusal ebb.ErrorReply
	switch broke := r.header[http.TrailerPrefix+gateway.ErrorTrailer]; {
	case r.tooLarge:
		return ebb.Errorf(ebb.FailedPrecondition, "the model's reply is larger than the limit of %d bytes; StreamRawPredict has none", ebb.MaxRequestBytes)
	case len(broke) > 0:
		return ebb.Errorf(ebb.Unavailable, "%s", broke[0])
	case r.succeeded():
		return nil
	case r.header["X-Vertex-Ai-Deployed-Model-Id"] == nil && json.Unmarshal(r.body, &refusal) == nil && refusal.Error != nil:
		return refusal.Error
	}
	return ebb.Errorf(codeFor(r.status), "the model answered with status %d: %s", r.status, bytes.TrimSpace(r.body))
}

func codeFor(status int) ebb.Code {
	for _, c := range []ebb.Code{ebb.NotFound, ebb.Aborted, ebb.ResourceExhausted, ebb.Unimplemented, ebb.Unavailable, ebb.DeadlineExceeded} {
		if c.HTTPStatus() == status {
			return c
		}
	}
	if status/100 == 4 {
		return ebb.InvalidArgument
	}
	return ebb.Internal
}

package gateway

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/gateway/upstream"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const (
	// smallReply is the most that net/http buffers and measures by itself, without writing to the connection.
	smallReply = 2 << 10
	// maxPiece is the most of a reply that is passed on at a time. A stream of small events never gets near it.
	maxPiece = 256 << 10
	// ErrorTrailer says why a reply broke off, to a caller inside the process. Any other loses its connection.
	ErrorTrailer = "Ebb-Error"
)

// withheld names the caller's headers that a replica never sees, beside the hop-by-hop ones.
func withheld(name string) bool {
	// Some frameworks route by the last two in place of the path.
	return name == "Authorization" || name == "X-Original-Url" || name == "X-Rewrite-Url"
}

// withheldFromPredict also keeps the reply uncompressed, so that fields can be added to it.
func withheldFromPredict(name string) bool { return withheld(name) || name == "Accept-Encoding" }

// forward sends the request to a replica and passes its reply on.
func (c *call) forward(s *server) error {
	ctx, limits := c.r.Context(), &c.to.Limits
	if ctx.Err() != nil {
		return errCallerLeft
	}
	req := upstream.Request{
		Method: c.r.Method, Target: c.target(s.Routes), Header: c.r.Header, Withhold: withheld, Body: c.body.bytes(), Timeout: limits.Timeout,
	}
	if c.envelope {
		req.Withhold = withheldFromPredict
	}
	reply, err := s.pool.Do(ctx, &req)
	if err != nil {
		return c.blame(err, "the model did not answer")
	}
	defer reply.Close()
	if reply.Sent() {
		c.body.release() // a stream can outlast its prompt by many minutes
	}

	stamped := c.envelope && reply.Status == http.StatusOK && !isStream(reply.ContentType())
	if stamped || !limits.Streaming || limits.ReplyBytes > 0 {
		return c.relayWhole(s, reply, stamped)
	}
	return c.relayStream(s, reply)
}

// blame turns a failed exchange into what the caller is told, and marks it if it counts against the replica.
func (c *call) blame(err error, what string) error {
	switch {
	case c.r.Context().Err() != nil:
		return errCallerLeft
	case errors.Is(err, upstream.ErrUnreached):
		return err
	case errors.Is(err, os.ErrDeadlineExceeded):
		return ebb.Errorf(ebb.DeadlineExceeded, "%s within the endpoint's limit of %s. A dedicated endpoint can raise inference_timeout.",
			what, ebb.Duration(c.to.Limits.Timeout))
	}
	return broken{ebb.Errorf(ebb.Unavailable, "%s: %v. The request may have run, so it was not repeated.", what, err)}
}

const unfinished = "the model did not finish its reply"

// relayWhole passes a reply on once it has all arrived.
func (c *call) relayWhole(s *server, reply *upstream.Reply, stamped bool) error {
	var body buffer
	defer body.release()
	limit := cmp.Or(c.to.Limits.ReplyBytes, ebb.MaxRequestBytes)
	for need, done := max(reply.Length, 1), false; !done; need = 1 {
		n, err := reply.Read(body.room(min(need, limit)))
		body.extend(n)
		if max(reply.Length, len(body.bytes())) > limit {
			return ebb.Errorf(ebb.FailedPrecondition,
				"the model's reply is larger than the limit of %d bytes. :rawPredict on a dedicated endpoint has no such limit.", limit)
		}
		if done = errors.Is(err, io.EOF); err != nil && !done {
			return c.blame(err, unfinished)
		}
	}
	if stamped {
		s.stamp.addFields(&body)
	}
	c.beginReply(s, reply, len(body.bytes()), true)
	if _, err := c.w.Write(body.bytes()); err != nil && len(body.bytes()) > 0 {
		return errCallerLeft
	}
	return nil
}

// relayStream passes each piece of a reply on as it arrives.
func (c *call) relayStream(s *server, reply *upstream.Reply) error {
	var piece buffer
	defer piece.release()
	caller := http.NewResponseController(c.w)
	c.beginReply(s, reply, reply.Length, c.r.Method != http.MethodHead && reply.Arrived())
	for size := minBuffer; ; {
		if !reply.Arrived() {
			_ = caller.Flush() // if the caller has left, its context says so
		}
		room := piece.room(size)
		n, err := reply.Read(room)
		if n > 0 {
			if _, err := c.w.Write(room[:n]); err != nil {
				return errCallerLeft
			}
		}
		if errors.Is(err, io.EOF) {
			for name, values := range reply.Trailer {
				c.w.Header()[http.TrailerPrefix+name] = values
			}
			return nil
		} else if err != nil {
			_ = caller.Flush()
			return c.blame(err, unfinished)
		}
		if n == len(room) {
			size = min(4*n, maxPiece)
		}
	}
}

// beginReply writes the status and the headers. The length is negative if it is unknown; whole says that the body
// follows in one write.
func (c *call) beginReply(s *server, reply *upstream.Reply, length int, whole bool) {
	h := c.w.Header()
	reply.CopyHeader(h)
	s.stamp.setHeaders(h)
	if len(reply.ContentType()) == 0 {
		h["Content-Type"] = nil // or net/http would guess one
	}
	if !whole || length > smallReply {
		if length >= 0 {
			h["Content-Length"] = []string{strconv.Itoa(length)}
		}
		// A caller that stops reading must not keep its slot, and with it a drain, waiting for ever.
		_ = http.NewResponseController(c.w).SetWriteDeadline(time.Now().Add(c.to.Limits.Timeout))
	}
	c.status = reply.Status
	c.w.WriteHeader(reply.Status)
}

// abort ends a reply that has begun, so that the caller cannot take it for complete. A deadline in the past closes
// an HTTP/1.1 connection and resets an HTTP/2 stream, without the panic that would endanger a caller in the process.
func abort(w http.ResponseWriter, cause error) {
	if http.NewResponseController(w).SetWriteDeadline(time.Unix(1, 0)) != nil {
		w.Header().Set(http.TrailerPrefix+ErrorTrailer, cause.Error())
	}
}

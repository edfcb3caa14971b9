package upstream

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/textproto"
	"slices"

	"github.com/valyala/fasthttp"
)

// Reply is a server's answer, and reads its body. It must not be used after Close.
type Reply struct {
	Status  int
	Length  int         // of the body; negative if the server did not say
	Trailer http.Header // set once the body has been read

	conn    *conn
	header  fasthttp.ResponseHeader
	fields  []field   // kept between replies, which mostly repeat them
	left    int       // of a body with a length
	chunks  io.Reader // nil unless the body is chunked
	drained bool
}

type field struct {
	name   string
	values []string // just one
}

func (r *Reply) readHeader(method string) error {
	for r.Status = 0; r.Status < http.StatusOK; r.Status = r.header.StatusCode() {
		err := r.header.Read(r.conn.in)
		if _, ok := errors.AsType[*fasthttp.ErrSmallBuffer](err); ok {
			return fmt.Errorf("its reply has more than %d bytes of headers", maxReplyHeader)
		} else if err != nil {
			return fmt.Errorf("its reply is not HTTP: %.200s", err.Error())
		}
	}
	const chunked = -1 // as fasthttp has it
	r.Length, r.Trailer, r.chunks = r.header.ContentLength(), nil, nil
	r.left = r.Length
	if method == http.MethodHead || r.Status == http.StatusNoContent || r.Status == http.StatusNotModified {
		r.left = 0
	} else if r.Length == chunked {
		r.chunks = httputil.NewChunkedReader(r.conn.in)
	}
	r.drained = r.left == 0
	return nil
}

// ContentType returns the value of that header.
func (r *Reply) ContentType() []byte { return r.header.ContentType() }

// CopyHeader adds the end-to-end headers to h.
func (r *Reply) CopyHeader(h http.Header) {
	var connection []string
	n := 0
	for name, value := range r.header.All() {
		if string(name) == "Content-Length" { // it would spoil the cache for nothing
			continue
		}
		if n == len(r.fields) {
			r.fields = append(r.fields, field{})
		}
		f := &r.fields[n]
		if f.name != string(name) || f.values[0] != string(value) {
			*f = field{string(name), []string{string(value)}}
		}
		if n++; f.name == "Connection" {
			connection = join(connection, f.values)
		}
	}
	for _, f := range r.fields[:n] {
		if !hopByHop(f.name, connection) {
			h[f.name] = join(h[f.name], f.values)
		}
	}
}

// join returns a followed by b, and changes neither.
func join(a, b []string) []string {
	if len(a) == 0 {
		return b
	}
	return slices.Concat(a, b)
}

// Sent reports whether the request's body is no longer needed.
func (r *Reply) Sent() bool { return r.conn.sending == nil }

// Arrived reports whether the body has a length, and all of it is waiting to be read.
func (r *Reply) Arrived() bool { return r.left >= 0 && r.conn.in.Buffered() >= r.left }

// Read returns what has arrived of the body, with io.EOF as soon as that is all. A body that is cut short gives
// another error.
func (r *Reply) Read(p []byte) (n int, err error) {
	switch {
	case r.drained:
		return 0, io.EOF
	case r.chunks != nil:
		if n, err = r.chunks.Read(p); errors.Is(err, io.EOF) {
			err = r.readTrailer()
		}
	case r.left < 0: // it ends with the connection
		n, err = r.conn.in.Read(p)
	default:
		n, err = r.conn.in.Read(p[:min(len(p), r.left)])
		if r.left -= n; r.left == 0 {
			err = io.EOF
		} else if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
	}
	r.drained = errors.Is(err, io.EOF)
	return n, err
}

// readTrailer returns io.EOF if the body ends as it should.
func (r *Reply) readTrailer() error {
	if end, _ := r.conn.in.Peek(2); string(end) == "\r\n" {
		_, _ = r.conn.in.Discard(2) // they are buffered
		return io.EOF
	}
	trailer, err := textproto.NewReader(bufio.NewReader(io.LimitReader(r.conn.in, maxReplyHeader))).ReadMIMEHeader()
	if err != nil {
		return io.ErrUnexpectedEOF
	}
	r.Trailer = http.Header(trailer)
	return io.EOF
}

// Close ends the exchange. If the body has not been read to its end, that cancels the request.
func (r *Reply) Close() { r.conn.finish(r.drained && !r.mayBeLast()) }

// mayBeLast reports whether the server may close the connection after this reply. Some do without saying so: llama.cpp
// after a stream of events, and uvicorn after an exception. A request that crossed the close could not be repeated.
func (r *Reply) mayBeLast() bool {
	return r.header.ConnectionClose() || r.Status == http.StatusInternalServerError || bytes.HasPrefix(r.ContentType(), []byte("text/event-stream"))
}

package upstream

import (
	"net/http"
	"strconv"
	"time"

	"golang.org/x/net/http/httpguts"
)

// Request is what a Pool sends.
type Request struct {
	Method string
	Target string      // the path and query, escaped
	Header http.Header // all but the hop-by-hop ones are sent
	// Withhold names further headers that are not sent. Nil withholds none.
	Withhold func(name string) bool
	Body     []byte        // in use until the reply is closed or says that it was sent
	Timeout  time.Duration // for the whole exchange
}

func (r *Request) appendHead(b []byte, host string) []byte {
	b = appendAll(b, r.Method, " ", r.Target, " HTTP/1.1\r\nHost: ", host, "\r\n")
	if len(r.Body) > 0 || (r.Method != http.MethodGet && r.Method != http.MethodHead) {
		b = append(strconv.AppendInt(append(b, "Content-Length: "...), int64(len(r.Body)), 10), "\r\n"...)
	}
	connection := r.Header["Connection"]
	for name, values := range r.Header {
		if hopByHop(name, connection) || (r.Withhold != nil && r.Withhold(name)) {
			continue
		}
		for _, value := range values {
			// net/http's server has checked this, but a request made inside the process has not been through it.
			if httpguts.ValidHeaderFieldValue(value) {
				b = appendAll(b, name, ": ", value, "\r\n")
			}
		}
	}
	return append(b, "\r\n"...)
}

func appendAll(b []byte, parts ...string) []byte {
	for _, part := range parts {
		b = append(b, part...)
	}
	return b
}

// hopByHop reports whether a header describes one connection or its framing, given the Connection header's values.
func hopByHop(name string, connection []string) bool {
	switch name {
	case "Connection", "Keep-Alive", "Proxy-Connection", "Proxy-Authenticate", "Proxy-Authorization", "Te", "Trailer",
		"Transfer-Encoding", "Upgrade", "Http2-Settings", "Expect", "Host", "Content-Length":
		return true
	}
	return httpguts.HeaderValuesContainsToken(connection, name)
}

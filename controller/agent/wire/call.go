package wire

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const (
	versionHeader = "Ebb-Protocol"
	maxMessage    = 32 << 20
	maxJoin       = 4 << 10 // for a caller with no certificate
	readTimeout   = 30 * time.Second
)

// Method is the path of a call, with the types that it takes and gives.
type Method[In, Out any] string

// Peer is the other side.
type Peer struct {
	URL    string
	Client *http.Client
	Token  string // for a peer that knows its callers by token, and not by certificate
}

// Request returns a request for one of the peer's paths.
func (p Peer) Request(ctx context.Context, method, path string, body []byte) (*http.Request, error) {
	req, err := http.NewRequestWithContext(ctx, method, p.URL+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set(versionHeader, Version)
	req.Header["Idempotency-Key"] = nil // every call can be repeated, so net/http may when a kept connection has closed
	if p.Token != "" {
		req.Header.Set("Authorization", "Bearer "+p.Token)
	}
	return req, nil
}

// NewClient returns a client that uses no proxy, as one could not pass a certificate on.
func NewClient(config *tls.Config) *http.Client {
	return &http.Client{Transport: &http.Transport{TLSClientConfig: config, IdleConnTimeout: time.Minute, MaxIdleConnsPerHost: 8}}
}

// NewServer returns a server whose failed handshakes, which any port scan causes, are logged only for debugging.
func NewServer(handler http.Handler, log *slog.Logger) *http.Server {
	return &http.Server{
		Handler: handler, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 8 << 10,
	}
}

// Call makes the call. The error is an *ebb.Error if and only if the peer answered with one.
func (m Method[In, Out]) Call(ctx context.Context, peer Peer, in In) (out Out, err error) {
	body, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	req, err := peer.Request(ctx, http.MethodPost, string(m), body)
	if err != nil {
		return out, err
	}
	resp, err := peer.Client.Do(req)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return out, wrapped.Err
	} else if err != nil {
		return out, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return out, ReadError(resp)
	}
	err = json.NewDecoder(http.MaxBytesReader(nil, resp.Body, maxMessage)).Decode(&out)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		err = fmt.Errorf("its reply is larger than the limit of %d MiB", maxMessage>>20)
	}
	return out, err
}

// ReadError returns the failure that a response stands for.
func ReadError(resp *http.Response) error {
	var failure ebb.ErrorReply
	if json.NewDecoder(io.LimitReader(resp.Body, maxMessage)).Decode(&failure) != nil || failure.Error == nil {
		return fmt.Errorf("it answered %s", resp.Status)
	}
	return failure.Error
}

// Handle serves the call with fn. It takes only a short message from a caller that has no certificate.
func (m Method[In, Out]) Handle(mux *http.ServeMux, fn func(*http.Request, In) (Out, error)) {
	m.handle(mux, false, fn)
}

// HandleTrusted is Handle for a mux whose callers have shown a token already.
func (m Method[In, Out]) HandleTrusted(mux *http.ServeMux, fn func(*http.Request, In) (Out, error)) {
	m.handle(mux, true, fn)
}

func (m Method[In, Out]) handle(mux *http.ServeMux, trusted bool, fn func(*http.Request, In) (Out, error)) {
	mux.HandleFunc("POST "+string(m), func(w http.ResponseWriter, r *http.Request) {
		var in In
		var out Out
		err := checkVersion(r)
		if err == nil {
			err = readBody(w, r, trusted, &in)
		}
		if err == nil {
			out, err = fn(r, in)
		}
		if err != nil {
			WriteError(w, err)
			return
		}
		_ = json.NewEncoder(w).Encode(out) // it fails only if the caller has left
	})
}

func readBody[In any](w http.ResponseWriter, r *http.Request, trusted bool, in *In) error {
	limit := int64(maxJoin)
	if trusted || len(r.TLS.PeerCertificates) > 0 {
		limit = maxMessage
	}
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(readTimeout)) // every real connection supports it
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
	if err == nil {
		_ = control.SetReadDeadline(time.Time{})
		err = json.Unmarshal(body, in)
	}
	if err != nil {
		return ebb.Errorf(ebb.InvalidArgument, "the message is not valid: %.200v", err)
	}
	return nil
}

func checkVersion(r *http.Request) error {
	if theirs := r.Header.Get(versionHeader); theirs != Version {
		return ebb.Errorf(ebb.FailedPrecondition, "the caller speaks protocol %.10q and this end speaks %q. "+mismatch, theirs, Version)
	}
	return nil
}

const mismatch = "Run the same release of ebb on the controllers, gateways and hosts"

// IsMismatch reports whether a call failed because the peer speaks another version of the protocol.
func IsMismatch(err error) bool { return err != nil && strings.HasSuffix(err.Error(), mismatch) }

// WriteError sends err so that Call returns it.
func WriteError(w http.ResponseWriter, err error) {
	e := ebb.Errorf(ebb.CodeOf(err), "%v", err)
	w.WriteHeader(e.HTTPStatus)
	_ = json.NewEncoder(w).Encode(ebb.ErrorReply{Error: e}) // it fails only if the caller has left
}

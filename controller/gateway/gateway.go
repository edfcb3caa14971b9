// Package gateway serves predictions.
//
// It knows only a route table and reports only counters: it never touches the store, and never re-encodes a payload.
package gateway

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Config sets up a Gateway.
type Config struct {
	// Authenticate checks the value of an Authorization header.
	Authenticate func(authorization string) error
	Metrics      prometheus.Registerer
	// Dial connects to a replica. Nil dials TCP.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// Gateway is the http.Handler for everything under /v1/.
type Gateway struct {
	authenticate func(string) error
	transport    *http.Transport
	metrics      *metrics

	mu        sync.RWMutex // guards the route table
	endpoints map[ebb.Name]Endpoint
	backends  map[ebb.Name]*backend
}

// New returns a Gateway with an empty route table.
func New(cfg Config) *Gateway {
	return &Gateway{
		authenticate: cfg.Authenticate,
		transport:    &http.Transport{DialContext: cfg.Dial, MaxIdleConnsPerHost: 256, IdleConnTimeout: 2 * time.Second, DisableCompression: true},
		metrics:      newMetrics(cfg.Metrics),
		endpoints:    map[ebb.Name]Endpoint{},
		backends:     map[ebb.Name]*backend{},
	}
}

// Close closes the idle connections to replicas.
func (g *Gateway) Close() { g.transport.CloseIdleConnections() }

func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := g.authenticate(r.Header.Get("Authorization")); err != nil {
		writeError(w, err)
		return
	}
	g.ServeTrusted(w, r)
}

// ServeTrusted is ServeHTTP for the controller's own requests, which carry no token.
func (g *Gateway) ServeTrusted(w http.ResponseWriter, r *http.Request) {
	if err := g.serve(w, r); err != nil {
		writeError(w, err)
	}
}

func (g *Gateway) serve(w http.ResponseWriter, r *http.Request) error {
	name, method, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/v1/"), ":")
	if r.Method != http.MethodPost || (method != "predict" && method != "rawPredict") {
		return ebb.Errorf(ebb.NotFound, "no such route; POST to an endpoint's URL followed by :predict or :rawPredict")
	}
	endpoint, b, err := g.route(ebb.Name(name))
	if err != nil {
		return err
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, int64(endpoint.Limits.RequestBytes)))
	if err != nil {
		return ebb.Errorf(ebb.InvalidArgument, "cannot read a body of up to %d bytes: %v", endpoint.Limits.RequestBytes, err)
	}
	if method == "predict" {
		var envelope struct {
			Instances []json.RawMessage `json:"instances"`
		}
		if json.Unmarshal(body, &envelope) != nil || envelope.Instances == nil {
			return ebb.Errorf(ebb.InvalidArgument, `the body of :predict must be JSON such as {"instances": […]}; use :rawPredict for anything else`)
		}
		r.Header.Set("Content-Type", "application/json")
	}

	s, err := b.acquire()
	for errors.Is(err, errRetired) {
		if _, b, err = g.route(endpoint.Name); err != nil {
			return err
		}
		s, err = b.acquire()
	}
	start, status := time.Now(), 0
	if err == nil {
		ctx, cancel := context.WithTimeout(r.Context(), endpoint.Limits.Timeout)
		defer cancel()
		defer b.release(s)
		status, err = g.forward(w, r.WithContext(ctx), body, b.name, s.Replica, method == "predict")
	}
	if err != nil {
		status = ebb.CodeOf(err).HTTPStatus()
	}
	g.metrics.observe(b.name, status, time.Since(start))
	return err
}

func (g *Gateway) forward(w http.ResponseWriter, r *http.Request, body []byte, deployment ebb.Name, to Replica, stamp bool) (int, error) {
	req, err := http.NewRequestWithContext(r.Context(), http.MethodPost, "http://"+to.Address+to.Routes.Predict, bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	req.Header["Content-Type"] = r.Header["Content-Type"]
	resp, err := g.transport.RoundTrip(req)
	if err != nil {
		return 0, ebb.Errorf(ebb.Unavailable, "the model did not answer: %v", err)
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	if err != nil {
		return 0, ebb.Errorf(ebb.Unavailable, "the model's reply broke off: %v", err)
	}
	if rest, ok := bytes.CutPrefix(bytes.TrimSpace(reply), []byte("{")); ok && stamp && resp.StatusCode == http.StatusOK && len(rest) > 3 {
		reply = append([]byte(`{"deployedModelId":"`+deployment.ID()+`",`), rest...)
	}
	w.Header()["Content-Type"] = resp.Header["Content-Type"]
	w.Header().Set("X-Vertex-AI-Deployed-Model-Id", deployment.ID())
	w.Header().Set("X-Vertex-AI-Model-Version-Id", to.Model.Version())
	w.WriteHeader(resp.StatusCode)
	_, _ = w.Write(reply) // the caller has left
	return resp.StatusCode, nil
}

// retryLater is a refusal with an estimate of when to come back.
type retryLater struct {
	error
	after time.Duration
}

func (e retryLater) Unwrap() error { return e.error }

func writeError(w http.ResponseWriter, err error) {
	if later, ok := errors.AsType[retryLater](err); ok {
		w.Header().Set("Retry-After", strconv.Itoa(max(int(math.Ceil(later.after.Seconds())), 1)))
	}
	e := ebb.Errorf(ebb.CodeOf(err), "%v", err)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(e.HTTPStatus)
	_ = json.NewEncoder(w).Encode(ebb.ErrorReply{Error: e}) // the caller has left
}

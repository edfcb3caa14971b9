package gateway_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ebb-serving/terraform-provider-ebb/controller/auth"
	"github.com/ebb-serving/terraform-provider-ebb/controller/gateway"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

const (
	chat   ebb.Name = "projects/ml/locations/local/endpoints/chat"
	first           = chat + "/deployedModels/1"
	second          = chat + "/deployedModels/2"
	url             = "/v1/" + string(chat)
	token           = "Bearer secret"
	front           = "gateway:80"
)

var llm = ebb.Routes{Health: "/health", Predict: "/predict", OpenAIBase: "/v1"}

// world is a gateway behind a real HTTP server, with its callers and replicas, on a fake clock and network.
type world struct {
	*gateway.Gateway
	t       *testing.T
	metrics *prometheus.Registry
	client  *http.Client

	mu    sync.Mutex
	hosts map[string]*host
	seen  []visit
}

// visit is a request as a replica saw it.
type visit struct {
	replica, method, target, body string
	header                        http.Header
}

func run(t *testing.T, test func(*testing.T, *world)) {
	t.Helper()
	runWith(t, gateway.Config{}, test)
}

func runWith(t *testing.T, cfg gateway.Config, test func(*testing.T, *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, metrics: prometheus.NewRegistry(), hosts: map[string]*host{}}
		cfg.Metrics, cfg.Dial = w.metrics, gateway.ByAddress(w.dial)
		cfg.Authenticate = func(authorization string) (*ebb.Caller, error) {
			if authorization != token {
				return nil, ebb.Errorf(ebb.Unauthenticated, "no token")
			}
			return auth.Admin(), nil
		}
		w.Gateway = gateway.New(cfg)
		t.Cleanup(w.Close)
		w.client = &http.Client{Transport: &http.Transport{DialContext: w.dial}}
		w.listen(front, w.Gateway)
		w.split(ebb.Endpoint{}, first)
		test(t, w)
	})
}

// overBothProtocols runs a test with callers that speak HTTP/1.1, and again with HTTP/2.
func overBothProtocols(t *testing.T, test func(*testing.T, *world)) {
	t.Run("HTTP1", func(t *testing.T) { run(t, test) })
	t.Run("HTTP2", func(t *testing.T) {
		run(t, func(t *testing.T, w *world) {
			var only http.Protocols
			only.SetUnencryptedHTTP2(true)
			w.client.Transport.(*http.Transport).Protocols = &only
			test(t, w)
		})
	})
}

// host is a listener on the fake network.
type host struct {
	server *http.Server
	conns  chan net.Conn
	gone   chan struct{}
	Stop   func()
}

func (h *host) Close() error   { h.Stop(); return nil }
func (h *host) Addr() net.Addr { return &net.UnixAddr{} }

func (h *host) Accept() (net.Conn, error) {
	select {
	case conn := <-h.conns:
		return conn, nil
	case <-h.gone:
		return nil, net.ErrClosed
	}
}

func (w *world) listen(address string, handler http.Handler) {
	h := &host{server: &http.Server{Handler: handler, Protocols: new(http.Protocols)}, conns: make(chan net.Conn), gone: make(chan struct{})}
	h.Stop = sync.OnceFunc(func() { close(h.gone) })
	h.server.Protocols.SetHTTP1(true)
	h.server.Protocols.SetUnencryptedHTTP2(true)
	go h.server.Serve(h) //nolint:errcheck // it ends when the host does
	w.t.Cleanup(func() {
		h.server.Close()
		pass(time.Second) // net/http lingers over a connection that it refused a body on
	})
	w.mu.Lock()
	defer w.mu.Unlock()
	w.hosts[address] = h
}

func (w *world) host(address string) *host {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.hosts[address]
}

func (w *world) dial(_ context.Context, _, address string) (net.Conn, error) {
	h := w.host(address)
	ours, theirs := net.Pipe()
	select {
	case h.conns <- theirs:
		return ours, nil
	case <-h.gone:
		return nil, errors.New("connection refused")
	}
}

// replica starts a model server that passes its health check, and records every other request before answering it.
func (w *world) replica(id string, answer http.HandlerFunc) gateway.Replica {
	w.listen(id+":80", http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if r.URL.Path == llm.Health {
			return
		}
		body, _ := io.ReadAll(r.Body)
		w.mu.Lock()
		w.seen = append(w.seen, visit{id, r.Method, r.RequestURI, string(body), r.Header})
		w.mu.Unlock()
		rw.Header().Set("Replica", id)
		answer(rw, r)
	}))
	return gateway.Replica{ID: id, Address: id + ":80", Model: "projects/ml/locations/local/models/m@7", ModelName: `the "m"`, Routes: llm}
}

func (w *world) kill(id string) {
	synctest.Wait()
	w.host(id + ":80").server.Close()
	synctest.Wait()
}

func (w *world) visits() []visit {
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.seen
}

func says(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
}

var answers = says(`{"predictions": []}`)

func takes(d time.Duration) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-time.After(d):
			answers(w, r)
		case <-r.Context().Done():
		}
	}
}

func hangsUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func (w *world) split(e ebb.Endpoint, deployments ...ebb.Name) {
	route := gateway.Endpoint{Name: deployments[0].Parent(), Limits: e.Limits()}
	for _, d := range deployments {
		route.Targets = append(route.Targets, ebb.Share{DeployedModel: d, Percent: 100 / len(deployments)})
	}
	w.SetEndpoint(route)
}

// set publishes a deployment with these replicas. It is the first, with the routes of an LLM, unless d says otherwise.
func (w *world) set(d gateway.Deployment, replicas ...gateway.Replica) {
	if d.Name == "" {
		d.Name = first
	}
	if d.Routes == (ebb.Routes{}) {
		d.Routes = llm
	}
	d.Replicas = replicas
	w.SetDeployment(d)
}

func (w *world) serve(replicas ...gateway.Replica) { w.set(gateway.Deployment{}, replicas...) }

func (w *world) request(method, path, body string) *http.Request {
	r := rigtest.Must(http.NewRequestWithContext(w.t.Context(), method, "http://"+front+path, strings.NewReader(body)))(w.t)
	r.Header.Set("Authorization", token)
	return r
}

type reply struct {
	rigtest.Reply
	err error
}

func (w *world) do(r *http.Request) reply {
	resp, err := w.client.Do(r)
	if err != nil {
		return reply{err: err}
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return reply{rigtest.Reply{Status: resp.StatusCode, Header: resp.Header, Body: string(body)}, err}
}

func (w *world) post(path, body string) reply { return w.do(w.request(http.MethodPost, path, body)) }
func (w *world) get(path string) reply        { return w.do(w.request(http.MethodGet, path, "")) }
func (w *world) ask() reply                   { return w.post(url+":rawPredict", "hello") }

// start sends a request, and returns once it has got as far as it can.
func (w *world) start(r *http.Request) <-chan reply {
	done := make(chan reply, 1)
	go func() { done <- w.do(r) }()
	pass(time.Millisecond)
	return done
}

func (w *world) startAsking(body string) <-chan reply {
	return w.start(w.request(http.MethodPost, url+":rawPredict", body))
}

func (r reply) from() string { return r.Header.Get("Replica") }

// want fails the test unless the reply is whole, has this status, and holds each of the parts.
func (r reply) want(t *testing.T, status int, parts ...string) reply {
	t.Helper()
	if r.err != nil || r.Status != status {
		t.Fatalf("got status %d, error %v and %.300s; want status %d", r.Status, r.err, r.Body, status)
	}
	rigtest.Contains(t, r.Body, parts...)
	return r
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %.300s, want %.300s", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

// lastVisit is for a replica's own handler, which cannot wait for the world to settle.
func (w *world) lastVisit() visit {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.seen[len(w.seen)-1]
}

package relay_test

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/agent/wire"
	"github.com/ebb-serving/terraform-provider-ebb/controller/auth"
	"github.com/ebb-serving/terraform-provider-ebb/controller/gateway"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pki"
	"github.com/ebb-serving/terraform-provider-ebb/controller/relay"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

const (
	chat       ebb.Name = "projects/ml/locations/local/endpoints/chat"
	deployment          = chat + "/deployedModels/1"
	timeout             = time.Minute
	latency             = time.Millisecond // between a gateway and the leader, each way
)

var (
	routes = ebb.Routes{Predict: "/"}
	quiet  = slog.New(slog.DiscardHandler)
)

// world is a leader, its gateways and their replicas, on a fake clock and network.
type world struct {
	*relay.Hub
	t         *testing.T
	db        *store.Store
	authority *pki.Authority
	own       *station
	handler   atomic.Pointer[http.Handler] // nil while nobody leads
	passes    atomic.Int64
	adoption  time.Duration // how long a new leader takes to set every route

	mu         sync.Mutex
	busy, peak map[string]int
}

// station is one gateway.
type station struct {
	*gateway.Gateway
	w        *world
	follower *relay.Follower
	cut      atomic.Bool
	kill     func()
}

func run(t *testing.T, test func(*testing.T, *world)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, busy: map[string]int{}, peak: map[string]int{}}
		w.db = rigtest.Must(store.Open(t.Context(), filepath.Join(t.TempDir(), "ebb.db")))(t)
		t.Cleanup(func() { _ = w.db.Close() })
		w.authority = rigtest.Must(pki.OpenAuthority(rigtest.Must(pki.NewAuthority())(t), "", time.Hour))(t)
		w.own = w.newStation()
		w.lead(gateway.Deployment{}, "a")
		defer w.resign()
		test(t, w)
	})
}

// lead starts a new leader, with one deployment.
func (w *world) lead(d gateway.Deployment, replicas ...string) {
	w.Hub = rigtest.Must(relay.OpenHub(w.t.Context(), relay.HubConfig{
		Gateway: w.own.Gateway, Self: store.Gateway{Name: "leader", Boot: "1"}, Store: w.db, Timeout: timeout, Log: quiet,
	}))(w.t)
	w.set(d, replicas...)
	w.SetEndpoint(gateway.Endpoint{Name: chat, Limits: ebb.Endpoint{}.Limits(), Targets: []ebb.Share{{DeployedModel: deployment, Percent: 100}}})
	time.Sleep(w.adoption)
	w.Complete()
	w.handler.Store(new(w.Handler(func(publicKey []byte) (pki.Grant, error) {
		w.passes.Add(1)
		return w.authority.IssuePass(publicKey)
	})))
}

func (w *world) resign() {
	w.handler.Store(nil)
	w.Close()
}

func (w *world) set(d gateway.Deployment, replicas ...string) {
	d.Name, d.Routes = deployment, routes
	for _, id := range replicas {
		d.Replicas = append(d.Replicas, gateway.Replica{ID: id, Address: id, Routes: routes})
	}
	w.SetDeployment(d)
}

// dial reaches a replica that takes as long as a request's body says, and answers with its ID.
func (w *world) dial(_ context.Context, _, id string) (net.Conn, error) {
	near, far := net.Pipe()
	go func() {
		defer far.Close()
		r := rigtest.Must(http.ReadRequest(bufio.NewReader(far)))(w.t)
		takes := rigtest.Must(time.ParseDuration(string(rigtest.Must(io.ReadAll(r.Body))(w.t))))(w.t)
		w.count(id, 1)
		time.Sleep(takes)
		w.count(id, -1)
		fmt.Fprintf(far, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s", len(id), id)
	}()
	return near, nil
}

func (w *world) count(id string, change int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.busy[id] += change
	w.peak[id] = max(w.peak[id], w.busy[id])
}

func (w *world) peakOf(id string) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.peak[id]
}

func (w *world) newStation() *station {
	s := &station{Gateway: gateway.New(gateway.Config{Dial: gateway.ByAddress(w.dial)}), w: w}
	w.t.Cleanup(s.Close)
	return s
}

// join starts a gateway, and returns once it has its routes.
func (w *world) join(name string) *station { return w.joinAt(name, "") }

func (w *world) joinAt(name, socket string) *station {
	s, ready := w.newStation(), make(chan struct{})
	s.follower = &relay.Follower{
		Gateway: s.Gateway, Dialer: rigtest.Must(relay.NewDialer())(w.t), Self: store.Gateway{Name: name, Socket: socket, Boot: rand.Text()},
		Keys: auth.NewFollower(time.Hour), Ready: sync.OnceFunc(func() { close(ready) }), Log: quiet,
	}
	ctx, cancel := context.WithCancel(w.t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := s.follower.Run(ctx, s.leader); err != nil {
			w.t.Error(err)
		}
	}()
	s.kill = func() {
		cancel()
		<-done
	}
	w.t.Cleanup(s.kill)
	<-ready
	pass(20 * latency)
	return s
}

func (s *station) leader() wire.Peer {
	return wire.Peer{URL: "http://leader", Client: &http.Client{Transport: s}}
}

// RoundTrip is the network between a gateway and the leader.
func (s *station) RoundTrip(r *http.Request) (*http.Response, error) {
	reply := httptest.NewRecorder()
	pass := func() bool {
		select {
		case <-time.After(latency):
		case <-r.Context().Done():
		}
		return !s.cut.Load() && r.Context().Err() == nil
	}
	if handler := s.w.handler.Load(); handler != nil && pass() {
		answered := make(chan struct{})
		go func() {
			defer close(answered)
			(*handler).ServeHTTP(reply, r.WithContext(s.w.t.Context())) // the leader does not hear that a caller has left
		}()
		select {
		case <-answered:
			if pass() {
				return reply.Result(), nil
			}
		case <-r.Context().Done():
		}
	}
	return nil, errors.New("no way to the leader")
}

// ask makes a request that keeps a replica busy for a time.
func (s *station) ask(takes time.Duration) *httptest.ResponseRecorder {
	reply := httptest.NewRecorder()
	s.ServeTrusted(reply, httptest.NewRequestWithContext(s.w.t.Context(), http.MethodPost, "/v1/"+string(chat)+":rawPredict", strings.NewReader(takes.String())))
	return reply
}

// served is ask for a request that must succeed. It returns the replica.
func (s *station) served(takes time.Duration) string {
	reply := s.ask(takes)
	if reply.Code != http.StatusOK {
		s.w.t.Errorf("a request failed: %d %s", reply.Code, reply.Body)
	}
	return reply.Body.String()
}

// load has callers make one request after another for a time. The function that it returns waits, and says how many.
func (s *station) load(callers int, takes, span time.Duration) func() int {
	var all sync.WaitGroup
	var done atomic.Int64
	end := time.Now().Add(span)
	for range callers {
		all.Go(func() {
			for s.served(takes); time.Now().Before(end); s.served(takes) {
				done.Add(1)
			}
		})
	}
	return func() int {
		all.Wait()
		return int(done.Load())
	}
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func timed(fn func()) time.Duration {
	start := time.Now()
	fn()
	return time.Since(start)
}

func within[T int | time.Duration](t *testing.T, what string, got, least, most T) {
	t.Helper()
	if got < least || got > most {
		t.Errorf("%s: %v, want %v to %v", what, got, least, most)
	}
}

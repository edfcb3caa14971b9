// Package pubsubtest is a Pub/Sub subscription and its Monitoring figures, served on loopback for Google's clients.
package pubsubtest

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"google.golang.org/api/monitoring/v3"
	"google.golang.org/api/pubsub/v1"

	"github.com/ebb-serving/terraform-provider-ebb/controller/signals"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// The one subscription that a Server has.
const (
	Project      = "acme"
	ID           = "jobs"
	Subscription = "projects/" + Project + "/subscriptions/" + ID
)

// Metric scales on that subscription.
func Metric(target float64) ebb.Metric {
	return ebb.Metric{Name: ebb.MetricBacklog, Target: target, Labels: ebb.Labels{ebb.LabelProjectID: Project, ebb.LabelSubscriptionID: ID}}
}

// State is what a test can see and change.
type State struct {
	Waiting []string // published and not yet delivered
	Leased  int      // delivered and not yet acknowledged
	Acked   int
	// Stalled keeps a worker in the middle of its message: the call that extends its deadline does not return.
	Stalled bool

	Deliveries []time.Time
	Lag        time.Duration // how old the newest backlog figure is
	// KeepsUp makes the backlog read zero, as if Google always looked between two messages.
	KeepsUp bool
	// Unreachable names regions that the Monitoring API answers without, and so with no deliveries.
	Unreachable []string
	Status      int // if set, the Monitoring API fails with it
	Queries     int // to the Monitoring API
}

// Server is the fake.
type Server struct {
	Host string // as host:port

	mu    sync.Mutex
	state State
}

// Start starts a Server. The test fails if it is sent credentials, or any call that it does not know.
func Start(t testing.TB) *Server {
	s, mux := &Server{}, http.NewServeMux()
	mux.HandleFunc("GET /v3/projects/"+Project+"/timeSeries", s.timeSeries)
	mux.HandleFunc("POST /v1/"+Subscription+":pull", s.pull)
	mux.HandleFunc("POST /v1/"+Subscription+":modifyAckDeadline", s.extend)
	mux.HandleFunc("POST /v1/"+Subscription+":acknowledge", s.acknowledge)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, pattern := mux.Handler(r); pattern == "" || r.Header.Get("Authorization") != "" {
			t.Errorf("unexpected call: %s %s", r.Method, r.URL)
		}
		mux.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	s.Host = server.Listener.Addr().String()
	return s
}

// Env returns the variables that point a controller at the Server. A search for credentials would come here too.
func (s *Server) Env() []string {
	return []string{signals.URLVariable + "=http://" + s.Host, signals.PeriodVariable + "=50ms", "GCE_METADATA_HOST=" + s.Host}
}

// Set changes the state.
func (s *Server) Set(change func(*State)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.state)
}

// State returns the state now.
func (s *Server) State() (state State) {
	s.Set(func(now *State) { state = *now })
	return state
}

// Publish adds messages.
func (s *Server) Publish(messages ...string) {
	s.Set(func(state *State) { state.Waiting = append(state.Waiting, messages...) })
}

// await applies step under the lock until it reports true, or the caller leaves.
func (s *Server) await(r *http.Request, step func(*State) bool) {
	_ = json.NewDecoder(r.Body).Decode(new(json.RawMessage)) // the server notices a departure only after the body
	for tick, done := time.Tick(5*time.Millisecond), false; r.Context().Err() == nil; <-tick {
		if s.Set(func(state *State) { done = step(state) }); done {
			return
		}
	}
}

func (s *Server) pull(w http.ResponseWriter, r *http.Request) {
	var reply pubsub.PullResponse
	s.await(r, func(state *State) bool {
		if len(state.Waiting) == 0 {
			return false
		}
		id := strconv.Itoa(len(state.Deliveries))
		message := &pubsub.PubsubMessage{MessageId: id, Data: base64.StdEncoding.EncodeToString([]byte(state.Waiting[0]))}
		reply.ReceivedMessages = []*pubsub.ReceivedMessage{{AckId: id, Message: message}}
		state.Waiting, state.Leased, state.Deliveries = state.Waiting[1:], state.Leased+1, append(state.Deliveries, time.Now())
		return true
	})
	_ = json.NewEncoder(w).Encode(reply)
}

func (s *Server) extend(w http.ResponseWriter, r *http.Request) {
	s.await(r, func(state *State) bool { return !state.Stalled })
	fmt.Fprint(w, "{}")
}

func (s *Server) acknowledge(w http.ResponseWriter, _ *http.Request) {
	s.Set(func(state *State) { state.Leased, state.Acked = state.Leased-1, state.Acked+1 })
	fmt.Fprint(w, "{}")
}

var filter = regexp.MustCompile(`^project="` + Project + `" AND metric\.type="pubsub\.googleapis\.com/subscription/(\w+)" ` +
	`AND resource\.labels\.subscription_id="(.*)"$`)

func (s *Server) timeSeries(w http.ResponseWriter, r *http.Request) {
	s.Set(func(state *State) { state.Queries++ })
	state, query := s.State(), r.URL.Query()
	match := filter.FindStringSubmatch(query.Get("filter"))
	start, startErr := time.Parse(time.RFC3339, query.Get("interval.startTime"))
	end, endErr := time.Parse(time.RFC3339, query.Get("interval.endTime"))
	if match == nil || startErr != nil || endErr != nil {
		state.Status = http.StatusBadRequest
	}
	if state.Status != 0 {
		http.Error(w, fmt.Sprintf(`{"error": {"code": %d, "message": "request %d failed"}}`, state.Status, state.Queries), state.Status)
		return
	}

	var points []*monitoring.Point
	add := func(at time.Time, value int) {
		if at.After(start) && match[2] == ID {
			points = append(points, &monitoring.Point{
				Interval: &monitoring.TimeInterval{EndTime: at.Format(time.RFC3339Nano)}, Value: &monitoring.TypedValue{Int64Value: new(int64(value))},
			})
		}
	}
	switch match[1] {
	case "num_undelivered_messages":
		backlog := len(state.Waiting) + state.Leased
		if state.KeepsUp {
			backlog = 0
		}
		add(end.Add(-state.Lag), backlog)
		add(end.Add(-state.Lag-time.Minute), backlog+1000) // an older figure, which must not be taken
	case "sent_message_count":
		for _, at := range slices.Backward(state.Deliveries) {
			add(at, 1)
		}
	}
	var reply monitoring.ListTimeSeriesResponse
	if match[1] == "sent_message_count" && state.Unreachable != nil {
		reply.Unreachable = state.Unreachable
	} else if len(points) > 0 {
		reply.TimeSeries = []*monitoring.TimeSeries{{Points: points}}
	}
	_ = json.NewEncoder(w).Encode(reply)
}

package gateway

import (
	"errors"
	"sync"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// NotReadyMessage is what Vertex AI answers while a model scales up from zero. Clients match on it.
const NotReadyMessage = "Model is not yet ready for inference. " +
	"Please wait while model completes scale-up from zero, then try your request again"

var errRetired = errors.New("deployment retired")

// backend shares one deployment's requests among its replicas, and counts them.
type backend struct {
	name  ebb.Name
	wakes chan struct{}

	mu       sync.Mutex // guards what follows, and the servers' counts
	config   Deployment
	ready    []*server
	servers  map[string]*server // the ready ones, and those that are draining
	next     int                // where the search for the least busy starts, so that ties take turns
	arrivals uint64
	open     int
	lastSeen time.Time
}

type server struct {
	Replica
	inFlight int
	drained  chan struct{} // set once it has left the table, and closed when it is idle
}

func newBackend(name ebb.Name) *backend {
	return &backend{name: name, wakes: make(chan struct{}, 1), servers: map[string]*server{}, lastSeen: time.Now()}
}

func (b *backend) update(d Deployment) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, s := range b.ready {
		s.drained = make(chan struct{})
	}
	b.config, b.ready = d, nil
	for _, r := range d.Replicas {
		s := b.servers[r.ID]
		if s == nil {
			s = &server{Replica: r}
			b.servers[r.ID] = s
		}
		s.drained = nil
		b.ready = append(b.ready, s)
	}
	for _, s := range b.servers {
		b.dropIfDrained(s)
	}
}

func (b *backend) dropIfDrained(s *server) {
	if s.drained != nil && s.inFlight == 0 {
		close(s.drained)
		delete(b.servers, s.ID)
	}
}

func (b *backend) drained(id string) <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if s := b.servers[id]; s != nil {
		return s.drained
	}
	done := make(chan struct{})
	close(done)
	return done
}

// acquire counts a request and picks the least busy replica for it. The caller releases it.
func (b *backend) acquire() (*server, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.config.Retired {
		return nil, errRetired
	}
	b.arrivals++
	b.lastSeen = time.Now()
	if len(b.ready) == 0 {
		select {
		case b.wakes <- struct{}{}:
		default:
		}
		if b.config.ScalesToZero {
			return nil, retryLater{ebb.Errorf(ebb.ResourceExhausted, NotReadyMessage), b.config.StartTime}
		}
		return nil, retryLater{ebb.Errorf(ebb.Unavailable, "deployed model %s has no ready replica; its status says why", b.name.ID()), b.config.StartTime}
	}
	b.next++
	best := b.ready[b.next%len(b.ready)]
	for _, s := range b.ready {
		if s.inFlight < best.inFlight {
			best = s
		}
	}
	best.inFlight++
	b.open++
	return best, nil
}

func (b *backend) release(s *server) {
	b.mu.Lock()
	defer b.mu.Unlock()
	s.inFlight--
	b.open--
	b.lastSeen = time.Now()
	b.dropIfDrained(s)
}

func (b *backend) demand() Demand {
	b.mu.Lock()
	defer b.mu.Unlock()
	return Demand{Arrivals: b.arrivals, Open: b.open, Idle: time.Since(b.lastSeen)}
}

func (b *backend) inFlight(id string) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	if s := b.servers[id]; s != nil {
		return s.inFlight
	}
	return 0
}

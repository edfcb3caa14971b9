package gateway

import (
	"cmp"
	"container/list"
	"context"
	"errors"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/answer"
	"github.com/ebb-serving/terraform-provider-ebb/controller/gateway/upstream"
	"github.com/ebb-serving/terraform-provider-ebb/controller/wakeup"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// backend shares one deployment's requests among its replicas, and counts them.
type backend struct {
	gateway  *Gateway
	name     ebb.Name
	wakes    chan struct{}
	families atomic.Uint32 // the routes that it takes requests for; written under mu

	mu      sync.Mutex // guards what follows, and the servers' changing fields
	config  Deployment
	closed  bool
	servers map[string]*server // the ready ones, and those that are draining
	ready   []*server
	usable  []*server // the ready ones that are not ejected
	since   time.Time // when it last gained its first usable replica, or lost its last
	// expected is until when a replica's agent that is restarting may yet come back.
	expected time.Time
	turn     int // where the search for a replica starts, so that ties take turns

	queue      list.List // of *waiter, by arrival
	queueBytes int

	counts   Demand // but for Queued and Idle, which are worked out when asked for
	lastSeen time.Time
	meters   meters

	taken   Demand // counts, as of the last Use
	touched bool   // something in its Use has changed since
	wanted  bool
}

// server is a replica in the table.
type server struct {
	Replica
	families family
	pool     *upstream.Pool
	stamp    stamp

	slots    int // how many requests it may have at once
	inFlight int
	drained  chan struct{} // set once it has left the table, and closed when it is idle
	prefixes *prefixTable  // nil until it is sent a prompt
	strikes  int           // terms sat out since it last answered a request
	unprobe  func()        // set while it is ejected
}

// visit is a request's stay with one backend. It reads the clock no more often than counting arrivals does.
type visit struct {
	entered time.Time
	waited  time.Duration // in the queue
	served  bool          // it was given a slot
	missed  bool          // it is counted among the misses
}

func newBackend(g *Gateway, name ebb.Name) *backend {
	return &backend{
		gateway: g, name: name, wakes: make(chan struct{}, 1), servers: map[string]*server{},
		lastSeen: time.Now(), meters: g.metrics.of(name),
	}
}

func (b *backend) offer() family { return family(b.families.Load()) }

func (b *backend) update(d Deployment) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return
	}
	before, hold, offered := b.ready, b.hold(), b.offer()
	b.config, b.ready, b.touched = d, nil, true
	offer, stays := familiesOf(d.Routes), map[*server]bool{}
	for _, r := range d.Replicas {
		s := b.servers[r.ID]
		if s == nil {
			dial := func(ctx context.Context, _, _ string) (net.Conn, error) { return b.gateway.cfg.Dial(ctx, b.name, r) }
			s = &server{Replica: r, families: familiesOf(r.Routes), pool: upstream.NewPool(r.Address, dial), stamp: newStamp(b.name, r)}
			b.servers[r.ID] = s
		}
		if s.slots = cmp.Or(d.MaxConcurrency, math.MaxInt); d.Slots != nil {
			s.slots = d.Slots[r.ID]
		}
		b.ready, offer, stays[s] = append(b.ready, s), offer|s.families, true
	}
	for _, s := range before {
		if !stays[s] {
			b.dismiss(s)
		}
	}
	for _, s := range b.ready {
		s.drained = nil
	}
	if d.Retired {
		offer = 0
	}
	b.families.Store(uint32(offer))
	b.regroup()
	if b.hold() != hold || offer != offered {
		b.nudgeAll()
	}
}

// dismiss starts draining a replica that has left the table.
func (b *backend) dismiss(s *server) {
	s.drained = make(chan struct{})
	s.readmit()
	b.dropIfDrained(s)
}

func (b *backend) dropIfDrained(s *server) {
	if s.drained != nil && s.inFlight == 0 {
		close(s.drained)
		s.pool.Close()
		delete(b.servers, s.ID)
	}
}

// regroup works out which replicas take requests, and gives them those that wait.
func (b *backend) regroup() {
	served := len(b.usable) > 0
	b.usable = b.usable[:0]
	for _, s := range b.ready {
		if s.unprobe == nil {
			b.usable = append(b.usable, s)
		}
	}
	b.dispatch()
	if served != (len(b.usable) > 0) {
		b.since = time.Now()
		b.nudgeAll()
	}
}

func (b *backend) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, s := range b.ready {
		b.dismiss(s)
	}
	b.closed, b.ready, b.usable = true, nil, nil
	b.nudgeAll()
}

func (b *backend) remove() {
	b.update(Deployment{Name: b.name, Retired: true})
	b.mu.Lock()
	defer b.mu.Unlock()
	b.meters.forget()
}

func (b *backend) drain(ctx context.Context, id string) {
	b.mu.Lock()
	s := b.servers[id]
	if s == nil {
		b.mu.Unlock()
		return
	}
	drained := s.drained
	b.mu.Unlock()
	select {
	case <-drained:
	case <-ctx.Done():
	}
}

func (b *backend) enter(c *call) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.counts.Arrivals++
	b.counts.Open++
	b.meters.open.Inc()
	b.lastSeen, b.touched = time.Now(), true
	c.visit = visit{entered: b.lastSeen}
}

func (b *backend) leave(c *call, err error) {
	status := c.status
	if err != nil {
		status = answer.Told(err).HTTPStatus
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.counts.Open--
	b.meters.open.Dec()
	b.lastSeen, b.touched = time.Now(), true
	if c.visit.served {
		b.counts.Served++
		b.counts.ServiceSeconds += (b.lastSeen.Sub(c.visit.entered) - c.visit.waited).Seconds()
	}
	if !errors.Is(err, errMoved) {
		took := b.lastSeen.Sub(c.arrived)
		b.meters.observe(status, took)
		b.counts.Replies.count(status, c.visit, took)
	}
}

// take gives a request a slot on the replica that suits it best, or returns nil if none has room.
func (b *backend) take(f family, marks []mark) *server {
	var best *server
	var bestMatch, bound int
	if len(marks) > 0 {
		bound = loadBound(b.usable)
	}
	b.turn++
	for i := range b.usable {
		s := b.usable[(b.turn+i)%len(b.usable)]
		if s.families&f == 0 || !s.hasRoom() {
			continue
		}
		match := 0
		if s.inFlight < bound {
			match = s.prefixes.longest(marks)
		}
		if best == nil || match > bestMatch || (match == bestMatch && s.inFlight < best.inFlight) {
			best, bestMatch = s, match
		}
	}
	if best != nil {
		best.inFlight++
		b.touched = true
		best.remember(marks)
	}
	return best
}

func (s *server) hasRoom() bool { return s.inFlight < s.slots }

// release frees a slot, given how its request ended.
func (b *backend) release(s *server, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.judge(s, err)
	b.free(s)
}

func (b *backend) free(s *server) {
	s.inFlight--
	b.touched = true
	if s.inFlight >= s.slots || (s.drained != nil && s.inFlight == 0) {
		wakeup.Nudge(b.gateway.urgent)
	}
	b.dropIfDrained(s)
	b.dispatch()
}

func (b *backend) size() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.ready)
}

func (b *backend) demand() Demand {
	b.mu.Lock()
	defer b.mu.Unlock()
	d := b.counts
	d.Queued, d.Idle = b.queue.Len(), time.Since(b.lastSeen)
	return d
}

func (b *backend) inFlight(id string) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	if s := b.servers[id]; s != nil {
		return s.inFlight
	}
	return 0
}

package gateway

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/gateway/upstream"
	"github.com/ebb-serving/terraform-provider-ebb/controller/wakeup"
)

// An ejected replica is asked whether it is back after a wait that doubles, from minEjection up to maxEjection.
// While requests have nowhere else to go, it is asked every urgentProbe.
const (
	minEjection  = time.Second
	maxEjection  = 30 * time.Second
	urgentProbe  = 100 * time.Millisecond
	probeTimeout = 10 * time.Second
)

// broken marks a failure of a replica that may have run the request.
type broken struct{ error }

func (e broken) Unwrap() error { return e.error }

// awayError is a failure to dial a replica that is well, and will soon be reachable again. Requests wait for it.
type awayError interface {
	error
	BackWithin() time.Duration
}

// judge ejects a replica whose connection failed. Its health probe would take several periods to notice.
// A status is the model's own answer, so no status counts against it.
func (b *backend) judge(s *server, err error) {
	if err == nil {
		s.strikes = 0
		return
	}
	if away, ok := errors.AsType[awayError](err); ok {
		b.expected = time.Now().Add(away.BackWithin())
	}
	_, broke := errors.AsType[broken](err)
	// The last replica stays for as long as it can be reached, or one request that kills a worker would stop all.
	failing := errors.Is(err, upstream.ErrUnreached) || (broke && len(b.usable) > 1)
	if !failing || s.unprobe != nil || s.drained != nil {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	s.unprobe = cancel
	s.prefixes = nil // a server that comes back has probably started afresh
	b.meters.ejections.Inc()
	b.regroup()
	go b.probe(ctx, s)
}

// probe readmits an ejected replica once it speaks HTTP again. Whether it is healthy is for its pool to say.
func (b *backend) probe(ctx context.Context, s *server) {
	req := upstream.Request{Method: http.MethodGet, Target: cmp.Or(s.Routes.Health, "/"), Timeout: probeTimeout}
	for b.sitOut(ctx, s) {
		reply, err := s.pool.Do(ctx, &req)
		if err != nil {
			continue
		}
		reply.Close()
		b.mu.Lock()
		if ctx.Err() == nil {
			s.readmit()
			b.regroup()
		}
		b.mu.Unlock()
	}
}

// sitOut waits until the next probe is due, and reports whether the replica is still ejected.
func (b *backend) sitOut(ctx context.Context, s *server) bool {
	for waited := urgentProbe; wakeup.Sleep(ctx, urgentProbe); waited += urgentProbe {
		if b.probeDue(s, waited) {
			return true
		}
	}
	return false
}

func (b *backend) probeDue(s *server, waited time.Duration) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	term := min(minEjection<<s.strikes, maxEjection)
	if waited >= term && term < maxEjection {
		s.strikes++
	}
	return waited >= term || len(b.usable) == 0
}

func (s *server) readmit() {
	if s.unprobe != nil {
		s.unprobe()
		s.unprobe = nil
	}
}

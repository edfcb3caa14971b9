// Package upstream is the gateway's HTTP/1.1 client.
//
// It differs from net/http's in two ways. An exchange runs on the caller's goroutine, which halves its cost. And a
// failure says whether the server can have seen the request, so that a POST is repeated only when that is safe.
package upstream

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"
)

const (
	dialTimeout = 5 * time.Second
	// A request that crosses a server's closing of an idle connection cannot always be told from one that ran.
	// So connections are dropped before a server would: most wait 2 to 5 s, and few can be set below 1 s.
	maxIdle = 500 * time.Millisecond
	// lessonTime is how long a server that was seen to close sooner than that is expected to do so again.
	lessonTime = time.Minute
)

// ErrUnreached marks a failure after which the request can be sent elsewhere, because the server never got it.
var ErrUnreached = errors.New("not reachable")

// Dialer opens a connection.
type Dialer func(ctx context.Context, network, address string) (net.Conn, error)

// Pool keeps the connections to one server.
type Pool struct {
	address string
	dial    Dialer

	mu        sync.Mutex // guards what follows
	idle      []*conn    // the longest idle first
	sweeper   *time.Timer
	closed    bool
	shortIdle time.Duration // stands in for maxIdle until shortEnd
	shortEnd  time.Time
}

// NewPool returns a Pool for the server at address.
func NewPool(address string, dial Dialer) *Pool { return &Pool{address: address, dial: dial} }

// Do sends a request and returns once the reply's headers have arrived. The exchange is broken off when ctx ends or
// the request's timeout passes. The caller closes the reply.
func (p *Pool) Do(ctx context.Context, req *Request) (*Reply, error) {
	now := time.Now()
	deadline := now.Add(req.Timeout)
	if c := p.take(now); c != nil {
		idle := now.Sub(c.idleSince)
		reply, err := c.exchange(ctx, req, now, deadline)
		unreached := errors.Is(err, ErrUnreached)
		if unreached || errors.Is(err, syscall.ECONNRESET) {
			p.closedAfter(idle, now)
		}
		if !unreached {
			return reply, err
		}
	}

	dialing, cancel := context.WithTimeout(ctx, min(dialTimeout, req.Timeout))
	defer cancel()
	socket, err := p.dial(dialing, "tcp", p.address)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreached, err)
	}
	return newConn(p, socket).exchange(ctx, req, time.Now(), deadline)
}

// Close closes the idle connections, and the others as their replies end.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	p.drop(len(p.idle))
}

// take returns the connection that was used last, if that was recent enough.
func (p *Pool) take(now time.Time) *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.idle) - 1
	if last < 0 {
		return nil
	}
	c := p.idle[last]
	if now.Sub(c.idleSince) >= p.idleLimit(now) {
		p.drop(len(p.idle))
		return nil
	}
	p.idle = slices.Delete(p.idle, last, last+1)
	return c
}

func (p *Pool) put(c *conn) {
	c.idleSince = time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		_ = c.Close()
		return
	}
	p.idle = append(p.idle, c)
	if p.sweeper == nil {
		p.sweeper = time.AfterFunc(maxIdle, p.sweep)
	}
}

func (p *Pool) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	fresh := slices.IndexFunc(p.idle, func(c *conn) bool { return time.Since(c.idleSince) < maxIdle })
	if fresh < 0 {
		p.drop(len(p.idle))
		p.sweeper = nil
		return
	}
	p.drop(fresh)
	p.sweeper.Reset(maxIdle)
}

func (p *Pool) drop(n int) {
	for _, c := range p.idle[:n] {
		_ = c.Close()
	}
	p.idle = slices.Delete(p.idle, 0, n)
}

func (p *Pool) idleLimit(now time.Time) time.Duration {
	if now.Before(p.shortEnd) {
		return p.shortIdle
	}
	return maxIdle
}

// closedAfter notes that the server closed a connection within this idle time, and keeps well clear of it from now on.
func (p *Pool) closedAfter(idle time.Duration, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.shortIdle, p.shortEnd = min(p.idleLimit(now), idle/2), now.Add(lessonTime)
}

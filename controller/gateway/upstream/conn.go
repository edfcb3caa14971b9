package upstream

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// maxReplyHeader is also the size of a connection's read buffer, which every open stream pays for.
	maxReplyHeader = 8 << 10
	// An exchange that is over within quick never has its context watched, which would cost more than parsing its
	// reply. A caller that leaves sooner is noticed when this time is up.
	quick = 10 * time.Millisecond
)

var errClosed = fmt.Errorf("%w: it closed the connection", ErrUnreached)

// conn is a connection with the state of its current exchange.
type conn struct {
	net.Conn
	pool      *Pool
	raw       syscall.RawConn // nil unless it is a socket
	in        *bufio.Reader   // reads through conn.Read
	idleSince time.Time
	reply     Reply

	ctx      context.Context
	deadline time.Time
	unwatch  func() bool // nil while the exchange is quick

	head    []byte
	parts   [2][]byte   // backs unsent
	unsent  net.Buffers // of the request
	sent    int64       // bytes of the request
	sendErr error
	sending chan struct{} // set if the rest is being sent in the background, and closed when that has ended

	received int
	readErr  error

	step  func(fd uintptr) bool // checkAndSend, bound once because that allocates
	stale bool                  // the server closed it while it was idle, or sent a parting 408 on it
}

func newConn(p *Pool, socket net.Conn) *conn {
	c := &conn{Conn: socket, pool: p}
	c.in = bufio.NewReaderSize(c, maxReplyHeader)
	c.reply.conn = c
	c.reply.header.SetNoDefaultContentType(true)
	if s, ok := socket.(syscall.Conn); ok {
		c.raw, _ = s.SyscallConn() // without it, fewer failures are known to be safe to repeat
	}
	c.step = c.checkAndSend
	return c
}

func (c *conn) exchange(ctx context.Context, req *Request, now, deadline time.Time) (*Reply, error) {
	c.ctx, c.deadline, c.sent, c.sendErr, c.received, c.readErr = ctx, deadline, 0, nil, 0, nil
	_ = c.SetDeadline(now.Add(quick)) // if it is closed, writing says so

	c.head = req.appendHead(c.head[:0], c.pool.address)
	c.unsent = append(c.parts[:0], c.head)
	if len(req.Body) > 0 {
		c.unsent = append(c.unsent, req.Body)
	}
	if c.raw == nil || c.idleSince.IsZero() {
		c.send()
	} else if c.raw.Read(c.step) != nil && c.sent == 0 {
		// On a busy machine the quick time can be up before the check has run.
		_ = c.raw.Control(func(fd uintptr) { c.step(fd) }) // if it is closed, reading says so
	}
	if c.stale {
		c.finish(false)
		return nil, errClosed
	}
	// After any other failure to send, the server's reason may be waiting to be read.
	if errors.Is(c.sendErr, os.ErrDeadlineExceeded) {
		// A server may answer before it has read everything, and would then wait for us while we wait for it.
		c.watch()
		c.sending = make(chan struct{})
		go func() {
			defer close(c.sending)
			c.send()
		}()
	}

	err := c.reply.readHeader(req.Method)
	if err == nil {
		return &c.reply, nil
	}
	defer c.finish(false)
	switch {
	case errors.Is(c.readErr, os.ErrDeadlineExceeded):
		return nil, os.ErrDeadlineExceeded
	case c.readErr == nil:
		return nil, err
	case ctx.Err() == nil && c.unreached():
		return nil, errClosed
	}
	return nil, fmt.Errorf("the connection was lost: %w", c.readErr)
}

// checkAndSend makes sure that a connection that was idle has nothing to read, and sends the request. Run by
// RawConn.Read, it then waits for the reply, which spares the read that would otherwise find nothing yet.
func (c *conn) checkAndSend(fd uintptr) (done bool) {
	if c.sent > 0 {
		return true
	}
	var one [1]byte
	if _, err := unix.Read(int(fd), one[:]); !errors.Is(err, unix.EAGAIN) {
		c.stale = true
		return true
	}
	c.send()
	return c.sendErr != nil
}

func (c *conn) send() {
	n, err := c.unsent.WriteTo(c.Conn)
	c.sent, c.sendErr = c.sent+n, err
}

// unreached reports whether a connection that ended without a reply did so before the request arrived.
func (c *conn) unreached() bool {
	c.stopSending()
	if c.received > 0 {
		return false
	}
	// An orderly close acknowledges all that had arrived before it. A reset does not, so after one the server
	// may have read and run a request that was sent in full.
	conclusive := errors.Is(c.readErr, io.EOF) || len(c.unsent) > 0
	return c.sent == 0 || (conclusive && c.raw != nil && unacknowledged(c.raw) >= c.sent)
}

// Read implements io.Reader for the buffer in front of the connection.
func (c *conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if err != nil && c.unwatch == nil && errors.Is(err, os.ErrDeadlineExceeded) {
		c.watch()
		n, err = c.Conn.Read(p)
	}
	c.received, c.readErr = c.received+n, err
	return n, err
}

// watch gives an exchange its real deadline, and ties it to its context. Closing is how HTTP/1.1 cancels.
func (c *conn) watch() {
	_ = c.SetDeadline(c.deadline) // if it is closed, reading says so
	c.unwatch = context.AfterFunc(c.ctx, func() { _ = c.Close() })
}

func (c *conn) stopSending() {
	if c.sending != nil {
		_ = c.SetWriteDeadline(time.Unix(1, 0)) // if it is closed, sending has failed already
		<-c.sending
		c.sending = nil
	}
}

// finish ends the exchange, and keeps the connection for the next if it can.
func (c *conn) finish(reusable bool) {
	c.stopSending()
	cancelled := c.unwatch != nil && !c.unwatch()
	reusable = reusable && !cancelled && len(c.unsent) == 0 && c.in.Buffered() == 0
	c.ctx, c.unwatch, c.parts = nil, nil, [2][]byte{}
	if reusable {
		c.pool.put(c)
	} else {
		_ = c.Close()
	}
}

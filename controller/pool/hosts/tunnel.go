package hosts

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/agent/wire"
)

const (
	// addressSuffix follows a replica's ID in its address. Only Dial resolves it.
	addressSuffix = ".ebb.internal:80"
	// restartWait is how long a dial waits for an agent that is restarting. The replica behind it is still there.
	restartWait = 4 * time.Second
	redialPause = 25 * time.Millisecond
)

// Reaches implements pool.Remote.
func (f *Fleet) Reaches(address string) bool { return strings.HasSuffix(address, addressSuffix) }

// Dial implements pool.Remote. The connection goes through the host's agent, and is cut if the host is lost.
func (f *Fleet) Dial(ctx context.Context, _, address string) (net.Conn, error) {
	id := strings.TrimSuffix(address, addressSuffix)
	_, h, l := f.locate(id)
	if l == nil {
		return nil, fmt.Errorf("replica %s is on no host that can be reached", id)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.ctx, cancel)()
	for giveUp := time.Now().Add(restartWait); ; {
		conn, err := l.tunnel(ctx, id)
		if err == nil {
			return conn, nil
		}
		closed := errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
		if !closed || time.Now().After(giveUp) {
			return nil, fmt.Errorf("host %q: %w", h.Name, err)
		}
		select {
		case <-time.After(redialPause):
		case <-ctx.Done():
		}
	}
}

func (l *link) tunnel(ctx context.Context, id string) (net.Conn, error) {
	era := l.era.Load()
	conn, err := (&tls.Dialer{Config: l.tls}).DialContext(ctx, "tcp", l.address)
	if err != nil {
		return nil, err
	}
	if err := wire.Connect(ctx, conn, id); err != nil {
		_ = conn.Close()
		return nil, err
	}
	// The gateway writes on after a deadline has passed, which TLS does not survive and a pipe does. A pipe also
	// refuses the first byte once the far end has closed, which tells the gateway that a request is safe to repeat.
	near, far := net.Pipe()
	go func() {
		defer context.AfterFunc(l.ctx, func() { _, _ = far.Close(), conn.Close() })()
		wire.Splice(far, conn)
	}()
	return &tunnel{Conn: near, link: l, era: era}, nil
}

// tunnel is a connection to a replica that takes no new request once its agent is closing, so that none is cut.
type tunnel struct {
	net.Conn
	link     *link
	era      int64
	answered atomic.Bool // the last bytes came from the server, so in HTTP/1.1 the next to go begin a request
}

func (t *tunnel) Read(p []byte) (int, error) {
	n, err := t.Conn.Read(p)
	if n > 0 {
		t.answered.Store(true)
	}
	return n, err
}

func (t *tunnel) Write(p []byte) (int, error) {
	if t.answered.Swap(false) && t.link.era.Load() != t.era {
		_ = t.Close()
	}
	return t.Conn.Write(p)
}

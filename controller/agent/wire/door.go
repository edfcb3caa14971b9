package wire

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/wakeup"
)

const (
	// CloseGrace is how long requests in flight get when an agent exits.
	CloseGrace = 30 * time.Second
	// restartWait is how long an agent gets to come back once it has exited. The replica behind it is still there.
	restartWait = 4 * time.Second
	redialPause = 25 * time.Millisecond
)

// Door is the way to the replicas on one host.
type Door struct {
	Host      string `json:"host"`
	Address   string `json:"address"`
	PublicKey []byte `json:"public_key"`
	// Closing means that its agent is about to exit. A connection through it then takes no further request.
	Closing bool `json:"closing,omitempty"`
}

// Doors dials replicas through their agents. It is safe for concurrent use.
type Doors struct {
	secure func(host string, publicKey []byte) *tls.Config

	mu   sync.Mutex // guards open, and each door's Closing
	open map[string]*door
}

type door struct {
	Door
	ctx  context.Context // ends when the host is lost, and cuts its tunnels
	shut context.CancelFunc
	era  atomic.Int64 // rises each time that the agent begins to close
}

// NewDoors returns a Doors that knows no host. secure sets up each connection.
func NewDoors(secure func(host string, publicKey []byte) *tls.Config) *Doors {
	return &Doors{secure: secure}
}

// Set replaces the hosts. Connections to one that is left out are cut.
func (d *Doors) Set(doors []Door) {
	d.mu.Lock()
	defer d.mu.Unlock()
	open := map[string]*door{}
	for _, next := range doors {
		kept := d.open[next.Host]
		if kept == nil || kept.Address != next.Address || !bytes.Equal(kept.PublicKey, next.PublicKey) {
			kept = &door{Door: next}
			kept.ctx, kept.shut = context.WithCancel(context.Background())
		}
		if next.Closing && !kept.Closing {
			kept.era.Add(1)
		}
		kept.Closing, open[next.Host] = next.Closing, kept
	}
	for host, old := range d.open {
		if open[host] != old {
			old.shut()
		}
	}
	d.open = open
}

// restarting is the failure to dial a host whose agent has said that it is exiting.
type restarting struct{ host string }

func (e restarting) Error() string { return fmt.Sprintf("the agent on host %q is restarting", e.host) }

// BackWithin has a gateway hold requests that have nowhere else to go.
func (restarting) BackWithin() time.Duration { return CloseGrace + 2*restartWait }

// Dial connects to a replica on a host.
func (d *Doors) Dial(ctx context.Context, host, replica string) (net.Conn, error) {
	for giveUp := time.Now().Add(restartWait); ; {
		d.mu.Lock()
		door := d.open[host]
		closing := door != nil && door.Closing
		d.mu.Unlock()
		if door == nil {
			return nil, fmt.Errorf("replica %s is on no host that can be reached", replica)
		}
		// Even if it is closing: the next agent may be there before a controller has heard of it.
		conn, err := door.tunnel(ctx, d.secure(host, door.PublicKey), replica)
		closed := errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
		switch {
		case err == nil:
			return conn, nil
		case closed && closing:
			return nil, restarting{host}
		case !closed || time.Now().After(giveUp):
			return nil, fmt.Errorf("host %q: %w", host, err)
		}
		wakeup.Sleep(ctx, redialPause)
	}
}

func (d *door) tunnel(ctx context.Context, secure *tls.Config, replica string) (net.Conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(d.ctx, cancel)()
	era := d.era.Load()
	conn, err := (&tls.Dialer{Config: secure}).DialContext(ctx, "tcp", d.Address)
	if err != nil {
		return nil, err
	}
	if err := Connect(ctx, conn, replica); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return &tunnel{Conn: Piped(d.ctx, conn), door: d, era: era}, nil
}

// Piped returns a connection that carries a stream until ctx ends. A gateway writes on after a deadline has passed,
// which TLS does not survive and a pipe does. A pipe also refuses the first byte once the far end has closed, which
// tells the gateway that a request is safe to repeat.
func Piped(ctx context.Context, stream io.ReadWriteCloser) net.Conn {
	near, far := net.Pipe()
	go func() {
		defer context.AfterFunc(ctx, func() { _, _ = far.Close(), stream.Close() })()
		Splice(far, stream)
	}()
	return near
}

// tunnel is a connection to a replica that takes no new request once its agent is closing, so that none is cut.
type tunnel struct {
	net.Conn
	door     *door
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
	if t.answered.Swap(false) && t.door.era.Load() != t.era {
		_ = t.Close()
	}
	return t.Conn.Write(p)
}

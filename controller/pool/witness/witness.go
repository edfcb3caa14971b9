// Package witness lets a gateway check who is behind an address.
//
// Ports and Pod addresses are used again, so a gateway that has missed some changes could send one deployment's
// request to another's server. Each replica therefore has a witness: a port that says the replica's ID, and is open
// only while the replica holds its address. If it still answers after a connection was made, that reached the replica.
package witness

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"
)

// Serve says id to everyone who connects, until the listener is closed.
func Serve(listener net.Listener, id string) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(10 * time.Millisecond) // out of file descriptors, most likely
			continue
		}
		_, _ = io.WriteString(conn, id) // it fits the socket's buffer, so this never waits
		_ = conn.Close()
	}
}

// Check returns an error unless the witness at address is that of replica id.
func Check(ctx context.Context, address, id string) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("replica %s is gone: %w", id, err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	said, err := io.ReadAll(io.LimitReader(conn, int64(len(id))+1))
	if err != nil {
		return fmt.Errorf("ask for replica %s: %w", id, err)
	}
	if string(said) != id {
		return fmt.Errorf("replica %s is gone, and something else has its address", id)
	}
	return nil
}

package wire

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
)

// Connect turns a new connection to an agent into one to a replica. The agent answers only once it has reached
// that replica, so after a failure the request is still safe to send elsewhere.
func Connect(ctx context.Context, conn net.Conn, id string) error {
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	_, err := fmt.Fprintf(conn, "CONNECT %s:0 HTTP/1.1\r\nHost: %[1]s\r\n%s: %s\r\n\r\n", id, versionHeader, Version)
	if err == nil {
		err = readConnected(conn)
	}
	if !stop() {
		return ctx.Err()
	}
	return err
}

// readConnected can buffer, because a model server says nothing until it is asked.
func readConnected(conn net.Conn) error {
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return ReadError(resp)
	}
	return nil
}

// Accept is the agent's side of Connect. It returns the caller's connection and the one that dial made.
func Accept(w http.ResponseWriter, r *http.Request, dial func(ctx context.Context, id string) (net.Conn, error)) (caller, replica net.Conn, err error) {
	if err = checkVersion(r); err == nil {
		replica, err = dial(r.Context(), r.URL.Hostname())
	}
	if err != nil {
		WriteError(w, err)
		return nil, nil, err
	}
	if caller, _, err = http.NewResponseController(w).Hijack(); err != nil {
		return nil, nil, errors.Join(err, replica.Close())
	}
	if _, err = io.WriteString(caller, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"); err != nil {
		return nil, nil, errors.Join(err, caller.Close(), replica.Close())
	}
	return caller, replica, nil
}

// Splice copies between two connections until either ends, and then closes both. A caller that leaves so reaches
// the model server as a closed connection, which is how HTTP/1.1 cancels.
func Splice(a, b io.ReadWriteCloser) {
	carry := func(to, from io.ReadWriteCloser) {
		_, _ = io.Copy(to, from) // each side learns of a failure by the close
		// One that takes no more may yet have an answer to give, such as a 413, so it is not closed for that.
		_, _ = io.Copy(io.Discard, from)
		_ = to.Close()
	}
	var both sync.WaitGroup
	both.Go(func() { carry(a, b) })
	carry(b, a)
	both.Wait()
}

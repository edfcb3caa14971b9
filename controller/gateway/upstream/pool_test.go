package upstream_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/gateway/upstream"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

const ok = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"

// peer is a server's end of one connection.
type peer struct {
	net.Conn
	in *bufio.Reader
}

// read reports whether a whole request came.
func (p peer) read() bool {
	r, err := http.ReadRequest(p.in)
	if err == nil {
		_, err = io.Copy(io.Discard, r.Body)
	}
	return err == nil
}

func (p peer) say(text string) { _, _ = io.WriteString(p, text) }

func (p peer) serve() {
	for p.read() {
		p.say(ok)
	}
}

func accept(conn net.Conn, script func(peer)) {
	defer conn.Close()
	script(peer{conn, bufio.NewReader(conn)})
}

// overTCP returns a pool for a server that follows one script on its first connection, and serves on the others.
func overTCP(t *testing.T, wrap func(*net.TCPConn) net.Conn, script func(peer)) (*upstream.Pool, *atomic.Int32) {
	listener := rigtest.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	go func() {
		for ; ; script = peer.serve {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go accept(conn, script)
		}
	}()
	var dials atomic.Int32
	pool := upstream.NewPool(listener.Addr().String(), func(ctx context.Context, network, address string) (net.Conn, error) {
		dials.Add(1)
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err == nil && wrap != nil {
			conn = wrap(conn.(*net.TCPConn))
		}
		return conn, err
	})
	t.Cleanup(func() {
		pool.Close()
		listener.Close()
	})
	return pool, &dials
}

func post(t *testing.T, pool *upstream.Pool, body string) (string, error) {
	reply, err := pool.Do(t.Context(), &upstream.Request{Method: http.MethodPost, Target: "/", Body: []byte(body), Timeout: rigtest.Patience})
	if err != nil {
		return "", err
	}
	defer reply.Close()
	text, err := io.ReadAll(reply)
	for name, values := range reply.Trailer {
		text = fmt.Append(text, " ", name, values)
	}
	return string(text), err
}

func wantOK(t *testing.T, pool *upstream.Pool, body string) {
	t.Helper()
	if got, err := post(t, pool, body); got != "ok" || err != nil {
		t.Fatalf("got %q and error %v", got, err)
	}
}

func TestConnectionThatTheServerClosedWhileIdleFailsNoRequest(t *testing.T) {
	for name, farewell := range map[string]func(peer){
		"closed":      func(p peer) { p.Close() },
		"reset":       reset,
		"half-closed": func(p peer) { _ = p.Conn.(*net.TCPConn).CloseWrite() },
		"with a 408":  func(p peer) { p.say("HTTP/1.1 408 Timeout\r\nContent-Length: 0\r\n\r\n") },
	} {
		t.Run(name, func(t *testing.T) {
			peers := make(chan peer, 1)
			pool, _ := overTCP(t, nil, func(p peer) {
				p.read()
				p.say(ok)
				peers <- p
				<-t.Context().Done()
			})
			wantOK(t, pool, "one")
			farewell(<-peers)
			wantOK(t, pool, "two")
		})
	}
}

func reset(p peer) {
	_ = p.Conn.(*net.TCPConn).SetLinger(0)
	p.Close()
}

// racing is a socket that runs a function between the pool's check of it and the sending of a request.
type racing struct {
	*net.TCPConn
	cross *func()
}

func (r racing) SetDeadline(t time.Time) error {
	(*r.cross)()
	return r.TCPConn.SetDeadline(t)
}

func TestRequestThatCrossesTheServersCloseIsSentAgain(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux says what a closed connection had acknowledged")
	}
	for _, size := range []int{10, 8 << 20} {
		peers, cross := make(chan peer, 1), func() {}
		pool, dials := overTCP(t, func(c *net.TCPConn) net.Conn { return racing{c, &cross} }, func(p peer) {
			p.read()
			p.say(ok)
			peers <- p
			<-t.Context().Done()
		})
		wantOK(t, pool, "one")
		cross = sync.OnceFunc(func() { (<-peers).Close() })
		wantOK(t, pool, strings.Repeat("x", size))
		if dials.Load() != 2 {
			t.Errorf("%d connections were made, want 2", dials.Load())
		}
	}
}

func TestServerThatClosesUnannouncedAfterAStreamOrACrashFailsNoRequest(t *testing.T) {
	for name, reply := range map[string]string{
		"events":    "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n",
		"exception": "HTTP/1.1 500 Internal Server Error\r\nContent-Length: 2\r\n\r\nok",
	} {
		t.Run(name, func(t *testing.T) {
			pool, _ := overTCP(t, nil, func(p peer) {
				p.read()
				p.say(reply)
				_, _ = p.in.Peek(1) // the close is late, and meets the next request
				reset(p)
			})
			wantOK(t, pool, "one")
			wantOK(t, pool, "two")
		})
	}
}

func TestRequestThatTheServerReadIsNeverSentAgain(t *testing.T) {
	for name, end := range map[string]func(peer){"closed": func(peer) {}, "reset": reset, "half a reply": func(p peer) { p.say("HTTP/1.1 2") }} {
		t.Run(name, func(t *testing.T) {
			pool, _ := overTCP(t, nil, func(p peer) {
				p.read()
				p.say(ok)
				p.read()
				end(p)
			})
			wantOK(t, pool, "one")
			if _, err := post(t, pool, "two"); err == nil || errors.Is(err, upstream.ErrUnreached) {
				t.Errorf("got error %v, want one that forbids a repeat", err)
			}
		})
	}
}

func TestRepliesEndAsTheirFramingSays(t *testing.T) {
	const chunked = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n"
	for _, c := range []struct{ sent, body, err string }{
		{"HTTP/1.0 200 OK\r\n\r\nok", "ok", "<nil>"},
		{"HTTP/1.1 100 Continue\r\n\r\n" + ok, "ok", "<nil>"},
		{"HTTP/1.1 204 No Content\r\n\r\n", "", "<nil>"},
		{chunked + "0\r\n\r\n", "ok", "<nil>"},
		{chunked + "0\r\nTokens: 5\r\n\r\n", "ok Tokens[5]", "<nil>"},
		{chunked, "ok", "unexpected EOF"},
		{chunked + "0\r\n", "ok", "unexpected EOF"},
		{"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nok", "ok", "unexpected EOF"},
		{"SSH-2.0\r\n\r\n", "", "not HTTP"},
		{"HTTP/1.1 200 OK\r\nX: " + strings.Repeat("x", 9000) + "\r\n\r\n", "", "bytes of headers"},
	} {
		pool, _ := overTCP(t, nil, func(p peer) {
			p.read()
			p.say(c.sent)
		})
		body, err := post(t, pool, "")
		if body != c.body || !strings.Contains(fmt.Sprint(err), c.err) {
			t.Errorf("%.80q gave %q and error %v, want %q and %s", c.sent, body, err, c.body, c.err)
		}
	}
}

// overPipes returns a pool for a server that follows a script on every connection, and a count of those.
func overPipes(script func(peer)) (*upstream.Pool, *int) {
	dials := 0
	return upstream.NewPool("model:80", func(context.Context, string, string) (net.Conn, error) {
		dials++
		ours, theirs := net.Pipe()
		go accept(theirs, script)
		return ours, nil
	}), &dials
}

func TestServerMayAnswerBeforeItHasReadTheRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, dials := overPipes(func(p peer) {
			_, _ = http.ReadRequest(p.in)
			p.say(ok)
			<-t.Context().Done()
		})
		wantOK(t, pool, strings.Repeat("x", 1<<20))
		wantOK(t, pool, strings.Repeat("x", 1<<20))
		if *dials != 2 {
			t.Error("a connection was reused in the middle of a request")
		}
	})
}

func TestIdleConnectionsAreReusedAndThenClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		closed := make(chan time.Time)
		pool, dials := overPipes(func(p peer) {
			p.serve()
			closed <- time.Now()
		})
		for range 5 {
			time.Sleep(400 * time.Millisecond)
			wantOK(t, pool, "")
		}
		last := time.Now()
		if idle := (<-closed).Sub(last); *dials != 1 || idle > time.Second {
			t.Errorf("%d connections, and one stayed open for %s", *dials, idle)
		}
	})
}

func TestPoolLearnsToStayClearOfAShortKeepAlive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const keepAlive = 100 * time.Millisecond
		var closeCalls atomic.Int32
		pool, _ := overPipes(func(p peer) {
			for last := time.Now(); p.read(); last = time.Now() {
				if time.Since(last) > keepAlive*9/10 {
					closeCalls.Add(1)
				}
				p.say(ok)
				_ = p.SetReadDeadline(time.Now().Add(keepAlive))
			}
		})
		defer pool.Close()
		for _, idle := range []int{0, 150, 99, 99, 99} {
			time.Sleep(time.Duration(idle) * time.Millisecond)
			wantOK(t, pool, "")
		}
		if n := closeCalls.Load(); n > 0 {
			t.Errorf("%d requests were sent just as the server was about to close", n)
		}
	})
}

//go:build postgres

package controller_test

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// lossy stands before PostgreSQL. The next transaction that sends its cue is committed, but its client never hears that.
type lossy struct {
	url string
	cue atomic.Pointer[string]
}

func newLossy(t *testing.T, database string) *lossy {
	t.Helper()
	u, listener := rigtest.Must(url.Parse(database))(t), rigtest.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	t.Cleanup(func() { listener.Close() })
	server := u.Host
	u.Host = listener.Addr().String()
	l := &lossy{url: u.String()}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			go l.carry(near, server)
		}
	}()
	return l
}

func (l *lossy) carry(near net.Conn, server string) {
	defer near.Close()
	far, err := net.Dial("tcp", server)
	if err != nil {
		return
	}
	defer far.Close()
	go func() { _, _ = io.Copy(near, far) }()
	for buffer, doomed := make([]byte, 64<<10), false; ; {
		n, err := near.Read(buffer)
		if err != nil {
			return
		}
		if cue := l.cue.Load(); cue != nil && bytes.Contains(buffer[:n], []byte(*cue)) {
			doomed = l.cue.CompareAndSwap(cue, nil)
		}
		if doomed && bytes.Contains(buffer[:n], []byte("commit")) {
			near.Close()
		}
		_, _ = far.Write(buffer[:n]) // the client finds out
	}
}

func TestCommitsWhoseAnswersAreLostLeakNoReplicaAndBookNoTimeTwice(t *testing.T) {
	t.Parallel()
	proxy := newLossy(t, rigtest.StartPostgres(t).URL)
	c := rigtest.Start(t, "--database-url", proxy.url)
	losing := func(cue string, do func()) {
		proxy.cue.Store(&cue)
		if do(); proxy.cue.Load() != nil {
			t.Fatalf("no transaction had %s", cue)
		}
	}
	var name ebb.Name
	losing(`"stage":"ACTIVE"`, func() { name = c.MustDeploy(c.Endpoint("e"), deployment(c.Model("m"), 1, 1)) })
	c.AwaitReplicas(name, 1)

	started, asked := c.Replicas(name)[0].StartTime, time.Now()
	var stopped time.Time
	losing(`"stage":"STOPPED"`, func() {
		op, err := c.Undeploy(t.Context(), name)
		rigtest.Eventually(t, func() error {
			if proxy.cue.Load() != nil {
				return errors.New("the replica has not stopped")
			}
			return nil
		})
		stopped = time.Now()
		rigtest.Must(c.Finish(op, err))(t)
	})
	var booked float64
	for _, u := range rigtest.Must(client.List[ebb.Usage](t.Context(), c.Client, "projects/default/usage"))(t) {
		booked += u.Seconds
	}
	if booked < asked.Sub(started).Seconds() || booked > stopped.Sub(started).Seconds() {
		t.Errorf("%.3f s are booked, and it ran for %s to %s", booked, asked.Sub(started), stopped.Sub(started))
	}
}

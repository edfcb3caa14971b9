//go:build hosts

package docker_test

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// relay passes a socket's connections on to the engine, until cut ends it and them.
func relay(t *testing.T, socket string) (cut func()) {
	t.Helper()
	listener := rigtest.Must(net.Listen("unix", socket))(t)
	ctx, cancel := context.WithCancel(context.Background())
	pipe := func(to, from net.Conn) {
		context.AfterFunc(ctx, func() { to.Close() })
		_, _ = io.Copy(to, from)
		to.Close()
	}
	go func() {
		for caller, err := listener.Accept(); err == nil; caller, err = listener.Accept() {
			engine, err := net.Dial("unix", strings.TrimPrefix(os.Getenv("DOCKER_HOST"), "unix://"))
			check(err)
			go pipe(engine, caller)
			go pipe(caller, engine)
		}
	}()
	return func() {
		listener.Close()
		cancel()
	}
}

func TestReplicaOutlastsAnOutageOfTheEngine(t *testing.T) {
	t.Parallel()
	h, socket := open(t), filepath.Join(t.TempDir(), "s")
	cut := relay(t, socket)
	h.cfg.DockerHost = "unix://" + socket
	h.reopen()
	status := h.run(running("a"), pool.Ready)

	cut()
	if r, ok := errors.AsType[*pool.Refusal](h.Launch(t.Context(), running("b"))); !ok || r.Never || !strings.Contains(r.Reason, "does not answer") {
		t.Errorf("got %+v, want a refusal that is not for good", r)
	}
	if sample, err := h.Sample(t.Context(), "a"); err == nil {
		t.Errorf("its use reads %+v, want it unknown", sample)
	}

	defer relay(t, socket)()
	rigtest.Eventually(t, func() error {
		if call(t, status, get, "/log?line=again"); !strings.Contains(h.log("a"), "again") {
			return errors.New("its output is not kept")
		}
		return nil
	})
	rigtest.Contains(t, rigtest.Must(h.Stop(t.Context(), "a", rigtest.Patience))(t).Message, "status 0")
}

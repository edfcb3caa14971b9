package hosts_test

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/pooltest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func lostAfter(d time.Duration) func(*pool.Spec) {
	return func(s *pool.Spec) { s.Settings.Hosts = &ebb.HostsPool{LostAfter: ebb.Duration(d)} }
}

// cable carries a machine's traffic in both directions. Cut, it closes nothing and delivers nothing.
type cable struct {
	t       *testing.T
	cut     atomic.Bool
	dropped atomic.Int64 // bytes

	mu    sync.Mutex
	conns []net.Conn
}

// plug puts the cable between a machine that has not started and its controller.
func (c *cable) plug(m *machine) {
	c.t = m.t
	m.cfg.Listener = listen(m.t, rigtest.FreeAddress(m.t))
	must(m.t, m.cfg.Listener.Close())
	m.cfg.Address = c.relay(m.cfg.Listener.Addr().String())
	m.cfg.Controller = "https://" + c.relay(strings.TrimPrefix(m.cfg.Controller, "https://"))
	m.t.Cleanup(c.mend)
}

func (c *cable) relay(target string) string {
	listener := listen(c.t, "127.0.0.1:0")
	c.t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			far, err := net.Dial("tcp", target)
			if err != nil {
				_ = near.Close()
				continue
			}
			c.mu.Lock()
			c.conns = append(c.conns, near, far)
			c.mu.Unlock()
			go c.carry(near, far)
			go c.carry(far, near)
		}
	}()
	return listener.Addr().String()
}

func (c *cable) carry(from, to net.Conn) {
	_, _ = io.Copy(strand{c, to}, from)
	if !c.cut.Load() {
		_ = to.Close()
	}
}

type strand struct {
	cable *cable
	to    net.Conn
}

func (s strand) Write(p []byte) (int, error) {
	if s.cable.cut.Load() {
		s.cable.dropped.Add(int64(len(p)))
		return len(p), nil
	}
	return s.to.Write(p)
}

// mend resets the connections, which have lost bytes, and lets new ones through.
func (c *cable) mend() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cut.Store(false)
	for _, conn := range c.conns {
		_ = conn.Close()
	}
	c.conns = nil
}

func (f *fleet) awaitState(name string, want ebb.HostState) {
	f.t.Helper()
	rigtest.Eventually(f.t, func() error {
		if got := f.host(name).State; got != want {
			return fmt.Errorf("host %s is %s, want %s", name, got, want)
		}
		return nil
	})
}

func awaitDeath(t *testing.T, pid int) {
	t.Helper()
	rigtest.Eventually(t, func() error {
		if rigtest.Alive(pid) {
			return fmt.Errorf("process %d lives", pid)
		}
		return nil
	})
}

func TestDeadlineHoldsWithControllerAndAgentDown(t *testing.T) {
	t.Parallel()
	f := open(t)
	m := f.join("one")
	deadline := time.Now().Add(5 * time.Second)
	pid := rigtest.Must(f.ask(f.run("a", func(s *pool.Spec) { s.Deadline = deadline }).Address))(t)
	f.Close()
	must(t, m.stop())
	awaitDeath(t, pid)

	f.reopen()
	m.start()
	status := pooltest.Await(t, f, "a", pool.Exited)
	if late := status.ExitTime.Sub(deadline); !strings.Contains(status.Message, "deadline") || late < 0 || late > 3*time.Second {
		t.Errorf("it ended %s after its deadline: %+v", late, status)
	}
}

func TestHostCutOffBrieflyKeepsItsReplicasAndGetsNoNewOnes(t *testing.T) {
	t.Parallel()
	f, c := open(t), new(cable)
	f.join("one", c.plug)
	address := f.run("a", lostAfter(10*time.Second)).Address
	pid := rigtest.Must(f.ask(address))(t)

	c.cut.Store(true)
	f.awaitState("one", ebb.HostSilent)
	wantFull(t, f.Launch(t.Context(), spec(t, "b")), `host "one": its agent is not heard from`)
	c.mend()
	f.awaitState("one", ebb.HostOnline)
	if after := rigtest.Must(f.ask(address))(t); after != pid {
		t.Errorf("process %d answers, want %d", after, pid)
	}
}

func TestLostHostsReplicasExitAndAreReapedWhenItReturns(t *testing.T) {
	t.Parallel()
	f, c := open(t), new(cable)
	m := f.join("one", c.plug)
	address := f.run("a", lostAfter(3*time.Second)).Address
	released, kept := rigtest.Must(f.ask(address))(t), rigtest.Must(f.ask(f.run("b", lostAfter(3*time.Second)).Address))(t)
	stream := rigtest.Must(f.Dial(t.Context(), "tcp", address))(t)
	defer stream.Close()

	c.cut.Store(true)
	status := rigtest.Must(f.Stop(t.Context(), "a", 0))(t) // begun before the loss, and ended by it
	rigtest.Contains(t, status.Message, `its host "one" was not heard from for 3s`)
	pooltest.Await(t, f, "b", pool.Exited)
	if _, err := stream.Read(make([]byte, 1)); err == nil {
		t.Error("a connection to the lost host is still open")
	}
	must(t, f.Release(t.Context(), "a"))
	if !rigtest.Alive(released) || !rigtest.Alive(kept) {
		t.Fatal("the cable was not cut")
	}

	f.reopen()
	freed := f.freed.Load()
	c.mend()
	m.awaitEmpty()
	if rigtest.Alive(released) || rigtest.Alive(kept) || f.freed.Load() == freed {
		t.Errorf("a stray lives, or its room was not announced")
	}
	f.run("c")
}

func TestServerWhoseParentIsKilledWhileTheAgentIsDownIsReaped(t *testing.T) {
	t.Parallel()
	f := open(t)
	m := f.join("one")
	child := filepath.Join(t.TempDir(), "pid")
	f.run("a", func(s *pool.Spec) {
		s.Version.Container.Command = []string{"sh", "-c", `sleep 600 & echo $! >"$1"; exec "$0"`, rigtest.TestServer(t), child}
	})
	orphan, survivor := rigtest.ReadPID(t, child), f.run("b").Address
	must(t, m.stop())
	supervisor := rigtest.Must(strconv.Atoi(rigtest.Must(os.Readlink(filepath.Join(m.local.Dir, "a", "pid")))(t)))(t)
	must(t, syscall.Kill(supervisor, syscall.SIGKILL))
	awaitDeath(t, supervisor)

	m.start()
	rigtest.Contains(t, pooltest.Await(t, f, "a", pool.Exited).Message, "supervisor was killed")
	awaitDeath(t, orphan)
	rigtest.Must(f.ask(survivor))(t)
}

func TestSlowHostStallsNoOther(t *testing.T) {
	t.Parallel()
	f, c := open(t), new(cable)
	f.join("a-slow", func(m *machine) {
		direct := m.cfg.Controller // so that it goes on reporting, and looks well
		c.plug(m)
		m.cfg.Controller = direct
	})
	f.join("b-quick")
	c.cut.Store(true)
	stuck, first := make(chan error, 1), spec(t, "first")
	go func() { stuck <- f.Launch(t.Context(), first) }()
	rigtest.Eventually(t, func() error {
		if c.dropped.Load() == 0 {
			return fmt.Errorf("the slow host has not been asked")
		}
		return nil
	})

	must(t, f.Launch(t.Context(), spec(t, "second")))
	if len(stuck) > 0 {
		t.Error("the second launch waited for the first")
	}
	must(t, <-stuck)
	f.run("third") // the host that failed is now asked last, though it is the emptier
	if got := f.host("b-quick").Replicas; len(got) != 3 {
		t.Errorf("the quick host has %v", got)
	}
}

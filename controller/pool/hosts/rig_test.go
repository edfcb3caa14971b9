package hosts_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/agent"
	"github.com/ebb-serving/terraform-provider-ebb/controller/artifact"
	"github.com/ebb-serving/terraform-provider-ebb/controller/gpu"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/hosts"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/pooltest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// listen waits for the port: a child that another test is starting holds a copy of a closed listener until it execs.
func listen(t *testing.T, address string) (listener net.Listener) {
	t.Helper()
	rigtest.Eventually(t, func() (err error) {
		listener, err = net.Listen("tcp", address)
		return err
	})
	return listener
}

// fleet is the controller's side, which a test can stop and start.
type fleet struct {
	hosts.Pool
	t       *testing.T
	cfg     hosts.Config
	records pooltest.Records
	freed   atomic.Int64 // calls of CapacityChanged
}

func open(t *testing.T) *fleet {
	t.Helper()
	return openWith(t, hosts.Config{})
}

func openWith(t *testing.T, cfg hosts.Config) *fleet {
	t.Helper()
	f := &fleet{t: t, cfg: cfg}
	f.cfg.Records, f.cfg.Log, f.cfg.CapacityChanged = &f.records, slog.New(slog.NewTextHandler(t.Output(), nil)), func() { f.freed.Add(1) }
	f.cfg.Binary, f.cfg.Listener = rigtest.TestServer(t), listen(t, rigtest.FreeAddress(t))
	f.cfg.URL = "https://" + f.cfg.Listener.Addr().String()
	f.Fleet = rigtest.Must(hosts.Open(f.cfg))(t)
	t.Cleanup(func() { f.Close() })
	return f
}

func (f *fleet) reopen() pool.Pool {
	f.Close()
	f.cfg.Listener = listen(f.t, f.cfg.Listener.Addr().String())
	f.Fleet = rigtest.Must(hosts.Open(f.cfg))(f.t)
	return f.Pool
}

// run launches a test server and waits until it is ready.
func (f *fleet) run(id string, change ...func(*pool.Spec)) pool.Status {
	f.t.Helper()
	must(f.t, f.Launch(f.t.Context(), spec(f.t, id, change...)))
	return pooltest.Await(f.t, f, id, pool.Ready)
}

func spec(t *testing.T, id string, change ...func(*pool.Spec)) pool.Spec {
	t.Helper()
	s := pooltest.Spec(id, server(t))
	for _, fn := range change {
		fn(&s)
	}
	return s
}

func server(t *testing.T, args ...string) ebb.Container {
	t.Helper()
	return ebb.Container{Command: []string{rigtest.TestServer(t)}, Args: args, PredictRoute: "/predict"}
}

// ask makes a prediction as a gateway would, and returns the server's process ID.
func (f *fleet) ask(address string) (pid int, err error) {
	client := http.Client{Transport: &http.Transport{DialContext: f.Dial, DisableKeepAlives: true}}
	resp, err := client.Post("http://"+address+"/predict", "application/json", strings.NewReader("{}"))
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err == nil {
		_, text, _ := strings.Cut(string(body), `"pid":`)
		_, err = fmt.Sscanf(text, "%d", &pid)
	}
	return pid, err
}

func (f *fleet) host(name string) ebb.Host {
	f.t.Helper()
	return rigtest.Must(f.Host(name))(f.t)
}

// machine is an agent with its local pool, which a test can stop and start.
type machine struct {
	t     *testing.T
	cfg   agent.Config
	local local.Config
	stop  func() error // returns what the agent's Run did
	ended chan struct{}
}

// machine returns one that has a token for the pool that pooltest.Spec names, and has not started.
func (f *fleet) machine(name string) *machine {
	t := f.t
	t.Helper()
	token := rigtest.Must(f.Invite(hosts.Invitation{Host: name, Pool: ebb.BuiltInPool}))(t)
	log := f.cfg.Log.With("agent", name)
	m := &machine{
		t: t, cfg: agent.Config{Dir: t.TempDir(), Controller: token.Controller, JoinToken: token.Token, Log: log, Version: "test"},
		local: local.Config{Dir: t.TempDir(), Supervisor: []string{rigtest.Ebb(t), "supervise"}, Log: log, GPUs: new(gpu.Inventory)},
	}
	m.local.DockerHost = rigtest.NoDocker
	t.Cleanup(func() {
		if m.stop != nil {
			_ = m.stop()
		}
		ctx, host := context.WithoutCancel(t.Context()), rigtest.Must(local.Open(m.local))(t)
		defer host.Close()
		for _, id := range rigtest.Must(host.List(ctx))(t) {
			rigtest.Must(host.Stop(ctx, id, 0))(t)
		}
		must(t, artifact.RemoveAll(m.cfg.Dir)) // a cache is read-only
	})
	return m
}

func (f *fleet) join(name string, change ...func(*machine)) *machine {
	f.t.Helper()
	m := f.machine(name)
	for _, fn := range change {
		fn(m)
	}
	m.start()
	ctx, cancel := context.WithTimeout(f.t.Context(), rigtest.Patience)
	defer cancel()
	must(f.t, f.AwaitHost(ctx, name))
	return m
}

func (m *machine) start() {
	m.t.Helper()
	if m.cfg.Listener == nil {
		m.cfg.Listener = listen(m.t, rigtest.FreeAddress(m.t))
	} else {
		m.cfg.Listener = listen(m.t, m.cfg.Listener.Addr().String())
	}
	m.cfg.Host = rigtest.Must(local.Open(m.local))(m.t)
	ctx, cancel := context.WithCancel(context.WithoutCancel(m.t.Context()))
	cfg, ended := m.cfg, make(chan struct{})
	var err error
	go func() {
		defer close(ended)
		defer cfg.Host.Close()
		defer cfg.Listener.Close()
		var id agent.Identity
		if id, err = agent.Identify(ctx, cfg); err == nil {
			err = agent.Run(ctx, cfg, id)
		}
	}()
	m.ended, m.stop = ended, sync.OnceValue(func() error {
		cancel()
		<-ended
		return err
	})
}

// failure waits for the agent to give up, and returns why.
func (m *machine) failure() string {
	m.t.Helper()
	select {
	case <-m.ended:
	case <-time.After(rigtest.Patience):
		m.t.Fatal("the agent is still running")
	}
	return fmt.Sprint(m.stop())
}

// awaitEmpty waits until the machine has no replica's files.
func (m *machine) awaitEmpty() {
	m.t.Helper()
	rigtest.Eventually(m.t, func() error {
		ids, err := m.cfg.Host.List(m.t.Context())
		if len(ids) > 0 {
			return fmt.Errorf("the host still has %v", ids)
		}
		return err
	})
}

func read(t *testing.T, path string) string {
	t.Helper()
	return string(rigtest.Must(os.ReadFile(path))(t))
}

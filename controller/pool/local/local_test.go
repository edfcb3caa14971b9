package local_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local/supervisor"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/pooltest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// host is a local pool that stops its replicas when the test ends.
type host struct {
	*local.Host
	t   *testing.T
	cfg local.Config
}

func open(t *testing.T) *host {
	t.Helper()
	return openWith(t, local.Config{})
}

func openWith(t *testing.T, cfg local.Config) *host {
	t.Helper()
	cfg.Dir, cfg.Supervisor, cfg.Log = t.TempDir(), []string{rigtest.Ebb(t), "supervise"}, slog.New(slog.NewTextHandler(t.Output(), nil))
	cfg.DockerHost = "unix://" + filepath.Join(os.DevNull, "docker.sock") // never the machine's own
	h := &host{rigtest.Must(local.Open(cfg))(t), t, cfg}
	t.Cleanup(func() {
		ctx := context.WithoutCancel(t.Context())
		for _, id := range rigtest.Must(h.List(ctx))(t) {
			rigtest.Must(h.Stop(ctx, id, 0))(t)
		}
		h.Close()
	})
	return h
}

func (h *host) reopen() pool.Pool {
	h.Close()
	h.Host = rigtest.Must(local.Open(h.cfg))(h.t)
	return h
}

// run launches the replica "a" and waits for a phase.
func (h *host) run(c ebb.Container, phase pool.Phase) pool.Status {
	h.t.Helper()
	if err := h.Launch(h.t.Context(), pooltest.Spec("a", c)); err != nil {
		h.t.Fatal(err)
	}
	return pooltest.Await(h.t, h, "a", phase)
}

func (h *host) awaitLog(part string) (log string) {
	h.t.Helper()
	rigtest.Eventually(h.t, func() error {
		if log = strings.Join(rigtest.Must(h.Logs(h.t.Context(), "a", 20))(h.t).Lines(), "\n"); !strings.Contains(log, part) {
			return fmt.Errorf("%q is not in the log: %.500s", part, log)
		}
		return nil
	})
	return log
}

func server(t *testing.T, args ...string) ebb.Container {
	t.Helper()
	return ebb.Container{Command: []string{rigtest.TestServer(t)}, Args: args}
}

// worker is a shell script that counts as ready once it has made the file "up".
func worker(script string) ebb.Container {
	return ebb.Container{Command: []string{"sh", "-c", script}, HealthProbe: &ebb.Probe{Exec: []string{"test", "-e", "up"}}}
}

const fast = ebb.Duration(10 * time.Millisecond)

func TestMeetsTheContract(t *testing.T) {
	t.Parallel()
	pooltest.Contract(t, pooltest.Subject{
		Open: func(t *testing.T) (pool.Pool, func() pool.Pool) {
			h := open(t)
			return h, h.reopen
		},
		Serves: server(t), Crashes: server(t, "-crash", "out of memory"), Missing: ebb.Container{Command: []string{"no-such-program"}},
	})
}

func TestStopEndsTheWholeTreeEvenAfterAdoption(t *testing.T) {
	t.Parallel()
	h, pidFile := open(t), filepath.Join(t.TempDir(), "pid")
	h.run(server(t, "-daemon", pidFile, "-ignore-sigterm"), pool.Ready)
	daemon := rigtest.ReadPID(t, pidFile)
	h.reopen()
	status := rigtest.Must(h.Stop(t.Context(), "a", 50*time.Millisecond))(t)
	if rigtest.Alive(daemon) || !strings.Contains(status.Message, "SIGKILL") {
		t.Errorf("the daemon lives: %v; status %+v", rigtest.Alive(daemon), status)
	}
}

func TestCrashLeavesNoChildBehind(t *testing.T) {
	t.Parallel()
	pidFile := filepath.Join(t.TempDir(), "pid")
	open(t).run(worker("sleep 1000 & echo $! > "+pidFile+"; exit 1"), pool.Exited)
	if rigtest.Alive(rigtest.ReadPID(t, pidFile)) {
		t.Error("the child lives")
	}
}

func TestKilledSupervisorLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	for _, controllerIsUp := range []bool{true, false} {
		h, pidFile := open(t), filepath.Join(t.TempDir(), "pid")
		h.run(worker("sleep 1000 & echo $! > "+pidFile+"; touch up; wait"), pool.Ready)
		if !controllerIsUp {
			h.Close()
		}
		folder := supervisor.Folder(filepath.Join(h.cfg.Dir, "a"))
		pid := rigtest.Must(strconv.Atoi(rigtest.Must(os.Readlink(folder.Path("pid")))(t)))(t)
		if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
			t.Fatal(err)
		}
		if !controllerIsUp {
			h.reopen()
		}
		rigtest.Contains(t, pooltest.Await(t, h, "a", pool.Exited).Message, "supervisor was killed")
		if rigtest.Alive(rigtest.ReadPID(t, pidFile)) {
			t.Errorf("the child lives; the controller was up: %v", controllerIsUp)
		}
	}
}

func TestWorkerUnderAShellGetsItsGracePeriod(t *testing.T) {
	t.Parallel()
	h, cue := open(t), filepath.Join(t.TempDir(), "finish")
	inner := `trap "echo finishing; until [ -e ` + cue + ` ]; do sleep 0.01; done; echo finished; exit" TERM; touch up; while :; do sleep 0.01; done`
	h.run(worker(`sh -c '`+inner+`' & wait`), pool.Ready)
	stopped := make(chan error)
	go func() {
		_, err := h.Stop(t.Context(), "a", time.Hour)
		stopped <- err
	}()
	h.awaitLog("finishing")
	rigtest.Touch(t, cue)
	if err := <-stopped; err != nil {
		t.Fatal(err)
	}
	h.awaitLog("finished")
}

func TestHealthProbeRemovesAndRestoresTraffic(t *testing.T) {
	t.Parallel()
	h, sick := open(t), filepath.Join(t.TempDir(), "sick")
	c := server(t, "-sick-cue", sick)
	c.HealthRoute, c.HealthProbe = "/health", &ebb.Probe{HTTPGet: "/health", Period: fast}
	h.run(c, pool.Ready)
	rigtest.Touch(t, sick)
	rigtest.Contains(t, pooltest.Await(t, h, "a", pool.Unhealthy).Message, "GET /health failed: status 503")
	if err := os.Remove(sick); err != nil {
		t.Fatal(err)
	}
	pooltest.Await(t, h, "a", pool.Ready)
}

func TestFailedLivenessEndsTheReplica(t *testing.T) {
	t.Parallel()
	c := server(t)
	c.LivenessProbe = &ebb.Probe{Exec: []string{"false"}, Period: fast}
	status := open(t).run(c, pool.Exited)
	if status.ReadyTime.IsZero() || !strings.Contains(status.Message, "liveness probe failed 3 times") {
		t.Errorf("got %+v", status)
	}
}

func TestWhatCanNeverRunSaysWhy(t *testing.T) {
	t.Parallel()
	h, plainFile := open(t), filepath.Join(t.TempDir(), "plain")
	rigtest.Touch(t, plainFile)
	for says, runtime := range map[string]ebb.Runtime{
		"not found on the PATH": {Container: ebb.Container{Command: []string{"sh"}, Env: ebb.Env{{Name: "PATH", Value: "/nowhere"}}}},
		"relative path":         {Container: ebb.Container{Command: []string{"./serve"}}},
		"permission denied":     {Container: ebb.Container{Command: []string{plainFile}}},
		"artifact_uri":          {Container: server(t), ArtifactURI: "file:///no/such/model"},
		"needs a Docker engine": {Container: ebb.Container{Image: "example/server"}},
	} {
		spec := pooltest.Spec("a", runtime.Container)
		spec.Version.Runtime = runtime
		if err := h.Launch(t.Context(), spec); !pool.IsUnfit(err) || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want an unfit %q", err, says)
		}
	}

	if err := os.Chmod(plainFile, 0o700); err != nil {
		t.Fatal(err)
	}
	if status := h.run(ebb.Container{Command: []string{plainFile}}, pool.Exited); !status.Hopeless {
		t.Errorf("a file that is no program gave %+v", status)
	}
}

func TestCPUUseIsAShareOfTheMachineTypeAndCountsChildren(t *testing.T) {
	t.Parallel()
	h, busy := open(t), filepath.Join(t.TempDir(), "busy")
	spec := pooltest.Spec("a", ebb.Container{Command: []string{"sh", "-c", rigtest.TestServer(t) + " -burn-cue " + busy + " & wait"}})
	spec.Machine = ebb.MachineSpec{MachineType: "e2-micro"}.Machine()
	if err := h.Launch(t.Context(), spec); err != nil {
		t.Fatal(err)
	}
	pooltest.Await(t, h, "a", pool.Ready)
	await := func(low, high float64) {
		t.Helper()
		rigtest.Eventually(t, func() error {
			if s := rigtest.Must(h.Sample(t.Context(), "a"))(t); s.CPU < low || s.CPU > high || s.Cores != 0.25 {
				return fmt.Errorf("got %+v, want %v to %v", s, low, high)
			}
			return nil
		})
	}
	await(0, 30)
	rigtest.Touch(t, busy)
	await(100, 100)
}

func TestLogIsRotatedAndBounded(t *testing.T) {
	t.Parallel()
	h := open(t)
	h.run(server(t, "-flood", strconv.Itoa(4*supervisor.LogMegabytes)), pool.Ready)
	if lines := strings.Count(h.awaitLog("listening"), "\n") + 1; lines != 20 {
		t.Errorf("got %d lines, want 20", lines)
	}
	rigtest.Eventually(t, func() error {
		var size int64
		for _, file := range rigtest.Must(filepath.Glob(filepath.Join(h.cfg.Dir, "a", "*.log")))(t) {
			if info, err := os.Stat(file); err == nil {
				size += info.Size()
			}
		}
		if size > 2*supervisor.LogMegabytes<<20 {
			return fmt.Errorf("the logs hold %d bytes", size)
		}
		return nil
	})
}

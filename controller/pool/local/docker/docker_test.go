//go:build hosts

package docker_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/artifact/artifacttest"
	"github.com/ebb-serving/terraform-provider-ebb/controller/gpu/gputest"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local/supervisor"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/pooltest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

const get, post = http.MethodGet, http.MethodPost

func TestMeetsTheContract(t *testing.T) {
	t.Parallel()
	pooltest.Contract(t, pooltest.Subject{
		Open: func(t *testing.T) (pool.Pool, func() pool.Pool) {
			h := open(t)
			return h, h.reopen
		},
		Serves: ebb.Container{Image: image}, Crashes: ebb.Container{Image: image, Args: []string{"crash"}}, Missing: ebb.Container{Image: "No/Such/Name"},
	})
}

func TestContainerGetsItsLimitsItsPortAndNothingOfTheControllers(t *testing.T) {
	t.Parallel()
	h, spec := open(t), running("a", "serve", "$(AIP_HTTP_PORT)")
	spec.Machine = ebb.MachineSpec{MachineType: "e2-micro"}.Machine()
	spec.Version.Container.Port, spec.Version.Container.SharedMemorySizeMB = 9000, 128
	status := h.run(spec, pool.Ready)
	name, reply := h.containers()[0], call(t, status, post, "/")
	rigtest.Contains(t, reply, `"Args":["vllm","serve","9000"]`, "AIP_HTTP_PORT=9000", "NVIDIA_VISIBLE_DEVICES=void")
	if strings.Contains(reply, "DOCKER_") || strings.Contains(reply, "DEVICES=all") {
		t.Errorf("it sees too much: %s", reply)
	}
	rigtest.Contains(t, call(t, status, get, "/read?file=/proc/mounts"), "size=131072k")
	if got := cli(t, "port", name); got != "9000/tcp -> "+status.Address || !strings.HasPrefix(status.Address, "127.0.0.1:") {
		t.Errorf("its ports are %s", got)
	}
	limits := cli(t, "inspect", "--format", "{{with .HostConfig}}{{.CPUQuota}}/{{.CPUPeriod}} {{.Memory}}{{end}}", name)
	rigtest.Contains(t, limits, "25000/100000 1073741824")

	await := func(low, high float64) {
		t.Helper()
		rigtest.Eventually(t, func() error {
			if s := rigtest.Must(h.Sample(t.Context(), "a"))(t); s.CPU < low || s.CPU > high || s.Cores != 0.25 {
				return fmt.Errorf("got %+v, want %v to %v", s, low, high)
			}
			return nil
		})
	}
	await(0, 20)
	call(t, status, get, "/burn")
	await(70, 100)
}

func TestRunningOutOfMemoryIsNamed(t *testing.T) {
	t.Parallel()
	spec := running("a", "hog")
	spec.Machine.MemoryGB = 0.0625
	rigtest.Contains(t, open(t).run(spec, pool.Exited).Message, "ran out of memory at its machine type's 64 MB")
}

func TestWhatCannotHealIsHopeless(t *testing.T) {
	t.Parallel()
	stranger := httptest.NewServer(http.HandlerFunc(serveRegistry)) // for which the host has no credentials
	defer stranger.Close()
	h := open(t)
	for id, c := range map[string]ebb.Container{
		"pull":   {Image: image + "0"},
		"login":  {Image: stranger.Listener.Addr().String() + "/server:1"},
		"absent": {Image: image, Command: []string{"absent"}},
	} {
		if status := h.run(pooltest.Spec(id, c), pool.Exited); !status.Hopeless || !strings.Contains(status.Message, id) {
			t.Errorf("%s gave %+v", id, status)
		}
	}
	stranger.Close()
	if status := h.run(pooltest.Spec("outage", ebb.Container{Image: stranger.Listener.Addr().String() + "/server:1"}), pool.Exited); status.Hopeless {
		t.Errorf("a registry that is down gave %+v", status)
	}
}

func TestPullShowsInTheStatusAndOutlastsARestartAndANeighboursStop(t *testing.T) {
	t.Parallel()
	h, c, resumed := open(t), ebb.Container{Image: strings.Replace(image, "server", "slow", 1)}, make(chan struct{})
	push(c.Image)
	stalls.Store("slow", resumed)
	for _, id := range []string{"a", "b"} {
		h.launch(pooltest.Spec(id, c))
		h.awaitMessage(id, "pulling "+c.Image)
	}
	rigtest.Contains(t, rigtest.Must(h.Stop(t.Context(), "b", time.Hour))(t).Message, "stopped before")
	h.reopen()
	if status := h.awaitMessage("a", "pulling"); !status.ImageTime.IsZero() {
		t.Errorf("got %+v", status)
	}
	cold, _ := h.Snapshot(t.Context()).Has(pooltest.Spec("a", c))
	before := time.Now()
	close(resumed)
	status := pooltest.Await(t, h, "a", pool.Ready)
	if warm, _ := h.Snapshot(t.Context()).Has(pooltest.Spec("a", c)); cold || !warm || status.ImageTime.Before(before) {
		t.Errorf("the host had the image before: %v, and after: %v; status %+v", cold, warm, status)
	}
}

func TestProbesSeeIntoTheContainer(t *testing.T) {
	t.Parallel()
	h, tcp, command := open(t), running("tcp", "loopback"), running("exec")
	tcp.Version.Container.HealthProbe = &ebb.Probe{TCPSocket: true}
	h.launch(tcp)
	h.awaitLog("tcp", "loading")
	h.awaitMessage("tcp", "nothing listens on AIP_HTTP_PORT at 0.0.0.0")

	command.Version.Container.Env = ebb.Env{{Name: "CUE", Value: "/dev/shm/cue"}}
	command.Version.Container.StartupProbe = &ebb.Probe{TCPSocket: true}
	command.Version.Container.HealthProbe = &ebb.Probe{Exec: []string{"vllm", "exists", "$(CUE)"}, Timeout: ebb.Duration(time.Minute)}
	h.launch(command)
	call(t, h.awaitMessage("exec", "vllm failed: exit status 1"), get, "/write?file=/dev/shm/cue")
	pooltest.Await(t, h, "exec", pool.Ready)
}

func TestLogIsBoundedAndCanBeTurnedOff(t *testing.T) {
	t.Parallel()
	h := open(t)
	status := h.run(running("a"), pool.Ready)
	call(t, status, get, "/flood")
	call(t, status, get, "/log?line=kept")
	h.awaitLog("a", "kept")
	rigtest.Eventually(t, func() error {
		if logs := rigtest.Must(filepath.Glob(filepath.Join(h.cfg.Dir, "a", "*.log")))(t); len(logs) != 2 {
			return fmt.Errorf("the logs are %v", logs)
		}
		return nil
	})
	if path := cli(t, "inspect", "--format", "{{.LogPath}}", h.containers()[0]); path != "" {
		t.Errorf("the engine keeps a log too, in %s", path)
	}
	check(h.SetLogging(t.Context(), "a", false))
	call(t, status, get, "/log?line=private")
	rigtest.Must(h.Stop(t.Context(), "a", time.Hour))(t)
	if log := h.log("a"); !strings.HasSuffix(log, "kept") {
		t.Errorf("the log ends with %q", log[len(log)-50:])
	}
}

func TestStopTerminatesFirstAndKillsAfterTheGracePeriod(t *testing.T) {
	t.Parallel()
	h := open(t)
	h.run(running("a"), pool.Ready)
	h.run(running("b", "stubborn"), pool.Ready)
	h.reopen()
	rigtest.Contains(t, rigtest.Must(h.Stop(t.Context(), "a", time.Hour))(t).Message+h.log("a"), "status 0", "terminated")
	rigtest.Contains(t, rigtest.Must(h.Stop(t.Context(), "b", 50*time.Millisecond))(t).Message, "status 137")
}

func TestDeadlineHoldsWithTheControllerDown(t *testing.T) {
	t.Parallel()
	h, spec := open(t), running("a")
	h.run(running("warm-up", "crash"), pool.Exited)
	spec.Deadline = time.Now().Add(5 * time.Second)
	h.launch(spec)
	h.wantContainers(1)
	h.Close()
	h.wantContainers(0)
	h.reopen()
	if status := pooltest.Await(t, h, "a", pool.Exited); !strings.Contains(status.Message, "deadline") || status.ExitTime.Before(spec.Deadline) {
		t.Errorf("got %+v", status)
	}
}

func TestContainerDoesNotOutliveAKilledSupervisor(t *testing.T) {
	t.Parallel()
	h := open(t)
	h.run(running("a"), pool.Ready)
	pid := rigtest.Must(os.Readlink(supervisor.Folder(filepath.Join(h.cfg.Dir, "a")).Path("pid")))(t)
	check(syscall.Kill(rigtest.Must(strconv.Atoi(pid))(t), syscall.SIGKILL))
	rigtest.Contains(t, pooltest.Await(t, h, "a", pool.Exited).Message, "supervisor was killed")
	if names := h.containers(); len(names) > 0 {
		t.Errorf("%v is left", names)
	}
}

func TestOnlyThisDataFoldersOrphansAreRemoved(t *testing.T) {
	t.Parallel()
	h, other := open(t), open(t)
	h.run(running("a"), pool.Ready)
	other.run(running("a"), pool.Ready)
	mine := h.containers()[0]
	prefix := strings.TrimSuffix(mine, "a")
	cli(t, "run", "--detach", "--name", prefix+"orphan", "--label", h.owner(), image)
	cli(t, "create", "--name", prefix+"unlabelled", image)
	cli(t, "create", "--name", prefix+"of-a-copy", "--label", h.owner()+"-copy", image)
	h.reopen()
	h.wantContainers(1)
	other.wantContainers(1)
	cli(t, "rm", prefix+"unlabelled", prefix+"of-a-copy") // fails if either is gone
	rigtest.Contains(t, cli(t, "inspect", "--format", "{{.State.Status}}", mine), "running")
}

func TestFileIsMountedInPlaceAndReadOnly(t *testing.T) {
	t.Parallel()
	h, spec, file := open(t), running("a"), filepath.Join(t.TempDir(), "a,b:c.gguf")
	rigtest.Touch(t, file)
	check(os.Chmod(file, 0o666))
	spec.Version.ArtifactURI = "file://" + file
	status := h.run(spec, pool.Ready)
	check(os.WriteFile(file, []byte("in place"), 0o666))
	const inside = "/mnt/models/a,b:c.gguf"
	rigtest.Contains(t, call(t, status, post, "/"), "AIP_STORAGE_URI="+inside)
	rigtest.Contains(t, call(t, status, get, "/read?file="+inside), "in place")
	rigtest.Contains(t, call(t, status, get, "/write?file="+inside), "read-only file system")
}

func TestExampleAppliesServesAndSurvivesAKilledController(t *testing.T) {
	t.Parallel()
	store := artifacttest.Start(t, map[string]string{"chat/model.safetensors": "the weights", "chat/old.bin": "excluded"})
	c := rigtest.StartWithEnv(t, append(store.Env(), gputest.Build(t, "Tesla T4", "NVIDIA L4").Env()...))
	tf := c.Terraform(filepath.Join(rigtest.Root(), "examples", "container"))
	vars := []string{"-var", "image=" + image, "-var", "artifact_uri=gs://models/chat"}
	rigtest.Run(t, tf, append([]string{"apply", "-auto-approve"}, vars...)...)
	onGPU := func() string { return cli(t, "ps", "--all", "--quiet", "--filter", "volume=/mnt/models") }
	id := onGPU()
	rigtest.Contains(t, cli(t, "inspect", "--format", "{{.HostConfig.DeviceRequests}}", id), "["+gputest.UUID(1)+"] [[gpu]]")

	c.Stop(os.Kill)
	c.Resume()
	reply := rigtest.Must(c.Predict(rigtest.Here+"/endpoints/chat", `{"instances": [1]}`))(t)
	rigtest.Contains(t, reply.Body, `["the weights"]`, `"serve","/mnt/models","--port","8080"`, "CUDA_VISIBLE_DEVICES="+gputest.UUID(1))
	if reads := store.Reads(); len(reads) != 1 || onGPU() != id || strings.Contains(c.Log()+reply.Body, "secret") {
		t.Errorf("it read %v, has the container %s after %s, and logged:\n%s", reads, onGPU(), id, c.Log())
	}
	rigtest.Run(t, tf, append([]string{"plan", "-detailed-exitcode"}, vars...)...)
	rigtest.Run(t, tf, append([]string{"destroy", "-auto-approve"}, vars...)...)
	if left := onGPU(); left != "" {
		t.Errorf("the container %s is left", left)
	}
}

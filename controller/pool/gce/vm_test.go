package gce_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/api/compute/v1"

	"github.com/ebb-serving/terraform-provider-ebb/controller/gpu/gputest"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/gce"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/gce/gcetest"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/hosts"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/pooltest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// site is a pool with a real fleet, whose VMs run the real startup script and agent.
type site struct {
	*gce.Pool
	t        *testing.T
	cloud    *gcetest.Server
	fleet    *hosts.Fleet
	settings *ebb.ComputeEnginePool

	records         pooltest.Records
	address, binary string
}

func openSite(t *testing.T, binary string) *site {
	s := &site{t: t, cloud: gcetest.Start(t), settings: gcetest.Pool(), address: "127.0.0.1:0", binary: binary}
	s.open()
	t.Cleanup(s.close)
	return s
}

func (s *site) open() {
	listener := rigtest.Must(net.Listen("tcp", s.address))(s.t)
	s.address = listener.Addr().String()
	log := slog.New(slog.NewTextHandler(s.t.Output(), nil))
	s.fleet = rigtest.Must(hosts.Open(hosts.Config{
		Records: &s.records, Listener: listener, URL: "https://" + s.address, Binary: s.binary, Log: log,
	}))(s.t)
	s.Pool = rigtest.Must(gce.Open(gce.Config{
		Installation: installation, Records: &s.records, Fleet: s.fleet, Log: log, Tick: 200 * time.Millisecond, Transport: s.cloud,
	}))(s.t)
}

func (s *site) close() {
	s.Close()
	s.fleet.Close()
}

func (s *site) reopen() pool.Pool {
	s.close()
	s.open()
	return s
}

// Launch adds the pool's settings.
func (s *site) Launch(ctx context.Context, spec pool.Spec) error {
	spec.Settings.ComputeEngine = s.settings
	return s.Pool.Launch(ctx, spec)
}

func server(t *testing.T, args ...string) ebb.Container {
	return ebb.Container{Command: []string{rigtest.TestServer(t)}, Args: args}
}

func TestMeetsTheContract(t *testing.T) {
	t.Parallel()
	pooltest.Contract(t, pooltest.Subject{
		Open: func(t *testing.T) (pool.Pool, func() pool.Pool) {
			s := openSite(t, rigtest.Ebb(t))
			return s, s.reopen
		},
		// Only a VM could tell that a program is not in its image.
		Serves: server(t), Crashes: server(t, "-crash", "out of memory"), Missing: ebb.Container{Command: []string{"./no-such-program"}},
	})
}

func TestProgramThatTheImageLacksIsRefusedByTheVM(t *testing.T) {
	t.Parallel()
	s, missing := openSite(t, rigtest.Ebb(t)), ebb.Container{Command: []string{"no-such-program"}}
	s.launch(pooltest.Spec("a", missing))
	if status := pooltest.Await(t, s, "a", pool.Exited); !status.Refused || !strings.Contains(status.Message, "no-such-program") {
		t.Errorf("got %+v", status)
	}
	if err := s.Launch(t.Context(), pooltest.Spec("b", missing)); !pool.IsUnfit(err) {
		t.Errorf("the next launch got %v", err)
	}
}

func (s *site) launch(spec pool.Spec) {
	s.t.Helper()
	if err := s.Launch(s.t.Context(), spec); err != nil {
		s.t.Fatal(err)
	}
}

// awaitConsole returns the only VM's console once it has some words on it.
func (s *site) awaitConsole(words string) (console string) {
	s.t.Helper()
	rigtest.Eventually(s.t, func() error {
		for _, vm := range s.cloud.VMs() {
			console = s.cloud.Serial(vm)
		}
		if !strings.Contains(console, words) {
			return fmt.Errorf("its console has no %q:\n%s", words, console)
		}
		return nil
	})
	return console
}

// standIn writes a program that takes the agent's place, and says how it was run.
func standIn(t *testing.T, path, greeting string) string {
	if err := os.WriteFile(path, []byte("#!/bin/sh\necho "+greeting+" \"$@\"\nexit 7\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestAgentWithTheWrongChecksumIsNotRun(t *testing.T) {
	t.Parallel()
	s := openSite(t, standIn(t, filepath.Join(t.TempDir(), "ebb"), "genuine"))
	rigtest.Must(s.fleet.Download())(t) // takes the checksum
	standIn(t, s.binary, "altered")
	s.launch(pooltest.Spec("a", ebb.Container{Command: []string{"serve"}}))
	if console := s.awaitConsole("the agent has the wrong checksum"); strings.Contains(console, "altered") {
		t.Errorf("it was run:\n%s", console)
	}
}

func TestTemplatesScriptRunsFirstAndUnchanged(t *testing.T) {
	t.Parallel()
	s, copied := openSite(t, standIn(t, filepath.Join(t.TempDir(), "ebb"), "started")), filepath.Join(t.TempDir(), "copy")
	own := "cp \"$0\" \"$COPY\"; echo 'driver installed'; exit 5\n'; echo escaped; ' $(echo escaped >&2) `x` %s \\n {{.Join.Token}}\nEOF\n"
	s.settings.Image, s.settings.InstanceTemplate, s.settings.Reservation = "", "gpu", ebb.NoReservation
	s.cloud.Set(func(c *gcetest.Conditions) {
		c.Templates = map[string]*compute.InstanceProperties{globalTemplate: template(&compute.MetadataItems{Key: "startup-script", Value: &own})}
		c.GuestEnv = []string{"COPY=" + copied}
	})
	s.launch(pooltest.Spec("a", ebb.Container{Command: []string{"serve"}}))

	console := s.awaitConsole("the agent exited with status 7; will start it again")
	if !regexp.MustCompile(`(?s)driver installed.*failed with status 5.*started agent`).MatchString(console) ||
		strings.Contains(console, "escaped") || strings.Contains(console, "ebbjoin.") {
		t.Errorf("its console is:\n%s", console)
	}
	if got := string(rigtest.Must(os.ReadFile(copied))(t)); got != own {
		t.Errorf("the script arrived as %q", got)
	}
}

func TestReplicaGetsItsVMsGPUAndItsTokenWorksOnce(t *testing.T) {
	t.Parallel()
	driver, s := gputest.Build(t, "NVIDIA H100 80GB HBM3"), openSite(t, rigtest.Ebb(t))
	s.cloud.Set(func(c *gcetest.Conditions) { c.GuestEnv = driver.Env() })
	spec := pooltest.Spec("a", server(t))
	spec.Machine = ebb.MachineSpec{MachineType: "a3-highgpu-1g"}.Machine()
	s.launch(spec)
	pooltest.Await(t, s, "a", pool.Ready)
	if sample := rigtest.Must(s.Sample(t.Context(), "a"))(t); !slices.Equal(sample.GPUs, []string{gputest.UUID(0)}) {
		t.Errorf("got %+v", sample)
	}

	ctx, cancel := context.WithTimeout(t.Context(), rigtest.Patience)
	defer cancel()
	again := exec.CommandContext(ctx, s.binary, "agent", "--data-dir", t.TempDir(), "--listen", "127.0.0.1:0", "--controller", "https://"+s.address,
		"--join-token", tokenPattern.FindString(gcetest.StartupScript(s.cloud.VMs()[0])))
	output, _ := again.CombinedOutput() // its words say why it failed
	rigtest.Contains(t, string(output), "was used already")
}

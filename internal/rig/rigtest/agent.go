package rigtest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// TryCommand runs the ebb command against this controller. It returns the standard output, or else all that went wrong.
func (a *API) TryCommand(args ...string) (string, error) {
	a.t.Helper()
	var problems strings.Builder
	cmd := exec.CommandContext(a.t.Context(), Ebb(a.t), args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), client.AddressVariable+"="+a.Address, client.TokenVariable+"="+a.Token), &problems
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("ebb %s: %w\n%s", strings.Join(args, " "), err, &problems)
	}
	return string(output), nil
}

// Command is TryCommand for a command that must succeed.
func (a *API) Command(args ...string) string {
	a.t.Helper()
	return Must(a.TryCommand(args...))(a.t)
}

// Host returns a host as the controller sees it.
func (a *API) Host(name string) ebb.Host {
	a.t.Helper()
	return Must(client.Get[ebb.Host](a.t.Context(), a.Client, ebb.KindHost.Name("", name)))(a.t)
}

// AwaitHost waits until a host is in a state and has n replicas.
func (a *API) AwaitHost(name string, state ebb.HostState, n int) {
	a.t.Helper()
	Eventually(a.t, func() error {
		if h := a.Host(name); h.State != state || len(h.Replicas) != n {
			return fmt.Errorf("want the host %s with %d replicas, have %+v", state, n, h)
		}
		return nil
	})
}

// NoDocker is a DOCKER_HOST at which no engine can be. An agent lists its engine's images, and a test's must not
// ask the machine's own.
const NoDocker = "unix:///dev/null/docker.sock"

// Agent is a real `ebb agent` process.
type Agent struct {
	DataDir string
	*daemon
}

// Machine says how an agent is run.
type Machine struct {
	Prefix []string // a command that runs the rest of its arguments in its own place, as env does
	Flags  []string // after a --listen on loopback, which they may override
}

// Join runs the command that `ebb hosts token` prints, and returns once the host is online.
// The agent is stopped with its replicas when the test ends.
func (a *API) Join(name, pool string, m Machine) *Agent {
	t := a.t
	t.Helper()
	dir := filepath.Join(t.TempDir(), "agent")
	agent := &Agent{dir, &daemon{t: t, logFile: dir + ".log", env: []string{"DOCKER_HOST=" + NoDocker}}}
	printed := strings.Fields(a.Command("hosts", "token", name, "--pool", pool))
	agent.command = slices.Concat(m.Prefix, []string{Ebb(t)}, printed[1:], []string{"--data-dir", agent.DataDir, "--listen", FreeAddress(t)}, m.Flags)
	agent.Resume()
	t.Cleanup(func() {
		if !agent.Running() {
			agent.Resume() // its replicas may have outlived it, and it takes an agent to stop them
		}
		agent.Stop(os.Interrupt)
		if t.Failed() {
			t.Logf("the log of %s:\n%s", name, agent.Log())
		}
	})
	Eventually(t, func() error {
		if h := a.Host(name); h.State != ebb.HostOnline {
			return fmt.Errorf("host %s is %s", name, h.State)
		}
		return nil
	})
	return agent
}

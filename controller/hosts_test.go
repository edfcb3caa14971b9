package controller_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/controller"
	"github.com/ebb-serving/terraform-provider-ebb/controller/gpu/gputest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// withHosts starts a controller that has a pool of hosts named "basement".
func withHosts(t *testing.T) *rigtest.Controller {
	t.Helper()
	c := rigtest.Start(t, "--advertise-url", "https://"+rigtest.FreeAddress(t))
	rigtest.Create(c.API, ebb.KindPool, "basement", ebb.Pool{Hosts: new(ebb.HostsPool)})
	return c
}

func inBasement(m ebb.Model, replicas int) ebb.DeployedModel {
	d := deployment(m, replicas, replicas)
	d.Pools, d.MachineSpec = []string{"basement"}, &ebb.MachineSpec{MachineType: "e2-micro"}
	return d
}

func TestRemoteReplicaServesThroughRestartsOfItsAgentAndController(t *testing.T) {
	t.Parallel()
	c := withHosts(t)
	endpoint := c.Endpoint("e")
	op, err := c.Deploy(t.Context(), endpoint, inBasement(c.Model("m"), 1), 0)
	rigtest.Eventually(t, func() error {
		if message := c.Deployment(op.Target).Status.Message; !strings.Contains(message, "no hosts yet") {
			return fmt.Errorf("its status is %q", message)
		}
		return nil
	})
	agent := c.Join("one", "basement", rigtest.Machine{})
	rigtest.Must(c.Finish(op, err))(t)
	server := c.Ask(endpoint)
	if !strings.HasPrefix(server.Dir, agent.DataDir) {
		t.Errorf("it runs in %s", server.Dir)
	}

	finish := c.Load(endpoint)
	agent.Stop(syscall.SIGTERM)
	agent.Resume()
	if got := finish(0); !slices.Equal(got, []int{server.PID}) {
		t.Errorf("processes %v answered, want %d", got, server.PID)
	}
	for _, signal := range []os.Signal{os.Kill, os.Interrupt} {
		agent.Stop(os.Kill)
		agent.Resume()
		c.Stop(signal)
		c.Resume()
		if got := c.Ask(endpoint).PID; got != server.PID {
			t.Errorf("after %v process %d answers, want %d", signal, got, server.PID)
		}
	}

	body := fmt.Sprintf(`{"instances": [%q]}`, strings.Repeat("x", 1<<20))
	if reply := rigtest.Must(c.Predict(endpoint, body))(t); reply.Status != http.StatusOK || len(reply.Body) < 1<<20 {
		t.Errorf("a large request got %d %.200s", reply.Status, reply.Body)
	}
	if log := c.Log() + agent.Log(); strings.Contains(log, "ebbjoin.") {
		t.Errorf("a join token was logged:\n%s", log)
	}
	agent.Stop(os.Interrupt)
	if rigtest.Alive(server.PID) {
		t.Error("the replica outlived the agent's Ctrl-C")
	}
}

func TestHostIsDrainedWithoutLosingARequestAndThenRemoved(t *testing.T) {
	t.Parallel()
	c := withHosts(t)
	one, endpoint := c.Join("one", "basement", rigtest.Machine{}), c.Endpoint("e")
	c.MustDeploy(endpoint, inBasement(c.Model("m"), 1))
	two := c.Join("two", "basement", rigtest.Machine{})
	_, err := c.TryCommand("hosts", "remove", "one")
	rigtest.Contains(t, fmt.Sprint(err), "still has replicas (1). Drain it first")

	finish := c.Load(endpoint)
	c.Command("hosts", "drain", "one")
	c.AwaitHost("one", ebb.HostOnline, 0)
	if got := finish(0); len(got) != 2 {
		t.Errorf("processes %v answered, want one on each host", got)
	}
	rigtest.Contains(t, strings.Join(strings.Fields(c.Command("hosts", "list")), " "), "one basement ONLINE,DRAINED 0", "two basement ONLINE 1")

	rigtest.Contains(t, rigtest.Must(c.Send(http.MethodGet, "/metrics", ""))(t).Body, `ebb_hosts{pool="basement",state="ONLINE"} 2`)

	c.Command("hosts", "undrain", "one")
	orphan := c.Ask(endpoint).PID
	c.Command("hosts", "remove", "two", "--force")
	rigtest.Eventually(t, func() error {
		if server, err := c.TryAsk(endpoint); err != nil || !strings.HasPrefix(server.Dir, one.DataDir) || two.Running() {
			return errors.Join(errors.New("the replica has not moved back, or the removed agent runs on"), err)
		}
		return nil
	})
	if rigtest.Contains(t, two.Log(), "was removed or replaced"); rigtest.Alive(orphan) {
		t.Error("the removed host left its replica running")
	}
}

func TestHostCommandsExplainBadInput(t *testing.T) {
	t.Parallel()
	api, dir := run(t), t.TempDir()
	rigtest.Create(api, ebb.KindPool, "basement", ebb.Pool{Hosts: new(ebb.HostsPool)})
	agent := "agent --listen 127.0.0.1:0 --data-dir " + dir
	for command, says := range map[string]string{
		"hosts token a --pool basement":            "does not listen for agents. Start `ebb serve` with --advertise-url",
		"hosts token a --pool local":               `"local" is not a pool of hosts`,
		"hosts token a --pool attic":               `"attic" is not a pool of hosts`,
		"hosts token a --pool basement --ttl -1s":  "ttl: must be positive",
		"hosts token ../a --pool basement":         "is not a valid host name",
		"hosts token local --pool basement":        "the controller's own machine",
		"hosts disable-gpu local 999":              `has no GPU "999"`,
		agent + " --cpus -1":                       "--cpus and --memory-gb must be positive",
		agent + " --cache-gb NaN":                  "--cache-gb must be a positive number",
		"hosts drain a":                            `there is no host "a"`,
		agent:                                      "has not joined a pool",
		agent + " --controller http://127.0.0.1:1": "--controller must have the form https://HOST:PORT",
		agent + " --gpus first":                    "--gpus[0]",
	} {
		_, err := api.TryCommand(strings.Fields(command)...)
		rigtest.Contains(t, fmt.Sprint(err), says)
	}

	for url, says := range map[string]string{"http://127.0.0.1:8471": "must have the form", "\t0.0.0.0:8471/\n": "an address that hosts can dial"} {
		cfg := config(t)
		cfg.AdvertiseURL = url
		rigtest.Contains(t, fmt.Sprint(controller.Run(t.Context(), cfg)), says)
	}
}

func TestValidateOnlyChangesNoHost(t *testing.T) {
	t.Parallel()
	cfg := config(t)
	cfg.AdvertiseURL = "https://127.0.0.1:0"
	api := runWith(t, cfg)
	rigtest.Create(api, ebb.KindPool, "basement", ebb.Pool{Hosts: new(ebb.HostsPool)})
	expect(t, api, http.MethodPost, "/ebb/v1/hosts/a/joinToken?validate_only=true", `{"pool": "basement"}`, http.StatusOK, `"token":""`)
	expect(t, api, http.MethodGet, "/ebb/v1/hosts", "", http.StatusOK, `"items":[]`)

	rigtest.Contains(t, api.Command("hosts", "token", "a", "--pool", "basement", "--env"), "EBB_CONTROLLER=https://127.0.0.1:", "\nEBB_JOIN_TOKEN=ebbjoin.a.")
	expect(t, api, http.MethodPost, "/ebb/v1/hosts/a/drain?validate_only=true", "{}", http.StatusOK)
	expect(t, api, http.MethodDelete, "/ebb/v1/hosts/a?validate_only=true", "", http.StatusOK)
	if h := api.Host("a"); h.Draining || h.State != ebb.HostInvited {
		t.Errorf("got %+v", h)
	}
}

func TestGPUTakenOutByHandLosesItsReplicaAndNoRequest(t *testing.T) {
	t.Parallel()
	library, c := gputest.Build(t, "NVIDIA L4", "NVIDIA L4"), withHosts(t)
	c.Join("one", "basement", rigtest.Machine{Prefix: append([]string{"env"}, library.Env()...), Flags: []string{"--cpus", "8", "--memory-gb", "32"}})
	d, endpoint := inBasement(c.Model("m"), 1), c.Endpoint("e")
	d.MachineSpec = &ebb.MachineSpec{MachineType: "g2-standard-4"}
	c.MustDeploy(endpoint, d)
	awaitGPU := func(index int) {
		t.Helper()
		rigtest.Eventually(t, func() error {
			if got := c.Ask(endpoint).Env["CUDA_VISIBLE_DEVICES"]; got != gputest.UUID(index) || len(c.Host("one").Replicas) != 1 {
				return fmt.Errorf("the replica has %s", got)
			}
			return nil
		})
	}
	awaitGPU(0)

	finish := c.Load(endpoint)
	c.Command("hosts", "disable-gpu", "one", "0", "--reason", "its fan rattles")
	awaitGPU(1)
	rigtest.Contains(t, c.Command("hosts", "show", "one"), "(1 out of use)", "NVIDIA_L4", "its fan rattles")
	c.Command("hosts", "disable-gpu", "one", gputest.UUID(1)) // with nowhere to go, it serves on
	c.Command("hosts", "enable-gpu", "one", "0")
	awaitGPU(0)
	finish(0)

	_, err := c.TryCommand("hosts", "disable-gpu", "one", "7")
	rigtest.Contains(t, fmt.Sprint(err), `has no GPU "7"`)
}

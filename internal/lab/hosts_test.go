//go:build hosts

// Package lab_test runs agents in network namespaces. hosts.sh gives it a network of its own.
package lab_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/gce/gcetest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

const (
	subnet   = "10.77.0."
	endpoint = rigtest.Here + "/endpoints/chat"
)

func ip(t *testing.T, format string, args ...any) string {
	t.Helper()
	words := strings.Fields(fmt.Sprintf(format, args...))
	output, err := exec.Command("ip", words...).CombinedOutput()
	if err != nil {
		t.Fatalf("ip %v: %v\n%s", words, err, output)
	}
	return string(output)
}

// wire makes a switch with this namespace at address 1, and a namespace for each host from 11 on.
func wire(t *testing.T, hosts ...string) {
	t.Helper()
	if routes := ip(t, "route"); routes != "" {
		t.Fatalf("this network has routes, so it is not the test's own. Run make test-hosts.\n%s", routes)
	}
	ip(t, "link add switch0 type bridge")
	ip(t, "link set switch0 address 02:00:00:00:00:01 up") // or it would take a port's, and change it with a cut
	ip(t, "address add %s1/24 dev switch0", subnet)
	for i, host := range hosts {
		ip(t, "netns add %s", host)
		ip(t, "link add to-%s type veth peer name eth0 netns %[1]s", host)
		ip(t, "link set to-%s master switch0 up", host)
		ip(t, "-n %s address add %s%d/24 dev eth0", host, subnet, 11+i)
		ip(t, "-n %s link set eth0 up", host)
		ip(t, "-n %s link set lo up", host)
	}
}

func TestEndpointFillsTwoHostsSpillsToTheCloudAndComesHome(t *testing.T) {
	wire(t, "one", "two")
	cloud := gcetest.Start(t)
	// The long window keeps the count up while callers wait on the host that is cut off.
	c := rigtest.StartWithEnv(t, cloud.Env(), "--advertise-url", "https://"+subnet+"1:8471", "--scale-window", "1m")
	awaitVMs := func(n int) {
		t.Helper()
		rigtest.Eventually(t, func() error {
			if got := len(cloud.VMs()); got != n {
				return fmt.Errorf("there are %d VMs, want %d", got, n)
			}
			return nil
		})
	}

	tf := c.Terraform(filepath.Join(rigtest.Root(), "examples", "hosts"))
	setVariables := func(format string, args ...any) {
		text := fmt.Sprintf("cloud = { project = %q, zones = [%q], image = %q }\n", gcetest.Project, gcetest.ZoneA, gcetest.Image)
		if err := os.WriteFile(filepath.Join(tf.Dir, "terraform.tfvars"), fmt.Appendf([]byte(text), format, args...), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	setVariables("")
	rigtest.Contains(t, rigtest.Run(t, tf, "plan"), "Plan: 6 to add") // as a user would have it, with GPUs
	setVariables(`
container         = { command = [%q] }
artifact_uri      = null
machine_spec      = { machine_type = "e2-small" }
max_replica_count = 3
lost_after        = "5s"
idle_period       = "8s"`, rigtest.TestServer(t))

	rigtest.Run(t, tf, "apply", "-auto-approve", "-target", "ebb_pool.basement")
	for _, host := range []string{"one", "two"} {
		// Each has room for one replica.
		c.Join(host, "basement", rigtest.Machine{Prefix: []string{"ip", "netns", "exec", host}, Flags: []string{"--listen", ":8472", "--cpus", "0.5"}})
	}
	rigtest.Contains(t, c.Command("hosts", "list"), subnet+"11:8472", subnet+"12:8472")
	rigtest.Run(t, tf, "apply", "-auto-approve")
	deployment := rigtest.Must(client.List[ebb.DeployedModel](t.Context(), c.Client, endpoint+"/deployedModels"))(t)[0].Name
	if asked := cloud.Exchanges(gcetest.Insert); len(asked) > 0 {
		t.Errorf("a VM was rented while the hosts had room")
	}

	t.Log("load fills both hosts and spills to one VM")
	finish := c.Load(endpoint)
	c.AwaitReplicas(deployment, 3)
	c.AwaitHost("one", ebb.HostOnline, 1)
	c.AwaitHost("two", ebb.HostOnline, 1)
	awaitVMs(1)
	servers := finish(0)
	if len(servers) != 3 {
		t.Fatalf("processes %v answered, want three", servers)
	}

	t.Log("a host is cut off, and a second VM takes its place")
	finish = c.Load(endpoint)
	ip(t, "link set to-two nomaster")
	c.AwaitHost("two", ebb.HostLost, 0)
	awaitVMs(2)
	c.AwaitReplicas(deployment, 3)
	finish(rigtest.Callers) // only what was on its way to that host
	finish = c.Load(endpoint)
	onTwo := strings.Fields(ip(t, "netns pids two"))
	stray := slices.IndexFunc(servers, func(pid int) bool { return slices.Contains(onTwo, fmt.Sprint(pid)) })
	if stray < 0 {
		t.Fatalf("none of the servers %v is among the processes %v of the host that was cut off", servers, onTwo)
	}

	t.Log("the host returns: its stray is reaped, and a replica comes home")
	ip(t, "link set to-two master switch0")
	awaitVMs(1)
	c.AwaitHost("two", ebb.HostOnline, 1)
	c.AwaitReplicas(deployment, 3)
	if finish(0); rigtest.Alive(servers[stray]) {
		t.Error("the stray lives")
	}

	t.Log("with no traffic, no VM is left")
	c.AwaitReplicas(deployment, 0)
	awaitVMs(0)
	rigtest.Run(t, tf, "plan", "-detailed-exitcode")
	if state := rigtest.Run(t, tf, "state", "pull"); strings.Contains(state, "ebbjoin") {
		t.Error("a join token is in Terraform's state")
	}
	rigtest.Run(t, tf, "apply", "-auto-approve", "-destroy")
	if left := strings.Count(c.Command("hosts", "list"), "\n") - 1; left != 2 {
		t.Errorf("%d hosts are left, want the two own ones", left)
	}
}

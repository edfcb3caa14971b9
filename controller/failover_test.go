//go:build postgres

package controller_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// cluster is two controllers on one database, with a deployment of two replicas on each kind of pool that runs here.
type cluster struct {
	t             *testing.T
	database      *rigtest.Postgres
	first, second *rigtest.Controller
	agent         *rigtest.Agent
	endpoints     []ebb.Name
	deployments   []ebb.Name
}

func startCluster(t *testing.T) *cluster {
	t.Parallel()
	c := &cluster{t: t, database: rigtest.StartPostgres(t)}
	c.first = rigtest.Start(t, "--database-url", c.database.URL, "--advertise-url", "https://"+rigtest.FreeAddress(t), "--scale-window", "5m")
	c.second = c.first.StartPeer()
	// All of it goes through the standby.
	rigtest.Create(c.second.API, ebb.KindPool, "basement", ebb.Pool{Hosts: new(ebb.HostsPool)})
	c.agent = c.second.Join("one", "basement", rigtest.Machine{})
	model := c.second.Model("m")
	for i, d := range []ebb.DeployedModel{deployment(model, 2, 2), inBasement(model, 2)} {
		d.MaxConcurrency = 4
		endpoint := c.second.Endpoint(fmt.Sprint("e", i))
		c.endpoints, c.deployments = append(c.endpoints, endpoint), append(c.deployments, c.second.MustDeploy(endpoint, d))
	}
	t.Cleanup(c.stopStandby)
	return c
}

// stopStandby leaves the leader to be the last to stop, as that one stops the replicas.
func (c *cluster) stopStandby() {
	for _, peer := range []*rigtest.Controller{c.first, c.second} {
		if log := peer.Log(); strings.LastIndex(log, "standing by") > strings.LastIndex(log, "msg=leading") {
			_ = peer.Process.Stop(os.Interrupt) // its own clean-up reports a failure
		}
	}
}

// load keeps predictions going. The function that it returns checks that none failed, and that no replica was replaced.
func (c *cluster) load(through ...*rigtest.API) (finish func()) {
	var loads []func(int) []int
	for _, endpoint := range c.endpoints {
		for _, api := range through {
			loads = append(loads, api.Load(endpoint))
		}
	}
	return func() {
		c.t.Helper()
		var pids []int
		for _, finish := range loads {
			pids = append(pids, finish(0)...)
		}
		if slices.Sort(pids); len(slices.Compact(pids)) > 2*len(c.endpoints) {
			c.t.Errorf("more processes answered than there were replicas: %v", pids)
		}
	}
}

func (c *cluster) replicas(through *rigtest.Controller) (ids []string) {
	for _, d := range c.deployments {
		for _, r := range through.Replicas(d) {
			ids = append(ids, r.ID)
		}
	}
	return ids
}

func (c *cluster) keeps(through *rigtest.Controller, before []string) {
	c.t.Helper()
	if now := c.replicas(through); !slices.Equal(now, before) {
		c.t.Errorf("the replicas were %v, and are %v", before, now)
	}
}

// scale gives the first deployment n replicas.
func (c *cluster) scale(through *rigtest.Controller, n int) {
	c.t.Helper()
	settings := ebb.Settings{Scaling: deployment(ebb.Model{}, n, n).Scaling}
	rigtest.Must(through.Finish(through.UpdateDeployment(c.t.Context(), c.deployments[0], settings, ebb.ParseMask("scaling"), 0)))(c.t)
	through.AwaitReplicas(c.deployments[0], n)
}

func TestNoPredictionFailsWhenTheLeaderIsKilledAndThenTheDatabaseRestarts(t *testing.T) {
	c := startCluster(t)
	one, two := rigtest.StartGateway(t, c.first, c.second), rigtest.StartGateway(t, c.second, c.first)
	before, finish := c.replicas(c.second), c.load(one.API, two.API, c.second.API)

	killed := time.Now()
	c.first.Stop(os.Kill)
	c.database.Restart()
	c.keeps(c.second, before) // the call waits for the next leader
	t.Logf("the standby led %s after the leader was killed", time.Since(killed).Round(100*time.Millisecond))
	awaitGateways(t, c.second.API, 2, 1)
	c.first.Resume()
	awaitGateways(t, c.second.API, 3, 0)
	finish()
	c.keeps(c.first, before)
	c.scale(c.first, 3)
}

func TestControllersGatewaysAndAgentsRestartInTurnWithoutAFailure(t *testing.T) {
	c := startCluster(t)
	one, two := rigtest.StartGateway(t, c.first, c.second), rigtest.StartGateway(t, c.first, c.second)
	before, finish := c.replicas(c.first), c.load(one.API)
	_, finishLong := stall(t, c.first.API, c.endpoints[1])

	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		c.first.Stop(syscall.SIGTERM)
	}()
	awaitLog(t, c.second.Log, "msg=leading") // while the first still serves a request
	finishLong()
	<-stopped
	c.first.Resume()
	c.second.Stop(syscall.SIGTERM)
	awaitGateways(t, c.first.API, 2, 0) // one that hands over and exits at once is not waited for
	c.second.Resume()
	c.agent.Stop(syscall.SIGTERM)
	c.agent.Resume()
	two.Stop(syscall.SIGTERM)
	two.Resume()
	finish()
	c.keeps(c.second, before)
	awaitGateways(t, c.first.API, 3, 0)
}

func TestLeaderThatFreezesIsDeposedAndChangesNothingWhenItThaws(t *testing.T) {
	t.Parallel()
	first := rigtest.Start(t, "--database-url", rigtest.StartPostgres(t).URL)
	c := &cluster{t: t, first: first, second: first.StartPeer(), endpoints: []ebb.Name{first.Endpoint("e")}}
	c.deployments = []ebb.Name{first.MustDeploy(c.endpoints[0], deployment(first.Model("m"), 1, 1))}
	t.Cleanup(c.stopStandby)
	finish := c.load(rigtest.StartGateway(t, c.first, c.second).API)
	signal := func(s syscall.Signal) {
		if err := syscall.Kill(first.Process.PID(), s); err != nil {
			t.Fatal(err)
		}
	}
	signal(syscall.SIGSTOP)
	defer signal(syscall.SIGCONT)
	awaitLog(t, c.second.Log, "msg=leading")
	c.scale(c.second, 2)
	after := c.replicas(c.second)

	signal(syscall.SIGCONT)
	awaitLog(t, first.Log, "standing by")
	awaitGateways(t, first.API, 2, 0)
	finish()
	c.keeps(first, after)
}

func TestControllerServesOnWhileTheDatabaseIsDownAndThenLeadsAgain(t *testing.T) {
	c := startCluster(t)
	before, finish := c.replicas(c.first), c.load(c.first.API, c.second.API)
	c.database.Stop()
	awaitLog(t, c.first.Log, "the lease has run out")
	finish()
	c.database.Restart()
	c.keeps(c.first, before)
	c.scale(c.second, 1)
}

package controller_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// stall starts a prediction that its replica does not answer until the returned function is called.
func stall(t *testing.T, through *rigtest.API, endpoint ebb.Name) (pid int, finish func()) {
	t.Helper()
	arrived, cue, done := filepath.Join(t.TempDir(), "arrived"), filepath.Join(t.TempDir(), "cue"), make(chan error, 1)
	go func() {
		reply, err := through.Predict(endpoint, fmt.Sprintf(`{"instances": [1], "parameters": {"arrived": %q, "await": %q}}`, arrived, cue))
		if err == nil && reply.Status != http.StatusOK {
			err = fmt.Errorf("%d %s", reply.Status, reply.Body)
		}
		done <- err
	}()
	return rigtest.ReadPID(t, arrived), func() {
		t.Helper()
		rigtest.Touch(t, cue)
		if err := <-done; err != nil {
			t.Errorf("the long request failed: %v", err)
		}
	}
}

func awaitGateways(t *testing.T, c *rigtest.API, reporting, silent int) {
	t.Helper()
	rigtest.Eventually(t, func() error {
		all, err := client.List[ebb.Gateway](t.Context(), c.Client, "gateways")
		live := slices.DeleteFunc(slices.Clone(all), func(g ebb.Gateway) bool { return !g.Reporting })
		if err == nil && (len(live) != reporting || len(all) != reporting+silent) {
			err = fmt.Errorf("the gateways are %+v", all)
		}
		return err
	})
}

func TestLoneGatewayServesLocalAndRemoteReplicasWhileTheControllerIsDead(t *testing.T) {
	t.Parallel()
	c := withHosts(t)
	c.Join("one", "basement", rigtest.Machine{})
	g, model := rigtest.StartGateway(t, c), c.Model("m")
	near, far := c.Endpoint("near"), c.Endpoint("far")
	c.MustDeploy(near, deployment(model, 1, 1))
	nearPID := g.Ask(near).PID // at once: a deploy is not done until every gateway has its route
	c.MustDeploy(far, inBasement(model, 1))
	farPID := g.Ask(far).PID

	finishNear, finishFar := g.Load(near), g.Load(far)
	c.Stop(os.Kill)
	if got := finishFar(0); !slices.Equal(got, []int{farPID}) {
		t.Errorf("processes %v answered on the host, want %d", got, farPID)
	}
	c.Resume()
	awaitGateways(t, c.API, 1, 0)
	if got := finishNear(0); !slices.Equal(got, []int{nearPID}) {
		t.Errorf("processes %v answered, want %d", got, nearPID)
	}

	stranger := rigtest.Connect(t, rig.Credentials{Address: g.Address, Token: "wrong"})
	if reply := rigtest.Must(stranger.Predict(near, "{}"))(t); reply.Status != http.StatusUnauthorized {
		t.Errorf("a wrong token got %+v", reply)
	}
	rigtest.Contains(t, rigtest.Must(g.Send(http.MethodGet, "/ebb/v1/pools", ""))(t).Body, "serves only predictions")
}

func TestLoneGatewayWakesKeepsAwakeAndIsWaitedFor(t *testing.T) {
	t.Parallel()
	c := rigtest.Start(t)
	g, endpoint, d := rigtest.StartGateway(t, c), c.Endpoint("e"), deployment(c.Model("m"), 0, 1)
	brief := ebb.Duration(300 * time.Millisecond)
	d.Scaling.ScaleToZero = &ebb.ScaleToZero{MinScaleupPeriod: brief, IdleScaledownPeriod: brief, HoldTimeout: ebb.Duration(time.Minute)}
	name := c.MustDeploy(endpoint, d)
	c.AwaitReplicas(name, 0)

	pid, finish := stall(t, g.API, endpoint)
	op, err := c.Undeploy(t.Context(), name)
	rigtest.Eventually(t, func() error {
		if replicas := c.Replicas(name); len(replicas) != 1 || c.Deployment(name).Status.AvailableReplicaCount != 0 {
			return fmt.Errorf("its replicas are %+v", replicas)
		}
		return nil
	})
	if !rigtest.Alive(pid) {
		t.Error("the replica was stopped under a request")
	}
	finish()
	rigtest.Must(c.Finish(op, err))(t)
}

func TestGatewayThatStopsFinishesItsRequestsAndOneThatDiesIsMissed(t *testing.T) {
	t.Parallel()
	c := rigtest.Start(t)
	g, endpoint := rigtest.StartGateway(t, c), c.Endpoint("e")
	name := c.MustDeploy(endpoint, deployment(c.Model("m"), 1, 1))

	_, finish := stall(t, g.API, endpoint)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		g.Stop(syscall.SIGTERM)
	}()
	awaitLog(t, g.Log, "shutting down")
	finish()
	<-stopped
	awaitGateways(t, c.API, 0, 0)

	g.Resume()
	g.Stop(os.Kill)
	awaitGateways(t, c.API, 0, 1)
	awaitLog(t, func() string { return fmt.Sprint(c.Deployment(name).Status.Notes) }, "a gateway's report is missing")
	g.Resume()
	awaitGateways(t, c.API, 1, 0)
}

func TestAgentThatRestartsFinishesALongRequestAndNewOnesWaitForIt(t *testing.T) {
	t.Parallel()
	c := withHosts(t)
	agent, g, endpoint := c.Join("one", "basement", rigtest.Machine{}), rigtest.StartGateway(t, c), c.Endpoint("e")
	c.MustDeploy(endpoint, inBasement(c.Model("m"), 1))

	_, finishLong := stall(t, g.API, endpoint)
	finish, stopped := g.Load(endpoint), make(chan struct{})
	go func() {
		defer close(stopped)
		agent.Stop(syscall.SIGTERM)
	}()
	rigtest.Eventually(t, func() error {
		page := rigtest.Must(g.Send(http.MethodGet, "/metrics", ""))(t).Body
		if !queuedCallers.MatchString(page) {
			return fmt.Errorf("the callers are not all held:\n%s", page)
		}
		return nil
	})
	finishLong()
	<-stopped
	agent.Resume()
	finish(0)
}

var queuedCallers = regexp.MustCompile(fmt.Sprintf(`ebb_gateway_queued_requests{.*} %d\n`, rigtest.Callers))

func TestGatewayExplainsWhyItCannotStart(t *testing.T) {
	t.Parallel()
	c := rigtest.Start(t)
	for token, want := range map[string]string{"": "set EBB_TOKEN", "wrong": "refuses this gateway"} {
		_, err := rigtest.Connect(t, rig.Credentials{Address: c.Address, Token: token}).TryCommand("gateway", "--listen", "127.0.0.1:0")
		rigtest.Contains(t, fmt.Sprint(err), want)
	}
	// A request without the protocol's header stands for a gateway of another release.
	rigtest.Contains(t, rigtest.Must(c.Send(http.MethodPost, "/ebb/relay/report", "{}"))(t).Body, "speaks protocol", "the same release")
}

func awaitLog(t *testing.T, log func() string, text string) {
	t.Helper()
	rigtest.Eventually(t, func() error {
		if !strings.Contains(log(), text) {
			return fmt.Errorf("the log lacks %q:\n%s", text, log())
		}
		return nil
	})
}

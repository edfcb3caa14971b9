package gce_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/api/compute/v1"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/gce/gcetest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// stack is a real controller that has a pool named "cloud" in a fake one.
type stack struct {
	*rigtest.Controller
	t        *testing.T
	cloud    *gcetest.Server
	endpoint ebb.Name
	wanted   ebb.DeployedModel
}

func startStack(t *testing.T, settings *ebb.ComputeEnginePool) *stack {
	t.Parallel()
	s := &stack{t: t, cloud: gcetest.Start(t)}
	s.Controller = rigtest.StartWithEnv(t, s.cloud.Env(), "--advertise-url", "https://"+rigtest.FreeAddress(t))
	rigtest.Create(s.API, ebb.KindPool, "cloud", ebb.Pool{ComputeEngine: settings})
	s.endpoint, s.wanted.Model, s.wanted.Pools = s.Endpoint("e"), s.Model("m").VersionName, []string{"cloud"}
	return s
}

func (s *stack) awaitVMs(n int) (vms []compute.Instance) {
	s.t.Helper()
	rigtest.Eventually(s.t, func() error {
		if vms = s.cloud.VMs(); len(vms) != n {
			return fmt.Errorf("want %d VMs, have %d", n, len(vms))
		}
		return nil
	})
	return vms
}

func TestPreemptedReplicaIsReplaced(t *testing.T) {
	s := startStack(t, gcetest.Pool())
	s.wanted.Spot = true
	name := s.MustDeploy(s.endpoint, s.wanted)
	first := s.Ask(s.endpoint).PID
	s.cloud.Preempt(s.awaitVMs(1)[0])
	rigtest.Eventually(t, func() error {
		server, err := s.TryAsk(s.endpoint)
		if err == nil && server.PID == first {
			err = errors.New("the first server still answers")
		}
		return err
	})
	rigtest.Contains(t, s.Deployment(name).Status.LastFailure.Message, "its spot VM in us-central1-a was preempted")
	s.awaitVMs(1)
	if log := s.Log(); strings.Contains(log, "ebbjoin.") {
		t.Errorf("a join token was logged:\n%s", log)
	}
}

func TestStockOutIsReportedAndTheNextPoolIsUsed(t *testing.T) {
	s := startStack(t, gcetest.Pool())
	s.cloud.Set(func(c *gcetest.Conditions) { c.OutOfStock = []string{zoneA, zoneB} })
	rigtest.Create(s.API, ebb.KindPool, "spare", ebb.Pool{MaxReplicas: 1})
	s.wanted.Pools = []string{"cloud", "spare"}
	s.wanted.Scaling = ebb.Scaling{MinReplicaCount: new(2), RequiredReplicaCount: 1}
	name := s.MustDeploy(s.endpoint, s.wanted)
	s.Ask(s.endpoint)
	rigtest.Eventually(t, func() error {
		const want = `pool "cloud": zone us-central1-a is out of stock for on-demand n1-standard-2; zone us-central1-b is out of stock`
		if message := s.Deployment(name).Status.Message; !strings.Contains(message, want) {
			return fmt.Errorf("its status is %q", message)
		}
		return nil
	})

	s.cloud.Set(func(c *gcetest.Conditions) { c.OutOfStock = []string{zoneA} })
	rigtest.Eventually(t, func() error {
		if status := s.Deployment(name).Status; status.AvailableReplicaCount < 2 {
			return fmt.Errorf("its status is %+v", status)
		}
		return nil
	})
}

func TestMissingPermissionFailsTheDeployAtOnce(t *testing.T) {
	s := startStack(t, gcetest.Pool())
	s.cloud.Set(func(c *gcetest.Conditions) {
		c.Intercept = gcetest.Failing(gcetest.Insert, gcetest.Fault{Status: http.StatusForbidden, Message: "Required 'compute.instances.create' permission"})
	})
	_, err := s.Finish(s.Deploy(t.Context(), s.endpoint, s.wanted, time.Hour))
	rigtest.Contains(t, fmt.Sprint(err), `pool "cloud": Compute Engine denies the controller access`, "compute.instances.create")
}

func TestControllerKilledDuringACreateUsesThatVM(t *testing.T) {
	s := startStack(t, gcetest.Pool())
	s.cloud.Add(zoneA, compute.Instance{Name: "database"})
	asked, killed := make(chan struct{}), make(chan struct{})
	hold := sync.OnceFunc(func() {
		close(asked)
		<-killed
	})
	s.cloud.Set(func(c *gcetest.Conditions) {
		c.Intercept = func(call gcetest.Call) gcetest.Fault {
			if call.Method == gcetest.Insert {
				hold()
			}
			return gcetest.Fault{}
		}
	})
	op, err := s.Deploy(t.Context(), s.endpoint, s.wanted, 0)
	select {
	case <-asked:
	case <-time.After(rigtest.Patience):
		t.Fatalf("no VM was asked for: %v", err)
	}
	s.Stop(os.Kill)
	close(killed)
	created := s.awaitVMs(2)[1]

	s.Resume()
	name := rigtest.Must(s.Finish(op, err))(t)
	s.Ask(s.endpoint)
	if vms := s.cloud.VMs(); len(vms) != 2 || vms[1].Name != created.Name {
		t.Errorf("%s was not the one VM to be used", created.Name)
	}
	rigtest.Must(s.Finish(s.Undeploy(t.Context(), name)))(t)
	if vms := s.cloud.VMs(); len(vms) != 1 || vms[0].Name != "database" {
		t.Errorf("the undeploy left %d VMs", len(vms))
	}
}

func TestGoogleEndsAFlexStartVMWhileTheControllerIsDown(t *testing.T) {
	s := startStack(t, gcetest.Pool())
	s.wanted.FlexStart = &ebb.FlexStart{MaxRuntimeDuration: ebb.Duration(time.Hour)}
	s.MustDeploy(s.endpoint, s.wanted)
	server := s.Ask(s.endpoint).PID
	s.Stop(os.Kill)
	s.cloud.Advance(58 * time.Minute)
	if vms := s.cloud.VMs(); len(vms) != 1 || vms[0].Status != "RUNNING" || !rigtest.Alive(server) {
		t.Error("it ended early")
	}
	s.cloud.Advance(2*time.Minute + time.Second)
	s.awaitVMs(0)
	if rigtest.Alive(server) {
		t.Error("the server outlived its VM")
	}
}

func TestVMIsReplacedBeforeItsEndWithoutLosingARequest(t *testing.T) {
	settings := gcetest.Pool()
	settings.Provisioning = ebb.ProvisionFlexStart
	s := startStack(t, settings)
	name := s.MustDeploy(s.endpoint, s.wanted)
	first, finish := s.cloud.VMs()[0], s.Load(s.endpoint)
	s.cloud.Age(first, ebb.DefaultReplaceBefore)
	rigtest.Eventually(t, func() error {
		if vms := s.cloud.VMs(); len(vms) != 1 || vms[0].Name == first.Name {
			return fmt.Errorf("%s has not been replaced", first.Name)
		}
		return nil
	})
	if servers := finish(0); len(servers) != 2 || s.Deployment(name).Status.LastFailure != nil {
		t.Errorf("servers %v answered, and its status is %+v", servers, s.Deployment(name).Status)
	}
}

func TestIdleDeploymentGivesItsVMBack(t *testing.T) {
	s := startStack(t, gcetest.Pool())
	idle := ebb.Duration(100 * time.Millisecond)
	s.wanted.Scaling = ebb.Scaling{MinReplicaCount: new(0), ScaleToZero: &ebb.ScaleToZero{
		MinScaleupPeriod: idle, IdleScaledownPeriod: idle, HoldTimeout: ebb.Duration(rigtest.Patience),
	}}
	s.MustDeploy(s.endpoint, s.wanted)
	s.awaitVMs(0)
	s.Ask(s.endpoint)
	s.awaitVMs(0)
	if asked := s.cloud.Exchanges(gcetest.Insert); len(asked) != 2 {
		t.Errorf("a deploy and a wake asked for %d VMs", len(asked))
	}
}

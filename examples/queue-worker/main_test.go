package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/controller/signals/pubsubtest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// example is this folder's configuration, applied to a real controller and a fake subscription.
type example struct {
	*rigtest.Controller
	t          *testing.T
	tf         rig.Terraform
	queue      *pubsubtest.Server
	deployment ebb.Name
}

// idleQueries is more than the controller can make in the idle period, at two queries in each tick of 200 ms.
const idleQueries = 28

func apply(t *testing.T, state pubsubtest.State) *example {
	t.Parallel()
	e := &example{t: t, queue: pubsubtest.Start(t)}
	e.queue.Set(func(s *pubsubtest.State) { *s = state })
	e.Controller = rigtest.StartWithEnv(t, e.queue.Env())
	e.tf = e.Terraform(filepath.Join(rigtest.Root(), "examples/queue-worker"))
	rigtest.Run(t, e.tf, "apply", "-auto-approve", "-var=idle_period=2s", "-var=project_id="+pubsubtest.Project,
		"-var=subscription_id="+pubsubtest.ID, fmt.Sprintf("-var=worker_env={PUBSUB_EMULATOR_HOST=%q}", e.queue.Host))
	all := ebb.KindEndpoint.Name(rigtest.Here, "word-count") + "/deployedModels"
	e.deployment = rigtest.Must(client.List[ebb.DeployedModel](t.Context(), e.Client, all))(t)[0].Name
	return e
}

func (e *example) await(what string, done func(pubsubtest.State) bool) {
	e.t.Helper()
	rigtest.Eventually(e.t, func() error {
		if state := e.queue.State(); !done(state) {
			return fmt.Errorf("waiting for %s: %+v", what, state)
		}
		return nil
	})
}

// staysUp fails the test if the target falls to zero before the idle period is well past. It calls step all the while.
func (e *example) staysUp(step func(pubsubtest.State)) {
	e.t.Helper()
	until := e.queue.State().Queries + idleQueries
	e.await("time to pass", func(s pubsubtest.State) bool {
		step(s)
		if status := e.Deployment(e.deployment).Status; status.TargetReplicaCount != 1 {
			e.t.Fatalf("the worker was not kept: %+v", status)
		}
		return s.Queries >= until
	})
}

func TestOneMessageWakesAWorkerWhichStaysUntilItHasFinished(t *testing.T) {
	e := apply(t, pubsubtest.State{Stalled: true})
	e.AwaitReplicas(e.deployment, 0)
	e.queue.Publish("The tide ebbs the tide")
	e.await("a delivery", func(s pubsubtest.State) bool { return s.Leased == 1 })
	e.staysUp(func(pubsubtest.State) {})

	e.queue.Set(func(s *pubsubtest.State) { s.Stalled = false })
	e.AwaitReplicas(e.deployment, 0)
	counts := rigtest.Must(os.ReadFile(filepath.Join(e.tf.Dir, "results", "0.json")))(t)
	if string(counts) != `{"ebbs":1,"the":2,"tide":2}` || e.queue.State().Acked != 1 {
		t.Errorf("the result is %s, and the queue %+v", counts, e.queue.State())
	}
}

func TestWorkerThatKeepsUpIsNotTakenToZero(t *testing.T) {
	e := apply(t, pubsubtest.State{Waiting: []string{"first"}, Stalled: true})
	e.queue.Set(func(s *pubsubtest.State) { s.Stalled, s.KeepsUp = false, true })
	e.staysUp(func(s pubsubtest.State) {
		if len(s.Waiting) == 0 {
			e.queue.Publish("more")
		}
	})
	e.AwaitReplicas(e.deployment, 0)
}

func TestBacklogScalesUpAndStoppedWorkersFinishTheirMessages(t *testing.T) {
	e := apply(t, pubsubtest.State{Waiting: strings.Split(strings.Repeat("x", 101), ""), Stalled: true})
	e.AwaitReplicas(e.deployment, 2)
	e.await("both workers to be busy", func(s pubsubtest.State) bool { return s.Leased == 2 })

	op := rigtest.Must(e.Undeploy(t.Context(), e.deployment))(t)
	rigtest.Eventually(t, func() error {
		logs := rigtest.Must(client.List[ebb.ReplicaLog](t.Context(), e.Client, e.deployment+"/logs"))(t)
		if text := fmt.Sprint(logs); strings.Count(text, "stopping") != 2 {
			return fmt.Errorf("not both have had SIGTERM: %s", text)
		}
		return nil
	})
	e.queue.Set(func(s *pubsubtest.State) { s.Stalled = false })
	rigtest.Must(e.Finish(op, nil))(t)
	if s := e.queue.State(); s.Acked != 2 || s.Leased != 0 || len(s.Waiting) != 99 {
		t.Errorf("each worker should finish its message and take no other: %d done, %d dropped", s.Acked, s.Leased)
	}
}

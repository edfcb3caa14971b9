package faulttest

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// move is something that a user does, and that must come true whatever the fault.
type move struct {
	title    string
	replicas int // the most quota that it needs
	// run has a goroutine of its own. It calls begin at the moment from which a fault is of interest.
	run func(begin func()) error
	// check is called when the fault is over.
	check func() error
}

// slot is an endpoint with at most one deployment, as the controller has confirmed it.
type slot struct {
	endpoint, name ebb.Name
	ebb.Settings
	expired bool
}

func (s *slot) replicas() int {
	if s.name == "" || s.expired {
		return 0
	}
	return s.Scaling.Max()
}

func (c *campaign) nextMove(s *slot) move {
	idle := ebb.Duration(100 * time.Millisecond)
	sleepy := ebb.Scaling{MinReplicaCount: new(0), ScaleToZero: &ebb.ScaleToZero{
		MinScaleupPeriod: idle, IdleScaledownPeriod: idle, HoldTimeout: ebb.Duration(rigtest.Patience),
	}}
	to := ebb.Settings{
		Model: pick(c, c.versions[:]...), Pools: []string{pick(c, ebb.BuiltInPool, hostsPool)},
		Scaling: pick(c, sleepy, ebb.Scaling{MinReplicaCount: new(1)}, ebb.Scaling{MinReplicaCount: new(2)}),
	}
	m := move{replicas: max(s.replicas(), to.Scaling.Max()), check: func() error { return c.checkSlot(s) }}
	switch roll := c.rand.IntN(6); {
	case s.name == "" && roll < 4:
		m.title, m.run = "deploy", func(begin func()) error { return c.deploy(s, to, begin) }
	case s.name == "":
		m.title, m.run = "expire", func(begin func()) error { return c.expire(s, to, begin) }
	case s.expired || roll < 2:
		m.title, m.run, m.replicas = "undeploy", func(begin func()) error { return c.undeploy(s, begin) }, s.replicas()
	case s.Scaling.Min() == 0 && roll < 5:
		m.title, m.run, m.replicas = "wake", func(begin func()) error { return c.wake(s, begin) }, s.replicas()
	default:
		m.title, m.run = "change", func(begin func()) error { return c.change(s, to, begin) }
	}
	m.title += " " + s.endpoint.ID()
	return m
}

func (c *campaign) deploy(s *slot, to ebb.Settings, begin func()) (err error) {
	begin()
	s.Settings = to
	s.name, err = c.Finish(c.Deploy(c.t.Context(), s.endpoint, ebb.DeployedModel{Settings: to, Resources: ebb.Resources{MachineSpec: micro}}, 0))
	return err
}

func (c *campaign) change(s *slot, to ebb.Settings, begin func()) error {
	begin()
	s.Settings = to
	_, err := c.Finish(c.UpdateDeployment(c.t.Context(), s.name, to, ebb.Mask{"model", "scaling", "pools"}, 0))
	return err
}

func (c *campaign) undeploy(s *slot, begin func()) error {
	begin()
	_, err := c.Finish(c.Undeploy(c.t.Context(), s.name))
	*s = slot{endpoint: s.endpoint}
	return err
}

// wake starts from zero, which the last check waited for. A fault may cut a request off, but not the next one.
func (c *campaign) wake(s *slot, begin func()) error {
	begin()
	return c.persist(func() error {
		_, err := c.TryAsk(s.endpoint)
		return err
	})
}

func (c *campaign) expire(s *slot, to ebb.Settings, begin func()) error {
	const life = time.Second
	defer time.AfterFunc(life*85/100, begin).Stop() // its drain takes the last tenth
	op, err := c.Deploy(c.t.Context(), s.endpoint, ebb.DeployedModel{Settings: to, Resources: ebb.Resources{
		MachineSpec: micro, FlexStart: &ebb.FlexStart{MaxRuntimeDuration: ebb.Duration(life)},
	}}, 0)
	if err != nil {
		return err
	}
	if _, err := c.Finish(op, nil); ebb.CodeOf(err) == ebb.DeadlineExceeded {
		return nil // its time ran out before it was ready, so it is undone
	} else if err != nil {
		return err
	}
	s.name, s.Settings, s.expired = op.Target, to, true
	return c.persist(func() error { return c.checkSlot(s) })
}

// checkSlot compares an endpoint with what its operations have reported.
func (c *campaign) checkSlot(s *slot) error {
	all, err := client.List[ebb.DeployedModel](c.t.Context(), c.Client, s.endpoint+"/deployedModels")
	if err != nil || len(all) == 0 && s.name == "" {
		return err
	}
	if len(all) != 1 || all[0].Name != s.name || (all[0].State == ebb.Expired) != s.expired ||
		all[0].Model != s.Model || all[0].Pools[0] != s.Pools[0] || all[0].Scaling.Hash() != s.Scaling.Hash() {
		return fmt.Errorf("the endpoint has %+v, want %+v", all, *s)
	}
	return nil
}

// fleet is the variables of testdata/fleet. The zero fleet is destroyed.
type fleet struct {
	tag, machineType, pool string
	replicas               int
}

var managedEndpoint = ebb.KindEndpoint.Name(ebb.Location("managed", ebb.DefaultLocation), "e")

// nextApply creates, changes, replaces or destroys a deployment with Terraform. That may fail, but the next try may not.
func (c *campaign) nextApply() move {
	to := fleet{pick(c, "a", "b"), pick(c, "e2-micro", "e2-small"), pick(c, ebb.BuiltInPool, hostsPool), pick(c, 1, 2)}
	command := rigtest.Must(json.Marshal(append(c.command(to.tag), "managed")))(c.t)
	c.tf = c.tf.With("TF_VAR_command="+string(command), "TF_VAR_machine_type="+to.machineType, "TF_VAR_pool="+to.pool, fmt.Sprint("TF_VAR_replicas=", to.replicas))
	title, destroy := "terraform apply", "-destroy=false"
	if c.rand.IntN(4) == 0 && c.managed != (fleet{}) {
		title, destroy, to = "terraform destroy", "-destroy", fleet{}
	}
	c.managed = to

	var failure error
	return move{
		title: title,
		run: func(begin func()) error {
			cmd := c.tf.Command(c.t.Context(), "apply", "-auto-approve", destroy)
			output, input := io.Pipe()
			cmd.Stdout, cmd.Stderr = input, input
			go func() { input.CloseWithError(cmd.Run()) }()
			var said strings.Builder
			lines := bufio.NewScanner(io.TeeReader(output, &said))
			for lines.Scan() {
				if strings.HasSuffix(lines.Text(), "to destroy.") { // the plan's summary
					begin()
				}
			}
			if lines.Err() != nil {
				failure = fmt.Errorf("%w\n%s", lines.Err(), &said)
			}
			return nil
		},
		check: func() error {
			if failure != nil {
				c.t.Logf("%s is run again after: %v", title, failure)
				rigtest.Run(c.t, c.tf, "apply", "-auto-approve", destroy)
			}
			rigtest.Run(c.t, c.tf, "plan", "-detailed-exitcode", destroy)
			return c.checkFleet()
		},
	}
}

// checkFleet finds what an empty plan cannot: a deployment that Terraform has lost track of.
func (c *campaign) checkFleet() error {
	all, err := client.List[ebb.DeployedModel](c.t.Context(), c.Client, managedEndpoint.Parent().Parent()+"/deployedModels")
	if err != nil || len(all) == 0 && c.managed == (fleet{}) {
		return err
	}
	if len(all) != 1 || all[0].Machine().Type != c.managed.machineType || all[0].Scaling.Min() != c.managed.replicas {
		return fmt.Errorf("the project has %+v, want %+v", all, c.managed)
	}
	return c.persist(func() error {
		server, err := c.TryAsk(managedEndpoint)
		if err == nil && server.Tag != c.managed.tag {
			return fmt.Errorf("version %s answers, want %s", server.Tag, c.managed.tag)
		}
		return err
	})
}

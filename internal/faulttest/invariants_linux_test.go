package faulttest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

type role int

const (
	daemon role = iota // the controller or the agent
	supervisor
	server
)

// proc is a process that this test has caused.
type proc struct {
	pid     int
	role    role
	replica string
	managed bool // it is Terraform's; set for servers only
}

// processes asks the kernel, and so takes nobody's word for what runs.
func (c *campaign) processes() (all []proc) {
	for _, pid := range rigtest.Must(process.Pids())(c.t) {
		p := &process.Process{Pid: pid}
		args, _ := p.CmdlineSlice() // none if it has exited
		if !slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, c.root+"/") }) {
			continue
		}
		switch program := filepath.Base(args[0]); {
		case program == "testserver":
			if home, err := p.Cwd(); err == nil {
				all = append(all, proc{int(pid), server, filepath.Base(filepath.Dir(home)), slices.Contains(args, "managed")})
			}
		case program == "ebb" && args[1] == "supervise":
			all = append(all, proc{pid: int(pid), role: supervisor, replica: filepath.Base(args[len(args)-1])})
		case program == "ebb":
			all = append(all, proc{pid: int(pid), role: daemon})
		}
	}
	return all
}

func only(r role, all []proc) []proc {
	return slices.DeleteFunc(slices.Clone(all), func(p proc) bool { return p.role != r })
}

func list[T any](c *campaign, collection ebb.Name) []T {
	return rigtest.Must(client.List[T](c.t.Context(), c.Client, collection))(c.t)
}

func (c *campaign) deployments() []ebb.DeployedModel {
	return slices.Concat(
		list[ebb.DeployedModel](c, rigtest.Here.Parent()+"/deployedModels"), list[ebb.DeployedModel](c, managedEndpoint.Parent().Parent()+"/deployedModels"),
	)
}

// settle waits until all invariants hold at once.
func (c *campaign) settle() {
	rigtest.Eventually(c.t, func() error {
		records, err := c.checkCounts()
		if err != nil {
			return err
		}
		c.settled = c.processes()
		steady, err := c.TryAsk(c.steady.Parent())
		c.steadyPID = steady.PID
		return errors.Join(err, c.checkOwners(records), c.checkQuotaUse(), c.checkOperations())
	})
}

// checkCounts finds every deployment idle at its minimum, and returns the IDs of all recorded replicas.
func (c *campaign) checkCounts() (ids []string, err error) {
	for _, d := range c.deployments() {
		want, records := d.Scaling.Min(), c.Replicas(d.Name)
		if d.State == ebb.Expired {
			want = 0
		}
		if len(records) != want || d.Status.AvailableReplicaCount != want {
			return nil, fmt.Errorf("%s is %s and should have %d replicas, but has %+v with status %+v", d.Name, d.State, want, records, d.Status)
		}
		for _, r := range records {
			if r.Version.Name != d.Model {
				return nil, fmt.Errorf("%s runs %s in place of %s", r.Name(), r.Version.Name, d.Model)
			}
			ids = append(ids, r.ID)
		}
	}
	return ids, nil
}

// checkOwners finds one server, one supervisor and one folder for each record, and no others.
func (c *campaign) checkOwners(records []string) (err error) {
	found := map[string][]string{"servers": nil, "supervisors": nil, "folders": nil}
	for _, p := range only(server, c.settled) {
		found["servers"] = append(found["servers"], p.replica)
	}
	for _, p := range only(supervisor, c.settled) {
		found["supervisors"] = append(found["supervisors"], p.replica)
	}
	for _, dir := range []string{c.DataDir, c.agent.DataDir} {
		for _, entry := range rigtest.Must(os.ReadDir(filepath.Join(dir, "replicas")))(c.t) {
			if entry.IsDir() {
				found["folders"] = append(found["folders"], entry.Name())
			}
		}
	}
	slices.Sort(records)
	for what, ids := range found {
		if slices.Sort(ids); !slices.Equal(ids, records) {
			err = errors.Join(err, fmt.Errorf("the %s are %v, and the records %v", what, ids, records))
		}
	}
	return err
}

// counted is how many servers run under the quota.
func (c *campaign) counted() int {
	return len(slices.DeleteFunc(only(server, c.processes()), func(p proc) bool { return p.managed }))
}

func (c *campaign) checkQuotaUse() error {
	running := c.counted()
	for _, use := range rigtest.Must(c.Overview(c.t.Context()))(c.t).Quotas {
		if use.Used != vCPUs*float64(running) || use.Used > use.Limit {
			return fmt.Errorf("%d servers run, and the quota's use is %+v", running, use)
		}
	}
	return nil
}

func (c *campaign) checkOperations() error {
	for _, location := range []ebb.Name{rigtest.Here, managedEndpoint.Parent()} {
		for _, op := range list[ebb.Operation](c, location+"/operations") {
			if !op.Done {
				return fmt.Errorf("an operation has not ended: %+v", op)
			}
		}
	}
	return nil
}

func (c *campaign) checkWrites(from int) {
	for _, name := range c.acknowledged[from:] {
		if _, err := client.Get[ebb.AutoscalingSpec](c.t.Context(), c.Client, name); err != nil {
			c.t.Errorf("an acknowledged write is lost: %v", err)
		}
	}
}

// checkQuotaIsExact leaves room for two replicas and asks for three, which shows a tally that has drifted either way.
func (c *campaign) checkQuotaIsExact() {
	limit := c.counted() + 2
	c.setQuota(limit)
	probe := c.MustDeploy(c.Endpoint("probe"), ebb.DeployedModel{
		Settings:  ebb.Settings{Model: c.versions[0], Scaling: ebb.Scaling{MinReplicaCount: new(3), RequiredReplicaCount: 2}},
		Resources: ebb.Resources{MachineSpec: micro},
	})
	rigtest.Eventually(c.t, func() error {
		if status, running := c.Deployment(probe).Status, c.counted(); running != limit || !strings.Contains(status.Message, "quota") {
			return fmt.Errorf("%d servers run under a quota for %d, and the status is %+v", running, limit, status)
		}
		return nil
	})
}

func (c *campaign) checkNothingIsLeft() {
	rigtest.Run(c.t, c.tf, "destroy", "-auto-approve")
	for _, d := range list[ebb.DeployedModel](c, rigtest.Here.Parent()+"/deployedModels") {
		rigtest.Must(c.Finish(c.Undeploy(c.t.Context(), d.Name)))(c.t)
	}
	rigtest.Eventually(c.t, func() error {
		c.settled = c.processes()
		return errors.Join(c.checkOwners(nil), c.checkQuotaUse(), c.checkOperations())
	})
}

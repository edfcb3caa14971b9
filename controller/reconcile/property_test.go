package reconcile_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/looptest"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/pooltest"
	"github.com/ebb-serving/terraform-provider-ebb/controller/service"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const (
	chaosQuota    = 6 // GPUs, one to a replica
	chaosPoolSize = 4
)

var seeds = flag.Int("seeds", 8, "how many random histories to try")

// chaos makes random moves against a World, and checks what must hold between any two of them.
type chaos struct {
	*looptest.World
	t         *testing.T
	random    *rand.Rand
	endpoints []ebb.Name
	versions  []ebb.Name
}

func TestRandomCommandsCrashesAndClockJumpsBreakNoInvariant(t *testing.T) {
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			looptest.Run(t, func(t *testing.T, w *looptest.World) {
				c := &chaos{World: w, t: t, random: rand.New(rand.NewPCG(seed, 0))}
				c.setUp()
				for range 120 {
					c.move()
					if c.random.IntN(3) > 0 { // otherwise the next move lands in the middle of this one
						c.Pass(0)
						c.checkOwners()
					}
				}
				c.checkItSettles()
			})
		})
	}
}

func (c *chaos) setUp() {
	setQuota(c.t, c.World, ebb.Quota{GPUs: map[string]int{"NVIDIA_L4": chaosQuota}, PreemptibleGPUs: map[string]int{"NVIDIA_L4": chaosQuota}})
	addPool(c.t, c.World, "small", ebb.Pool{MaxReplicas: chaosPoolSize, EvictIdleAfter: ebb.Duration(time.Minute)})
	c.endpoints = []ebb.Name{c.NewEndpoint(), c.NewEndpoint()}
	for _, behaviour := range []string{"a", "b", "c", "d", pooltest.Crashes, pooltest.Hangs, pooltest.Missing} {
		c.versions = append(c.versions, c.Version(behaviour))
	}
	c.Fake.Set(func(f *pooltest.Fake) {
		f.StopTime = 3 * time.Second
		f.OnLaunch = func(places []pooltest.Place) {
			held := map[bool]int{}
			for _, p := range places {
				held[p.Spec.Preemptible]++
			}
			if max(held[false], held[true]) > chaosQuota {
				c.t.Errorf("the quota is exceeded: %v", held)
			}
		}
	})
}

func pick[T any](c *chaos, from ...T) T { return from[c.random.IntN(len(from))] }

func list[T any](c *chaos, table store.Table[T]) []T {
	return looptest.Must(service.List(c.t.Context(), c.Service, table, "", service.Paging{Size: service.MaxPageSize}))(c.World).Items
}

func (c *chaos) settings() ebb.Settings {
	low := c.random.IntN(4)
	s := sleepy(max(low, 1) + c.random.IntN(3))
	s.MinReplicaCount, s.RequiredReplicaCount = &low, c.random.IntN(low+1)
	return ebb.Settings{Model: pick(c, c.versions...), Scaling: s, Pools: pick(c, nil, []string{"small"}, []string{"small", "local"})}
}

func (c *chaos) move() {
	ctx, timeout := c.t.Context(), pick(c, 0, ebb.Duration(90*time.Second))
	deployments := list(c, store.Deployments)
	slices.SortFunc(deployments, func(a, b ebb.Deployment) int { return a.CreateTime.Compare(b.CreateTime) })
	var d ebb.Deployment
	var err error
	move := 0
	if len(deployments) > 0 {
		d, move = pick(c, deployments...), c.random.IntN(16)
	}
	switch move {
	case 0, 1:
		m := on("g2-standard-4", ebb.Scaling{})
		m.Settings, m.FlexStart = c.settings(), pick(c, nil, nil, &ebb.FlexStart{MaxRuntimeDuration: ebb.Duration(20 * time.Minute)})
		_, err = c.Deploy(ctx, pick(c, c.endpoints...), m, timeout, noOptions)
	case 2, 3, 4:
		_, err = c.UpdateDeployment(ctx, d.Name, c.settings(), ebb.ParseMask(pick(c, "scaling", "model", "pools", "model,scaling")), timeout, noOptions)
	case 5:
		_, err = c.Undeploy(ctx, d.Name, noOptions)
	case 6:
		if d.Change != nil {
			_, err = c.CancelOperation(ctx, d.Change.Operation, noOptions)
		}
	case 7:
		if running := c.Running(d.Name); len(running) > 0 {
			if id := pick(c, running...).Spec.ID; c.random.IntN(3) > 0 {
				c.Fake.Kill(id, "it crashed")
			} else {
				c.Fake.SetLeaving(id, c.WallClock().Add(10*time.Minute))
			}
		}
	case 8:
		c.Crash()
		c.Pass(pick(c, 0, time.Second, time.Hour))
		c.Start()
	case 9:
		c.Jump(pick(c, -time.Hour, -time.Minute, time.Minute, time.Hour, 40*day))
	case 10:
		c.SetCPU(pick(c, 0, 50, 100.0))
	case 11:
		ctx, leave := context.WithTimeout(ctx, time.Second)
		c.PredictContext(ctx, d.Name)
		leave()
	default:
		c.Pass(pick(c, time.Second, start, time.Minute, 12*time.Minute))
	}
	if ebb.CodeOf(err) == ebb.Internal {
		c.t.Fatal(err)
	}
}

// checkOwners checks that nothing runs without a record and a deployment, and that targets are within bounds.
func (c *chaos) checkOwners() {
	owners, records := map[ebb.Name]ebb.Deployment{}, map[string]ebb.Replica{}
	for _, d := range list(c, store.Deployments) {
		owners[d.Name] = d
		old, s, target := d.Scaling, d.Wanted().Scaling, d.Status.TargetReplicaCount
		if !d.Ended() && (target < min(old.Min(), s.Min()) || target > max(old.Max(), s.Max())) {
			c.t.Fatalf("the target is out of bounds: %+v", d)
		}
	}
	active := map[ebb.Name]int{}
	for _, r := range list(c, store.Replicas) {
		d, owned := owners[r.Deployment]
		if records[r.ID] = r; r.Stage == ebb.Active && len(slices.DeleteFunc(c.Running(d.Name), func(p pooltest.Place) bool { return p.Spec.ID != r.ID })) > 0 {
			active[d.Name]++
		}
		if !owned || active[d.Name] > max(d.Scaling.Max(), d.Wanted().Scaling.Max())+1 {
			c.t.Fatalf("replica %+v is one too many for %+v", r, d)
		}
	}
	for _, p := range c.Fake.Places() {
		if _, recorded := records[p.Spec.ID]; !recorded {
			c.t.Fatalf("nobody owns %+v", p)
		}
	}
}

// checkItSettles checks that, left alone, every operation ends, and that undeploying everything leaves nothing.
func (c *chaos) checkItSettles() {
	c.Jump(day)                       // past any deadline that was set before the clock stepped back
	c.Pass(time.Hour + time.Second/7) // which is no moment at which a replica is on its way home
	c.checkOwners()
	for _, op := range list(c, store.Operations) {
		if !op.Done {
			c.t.Errorf("%+v never ended: %+v", op, c.Get(op.Target))
		}
	}
	for _, d := range list(c, store.Deployments) {
		running := c.Running(d.Name)
		stray := slices.ContainsFunc(running, func(p pooltest.Place) bool { return p.Spec.Version.Name != d.Model || p.Status.Phase != pool.Ready })
		if s := d.Status; stray || len(running) != s.AvailableReplicaCount || len(running) > s.TargetReplicaCount ||
			(len(running) < s.TargetReplicaCount && s.Message == "") {
			c.t.Errorf("%+v has settled with replicas %+v", d, running)
		}
	}
	for _, d := range list(c, store.Deployments) {
		c.Succeed(looptest.Must(c.Undeploy(c.t.Context(), d.Name, noOptions))(c.World))
	}
	if places, records := c.Fake.Places(), list(c, store.Replicas); len(places)+len(records) > 0 {
		c.t.Errorf("left behind: %+v, %+v", places, records)
	}
}

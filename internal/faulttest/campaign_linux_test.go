package faulttest

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

var (
	rounds = flag.Int("rounds", 12, "how many faults to deal")
	seed   = flag.Uint64("seed", 1, "decides the moves, the faults and their delays, but not how the processes interleave")
)

const (
	hostsPool = "basement"
	// vCPUs are those of each replica outside Terraform's project.
	vCPUs = 0.25
	// terraformEvery is how many rounds there are to one with Terraform, which takes most of the time.
	terraformEvery = 4
	// longestDelay is about how long a move takes.
	longestDelay = 300 * time.Millisecond
)

var micro = &ebb.MachineSpec{MachineType: "e2-micro"}

type campaign struct {
	*rigtest.Controller
	t     *testing.T
	rand  *rand.Rand
	agent *rigtest.Agent
	// root holds every folder of this test, and so is in the arguments of every process that it has caused.
	root     string
	versions [2]ebb.Name
	tf       rig.Terraform
	managed  fleet

	slots [2]slot
	// steady is never changed, and has the replica that misbehaves. Only a fault that hits that replica may replace it.
	steady     ebb.Name
	steadyPID  int
	metricsCue string

	settled      []proc     // what ran at the last check, all of it ready
	acknowledged []ebb.Name // every spec whose creation the controller has confirmed
}

func TestNoFaultLosesAWriteLeaksAReplicaOrStopsTerraformConverging(t *testing.T) {
	c := newCampaign(t)
	var deck []fault
	midway := 0
	for n := range *rounds {
		if len(deck) == 0 {
			deck = faults()
			c.rand.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		}
		if c.round(n, deck[0]) {
			midway++
		}
		if deck = deck[1:]; t.Failed() {
			t.Fatalf("round %d of seed %d broke an invariant", n, *seed)
		}
	}
	c.checkWrites(0)
	c.checkQuotaIsExact()
	c.checkNothingIsLeft()
	t.Logf("%d of %d faults came in the middle of a move; %d writes were acknowledged", midway, *rounds, len(c.acknowledged))
}

func newCampaign(t *testing.T) *campaign {
	c := &campaign{
		Controller: rigtest.Start(t, "--advertise-url", "https://"+rigtest.FreeAddress(t)),
		t:          t, rand: rand.New(rand.NewPCG(*seed, 0)), root: filepath.Dir(t.TempDir()),
	}
	c.metricsCue = filepath.Join(c.root, "endless-metrics")
	rigtest.Create(c.API, ebb.KindPool, hostsPool, ebb.Pool{Hosts: new(ebb.HostsPool)})
	c.agent = c.Join("one", hostsPool, rigtest.Machine{Flags: []string{"--cpus", "64", "--memory-gb", "256"}})
	c.tf = c.Terraform("testdata/fleet")
	rigtest.Must(client.Do[ebb.Quota](t.Context(), c.Client, client.Call{Method: http.MethodPost, Path: quotaName, Body: ebb.Quota{}}))(t)

	for i, tag := range []string{"a", "b"} {
		c.versions[i] = rigtest.Create(c.API, ebb.KindModel, tag, ebb.Model{Runtime: ebb.Runtime{Container: ebb.Container{
			Command: c.command(tag), TerminationGracePeriod: ebb.Duration(200 * time.Millisecond),
			HealthRoute:   "/health",
			LivenessProbe: &ebb.Probe{HTTPGet: "/health", Period: ebb.Duration(200 * time.Millisecond), FailureThreshold: 2},
		}}}).VersionName
		// A request that a hung replica holds delays its drain for this long.
		c.slots[i].endpoint = rigtest.Create(c.API, ebb.KindEndpoint, tag, ebb.Endpoint{InferenceTimeout: ebb.Duration(5 * time.Second)}).Name
	}
	steady := ebb.Scaling{MaxReplicaCount: 2, Metrics: []ebb.Metric{{Name: "vllm-num-requests-waiting", Target: 1}}}
	c.steady = c.MustDeploy(c.Endpoint("steady"), ebb.DeployedModel{
		Settings: ebb.Settings{Model: c.versions[0], Scaling: steady}, Resources: ebb.Resources{MachineSpec: micro},
	})
	c.settle()
	return c
}

func (c *campaign) command(tag string) []string {
	return []string{rigtest.TestServer(c.t), "-tag", tag, "-metrics-cue", c.metricsCue}
}

func pick[T any](c *campaign, from ...T) T { return from[c.rand.IntN(len(from))] }

// round starts a move on each slot, deals a fault soon after one of them has begun, and checks what is left.
// It reports whether that move was still going.
func (c *campaign) round(n int, f fault) (midway bool) {
	var moves []move
	needed := 1 // for steady
	for i := range c.slots {
		m := c.nextMove(&c.slots[i])
		moves, needed = append(moves, m), needed+m.replicas
	}
	// With no room to spare, a rollout has to hand its place over, and a claim that has leaked stalls a move.
	c.setQuota(needed + pick(c, 0, 0, 4))
	lead := c.rand.IntN(len(moves))
	if n%terraformEvery == 0 {
		moves, lead = append(moves, c.nextApply()), len(moves)
	}
	share := c.rand.Float64()
	delay, dice := time.Duration(share*share*float64(longestDelay)), c.rand.Int()

	var titles []string
	var running sync.WaitGroup
	var leadEnded atomic.Bool
	begun, start := make(chan struct{}), time.Now()
	c.t.Cleanup(running.Wait)
	for i, m := range moves {
		titles = append(titles, m.title)
		begin := func() {}
		if i == lead {
			begin = sync.OnceFunc(func() { close(begun) })
		}
		running.Go(func() {
			defer begin()
			if err := m.run(begin); err != nil {
				c.t.Errorf("%s: %v", m.title, err)
			}
			leadEnded.CompareAndSwap(false, i == lead)
		})
	}
	c.t.Logf("round %d: %s; %s %s into %q", n, strings.Join(titles, ", "), f.title, delay.Round(time.Millisecond), moves[lead].title)

	<-begun
	from, stopWriting := len(c.acknowledged), c.keepWriting(n)
	<-time.After(delay)
	midway = !leadEnded.Load()
	f.deal(c, dice)
	stopWriting()
	running.Wait()

	for _, m := range moves {
		if err := m.check(); err != nil {
			c.t.Errorf("after %s: %v", m.title, err)
		}
	}
	c.checkWrites(from)
	before := c.steadyPID
	if c.settle(); c.steadyPID != before && !f.hitsReplicas {
		c.t.Errorf("process %d was healthy, but %d has replaced it", before, c.steadyPID)
	}
	c.t.Logf("round %d took %s", n, time.Since(start).Round(time.Millisecond))
	return midway
}

var quotaName = ebb.QuotaName(ebb.DefaultProject)

func (c *campaign) setQuota(replicas int) {
	rigtest.Must(client.Do[ebb.Quota](c.t.Context(), c.Client, client.Update(quotaName, ebb.Quota{VCPUs: new(vCPUs * float64(replicas))})))(c.t)
}

// write creates a spec, with no retry.
func (c *campaign) write(id string) (rigtest.Reply, error) {
	return c.Send(http.MethodPost, "/ebb/v1/"+string(rigtest.Here)+"/autoscalingSpecs?id="+id, "{}")
}

// keepWriting makes writes until the function that it returns is called, and notes those that were acknowledged.
func (c *campaign) keepWriting(round int) (stop func()) {
	var writer sync.WaitGroup
	var stopped atomic.Bool
	writer.Go(func() {
		for i, tick := 0, time.Tick(20*time.Millisecond); !stopped.Load() && c.t.Context().Err() == nil; i++ {
			id := fmt.Sprintf("write-%d-%d", round, i)
			switch reply, err := c.write(id); {
			case err != nil, reply.Status == http.StatusServiceUnavailable:
			case reply.Status == http.StatusOK:
				c.acknowledged = append(c.acknowledged, ebb.KindSpec.Name(rigtest.Here, id))
			default:
				c.t.Errorf("a write got %d %s", reply.Status, reply.Body)
			}
			<-tick
		}
	})
	c.t.Cleanup(writer.Wait)
	return func() {
		stopped.Store(true)
		writer.Wait()
	}
}

// persist is Eventually for any goroutine.
func (c *campaign) persist(try func() error) error {
	deadline := time.Now().Add(rigtest.Patience)
	for tick := time.Tick(20 * time.Millisecond); ; <-tick {
		if err := try(); err == nil || time.Now().After(deadline) || c.t.Context().Err() != nil {
			return err
		}
	}
}

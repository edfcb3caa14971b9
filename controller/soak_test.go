package controller_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// soak is a controller under load, with the deployments that are changed beneath it.
type soak struct {
	t        *testing.T
	api      *rigtest.API
	rand     *rand.Rand
	versions [2]ebb.Model

	busy    ebb.Name // an endpoint that never goes without requests
	pair    [2]soaked
	sleeper soaked // scales to zero, on an endpoint of its own

	requests atomic.Int64
}

type soaked struct {
	name              ebb.Name
	replicas, version int
}

// It runs alone, so that every goroutine that is left is its own.
func TestHundredChangesUnderLoadFailNoRequestAndLeakNoGoroutine(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	defer http.DefaultClient.CloseIdleConnections()
	t.Run("soak", func(t *testing.T) {
		s := newSoak(t)
		ctx, stop := context.WithCancel(t.Context())
		var load sync.WaitGroup
		defer load.Wait()
		defer stop()
		for _, client := range []*http.Client{{Transport: &http.Transport{}}, http2Client()} {
			t.Cleanup(client.CloseIdleConnections)
			for range 2 {
				load.Go(func() { s.repeat(ctx, func() { s.predict(s.busy) }) })
				load.Go(func() { s.repeat(ctx, func() { s.stream(client, s.busy) }) })
			}
		}

		changes := []func(){s.scaleUp, s.scaleDown, s.wake, s.rollOut, s.shiftTraffic}
		for range 100 / len(changes) {
			for _, i := range s.rand.Perm(len(changes)) {
				before := s.requests.Load()
				changes[i]()
				rigtest.Eventually(t, func() error { return reached(s.requests.Load(), before+10) })
			}
		}
		t.Logf("%d requests", s.requests.Load())
	})
}

func reached(requests, want int64) error {
	if requests < want {
		return fmt.Errorf("the load has stalled at %d requests", requests)
	}
	return nil
}

func newSoak(t *testing.T) *soak {
	seed := rand.Uint64()
	t.Logf("seed %d", seed)
	api := run(t)
	s := &soak{t: t, api: api, rand: rand.New(rand.NewPCG(seed, 0)), versions: [2]ebb.Model{api.Model("a"), api.Model("b")}, busy: api.Endpoint("busy")}
	for i := range s.pair {
		d := deployment(s.versions[0], 2, 2)
		d.MaxConcurrency = 2 * i // so that one of them has a queue
		s.pair[i] = soaked{name: api.MustDeploy(s.busy, d), replicas: 2}
	}
	d, idle := deployment(s.versions[0], 0, 1), ebb.Duration(100*time.Millisecond)
	d.Scaling.ScaleToZero = &ebb.ScaleToZero{MinScaleupPeriod: idle, IdleScaledownPeriod: idle, HoldTimeout: ebb.Duration(rigtest.Patience)}
	s.sleeper.name = api.MustDeploy(api.Endpoint("sleepy"), d)
	return s
}

// repeat is paced, so that the load leaves the replicas enough CPU to start.
func (s *soak) repeat(ctx context.Context, request func()) {
	for tick := time.Tick(5 * time.Millisecond); ctx.Err() == nil; <-tick {
		request()
		s.requests.Add(1)
	}
}

func (s *soak) predict(endpoint ebb.Name) {
	if _, err := s.api.TryAsk(endpoint); err != nil {
		s.t.Error(err)
	}
}

func (s *soak) stream(client *http.Client, endpoint ebb.Name) {
	events := 1 + rand.IntN(15)
	stream, err := openStream(client, s.api, endpoint, events, `"intervalMS": 10`)
	if err == nil {
		err = stream.finish(events)
	}
	if err != nil {
		s.t.Error(err)
	}
}

func (s *soak) change(d *soaked, field string) {
	settings := deployment(s.versions[d.version], d.replicas, d.replicas).Settings
	rigtest.Must(s.api.Finish(s.api.UpdateDeployment(s.t.Context(), d.name, settings, ebb.Mask{field}, 0)))(s.t)
}

// Each round has one of each, so one of the pair always has room to grow, and one to shrink.
func (s *soak) scaleUp()   { s.resize(+1) }
func (s *soak) scaleDown() { s.resize(-1) }

func (s *soak) resize(by int) {
	i := s.rand.IntN(2)
	if n := s.pair[i].replicas + by; n < 1 || n > 3 {
		i = 1 - i
	}
	s.pair[i].replicas += by
	s.change(&s.pair[i], "scaling")
}

func (s *soak) rollOut() {
	d := []*soaked{&s.pair[0], &s.pair[1], &s.pair[0], &s.pair[1], &s.sleeper}[s.rand.IntN(5)]
	d.version = 1 - d.version
	s.change(d, "model")
}

// wake sends a burst as soon as the target is zero, when the last replica may still be on its way out.
func (s *soak) wake() {
	rigtest.Eventually(s.t, func() error {
		if status := s.api.Deployment(s.sleeper.name).Status; status.TargetReplicaCount > 0 {
			return fmt.Errorf("it is still awake: %+v", status)
		}
		return nil
	})
	var burst sync.WaitGroup
	for range 4 {
		burst.Go(func() { s.predict(s.sleeper.name.Parent()) })
		burst.Go(func() { s.stream(http.DefaultClient, s.sleeper.name.Parent()) })
	}
	burst.Wait()
}

func (s *soak) shiftTraffic() {
	share := 25 * s.rand.IntN(5)
	rigtest.Must(s.api.SetTrafficSplit(s.t.Context(), s.busy, ebb.TrafficSplit{Targets: []ebb.Share{
		{DeployedModel: s.pair[0].name, Percent: share}, {DeployedModel: s.pair[1].name, Percent: 100 - share},
	}}))(s.t)
}

package probe

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// monitor runs a Monitor on a fake clock. passes says whether a probe passes at a time since the start.
func monitor(t *testing.T, c ebb.Container, passes func(ebb.Probe, time.Duration) bool) (feed *pool.Feed, verdict <-chan error) {
	begin, done := time.Now(), make(chan error, 1)
	feed = &pool.Feed{}
	feed.Update(func(s *pool.Status) { s.Phase = pool.Starting })
	m := Monitor{Container: c, Routes: ebb.Routes{Health: "/health"}, Feed: feed, Started: func() {}}
	m.Check = func(_ context.Context, p ebb.Probe) error {
		if passes(p, time.Since(begin)) {
			return nil
		}
		return errors.New("no")
	}
	go func() { done <- m.Run(t.Context()) }()
	return feed, done
}

func TestSlowLoadIsNotKilledAndIsNoticedAtOnce(t *testing.T) {
	for load, within := range map[time.Duration]time.Duration{time.Second: 20 * time.Millisecond, time.Hour: 250 * time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			feed, verdict := monitor(t, ebb.Container{StartupProbe: &ebb.Probe{TCPSocket: true}},
				func(_ ebb.Probe, at time.Duration) bool { return at >= load })
			time.Sleep(load + within)
			synctest.Wait()
			if feed.Status().Phase != pool.Ready || len(verdict) > 0 {
				t.Errorf("after a load of %s: %+v", load, feed.Status())
			}
		})
	}
}

func TestReplicasThatStartTogetherShareTheirPolls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var polls atomic.Int64
		feeds := make([]*pool.Feed, 200)
		for i := range feeds {
			feeds[i], _ = monitor(t, ebb.Container{}, func(_ ebb.Probe, at time.Duration) bool {
				polls.Add(1)
				return at >= 2*time.Second
			})
		}
		time.Sleep(2*time.Second + slowestPoll)
		for _, feed := range feeds {
			if feed.Status().Phase != pool.Ready {
				t.Fatalf("one is still %s", feed.Status().Phase)
			}
		}
		if polls.Load() > 4000 {
			t.Errorf("%d polls in two seconds", polls.Load())
		}
	})
}

func TestFourthFailedHealthCheckRemovesTrafficAndOnePassRestoresIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		feed, _ := monitor(t, ebb.Container{}, func(p ebb.Probe, at time.Duration) bool {
			return p.TCPSocket || at < 5*time.Second || at > 45*time.Second
		})
		time.Sleep(time.Second)
		for i, want := range []pool.Phase{pool.Ready, pool.Ready, pool.Ready, pool.Unhealthy, pool.Ready} {
			time.Sleep(10 * time.Second)
			if got := feed.Status().Phase; got != want {
				t.Errorf("after check %d it is %s, want %s", i+1, got, want)
			}
		}
	})
}

func TestStartupProbeWithAThresholdGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		begin := time.Now()
		probe := &ebb.Probe{Exec: []string{"check"}, InitialDelay: ebb.Duration(time.Minute), FailureThreshold: 6}
		feed, verdict := monitor(t, ebb.Container{StartupProbe: probe}, func(p ebb.Probe, _ time.Duration) bool { return p.Exec == nil })
		err := <-verdict
		if took := time.Since(begin).Round(time.Second); err == nil || took != 2*time.Minute || feed.Status().Phase != pool.Starting {
			t.Errorf("got %v after %s, with status %+v", err, took, feed.Status())
		}
	})
}

func TestGRPCAndTCPProbes(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server, states := grpc.NewServer(), health.NewServer()
	grpc_health_v1.RegisterHealthServer(server, states)
	states.SetServingStatus("cold", grpc_health_v1.HealthCheckResponse_NOT_SERVING)
	go server.Serve(listener) //nolint:errcheck // it ends at Stop
	defer server.Stop()

	check := func(p ebb.Probe, want string) {
		t.Helper()
		p.Timeout = ebb.Duration(time.Minute)
		err := Target{Address: listener.Addr().String()}.Check(t.Context(), p)
		if (err == nil) != (want == "") || (err != nil && !strings.Contains(err.Error(), want)) {
			t.Errorf("%+v gave %v, want %q", p, err, want)
		}
	}
	check(ebb.Probe{TCPSocket: true}, "")
	check(ebb.Probe{GRPC: &ebb.GRPCProbe{}}, "")
	check(ebb.Probe{GRPC: &ebb.GRPCProbe{Service: "cold"}}, "NOT_SERVING")
	server.Stop()
	check(ebb.Probe{TCPSocket: true}, "nothing listens")
}

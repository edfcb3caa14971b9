package gateway_test

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/ebb-serving/terraform-provider-ebb/controller/gateway"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

var asleep = gateway.Deployment{ScalesToZero: true, Hold: time.Minute, StartTime: 6500 * time.Millisecond, MaxConcurrency: 1}

func TestHeldRequestsWakeCountAndAreServedInOrder(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		w.set(asleep)
		var held []<-chan reply
		for i := range 20 {
			held = append(held, w.startAsking(strconv.Itoa(i)))
		}
		equal(t, "wakes", len(w.Wakes(first)), 1)
		equal(t, "demand", w.Demand(first), gateway.Demand{Arrivals: 20, Open: 20, Queued: 20, Idle: time.Millisecond})

		// Serving them takes longer than the hold, which bounds only the wait for a first replica.
		pass(50 * time.Second)
		w.set(asleep, w.replica("a", takes(5*time.Second)))
		for i, r := range held {
			(<-r).want(t, http.StatusOK)
			equal(t, "the next to be served", w.visits()[i].body, strconv.Itoa(i))
		}
		got := w.Demand(first)
		equal(t, "demand", got, gateway.Demand{Arrivals: 20, Served: 20, ServiceSeconds: 100, Misses: 20, Replies: got.Replies})
	})
}

func TestAMissIsALongWaitOrARefusal(t *testing.T) {
	runWith(t, gateway.Config{QueueRequests: 3}, func(t *testing.T, w *world) {
		w.set(gateway.Deployment{MaxConcurrency: 1, MaxWait: 3 * time.Second}, w.replica("a", takes(2*time.Second)))
		atOnce, soon, late := w.startAsking("1"), w.startAsking("2"), w.startAsking("3")
		ctx, leave := context.WithCancel(t.Context())
		w.start(w.request(http.MethodPost, url+":rawPredict", "4").WithContext(ctx))
		w.ask().want(t, http.StatusTooManyRequests, "is full")
		leave()
		for _, r := range []<-chan reply{atOnce, soon, late} {
			(<-r).want(t, http.StatusOK)
		}
		pass(0)
		replies := gateway.Replies{Refused: 1}
		for _, waited := range []time.Duration{0, 2 * time.Second, 4 * time.Second} {
			replies.Wait.Add(waited)
			replies.Latency.Add(waited + 2*time.Second)
		}
		equal(t, "demand", w.Demand(first), gateway.Demand{Arrivals: 5, Served: 3, ServiceSeconds: 6, Misses: 2, Replies: replies})
	})
}

func TestWithNoReplicaARequestIsRefusedWhenItsHoldEnds(t *testing.T) {
	for name, c := range map[string]struct {
		toZero  bool
		hold    time.Duration
		status  int
		message string
	}{
		"at zero":            {true, 0, http.StatusTooManyRequests, gateway.NotReadyMessage},
		"held at zero":       {true, time.Minute, http.StatusTooManyRequests, gateway.NotReadyMessage},
		"crashed":            {false, 0, http.StatusServiceUnavailable, "has no ready replica"},
		"held for a rollout": {false, 30 * time.Minute, http.StatusTooManyRequests, "no ready replica for 30m"},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, w *world) {
				w.set(gateway.Deployment{ScalesToZero: c.toZero, Hold: c.hold, StartTime: asleep.StartTime})
				start := time.Now()
				equal(t, "Retry-After", w.ask().want(t, c.status, c.message).Header.Get("Retry-After"), "7")
				equal(t, "the wait", time.Since(start), c.hold)
				equal(t, "wakes", len(w.Wakes(first)), 1)
			})
		})
	}
}

func TestQueueIsBoundedInCountAndBytesAndALeaverFreesItsPlace(t *testing.T) {
	for name, cfg := range map[string]gateway.Config{"count": {QueueRequests: 2}, "bytes": {QueueBytes: 14}} {
		t.Run(name, func(t *testing.T) {
			runWith(t, cfg, func(t *testing.T, w *world) {
				w.set(asleep)
				ctx, leave := context.WithCancel(t.Context())
				w.start(w.request(http.MethodPost, url+":rawPredict", "leave").WithContext(ctx))
				stays := w.startAsking("stays")
				equal(t, "Retry-After", w.ask().want(t, http.StatusTooManyRequests, "is full").Header.Get("Retry-After"), "7")

				leave()
				pass(0)
				equal(t, "open requests", w.Demand(first).Open, 1)
				later := w.startAsking("later")
				w.set(asleep, w.replica("a", answers))
				(<-stays).want(t, http.StatusOK)
				(<-later).want(t, http.StatusOK)
				equal(t, "requests served", len(w.visits()), 2)
			})
		})
	}
}

func TestOneQueueFeedsWhicheverReplicaIsFree(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		slow, fast := w.replica("slow", takes(time.Minute)), w.replica("fast", takes(time.Second))
		w.set(gateway.Deployment{MaxConcurrency: 2}, slow, fast)
		var waiting []<-chan reply
		for range 20 {
			waiting = append(waiting, w.startAsking("hello"))
		}
		equal(t, "on the slow replica", w.InFlight(first, "slow"), 2)
		equal(t, "on the fast replica", w.InFlight(first, "fast"), 2)
		w.set(gateway.Deployment{MaxConcurrency: 3}, slow, fast)
		equal(t, "after the limit is raised", w.InFlight(first, "slow"), 3)

		served := map[string]int{}
		for _, r := range waiting {
			served[(<-r).want(t, http.StatusOK).from()]++
		}
		equal(t, "served by the fast replica", served["fast"], 17)
	})
}

func TestWaitForASlotEndsAtTheEndpointsTimeout(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		w.split(ebb.Endpoint{InferenceTimeout: ebb.Duration(time.Minute)}, first)
		w.set(gateway.Deployment{MaxConcurrency: 1}, w.replica("a", takes(50*time.Second)))
		served := []<-chan reply{w.startAsking("one"), w.startAsking("two")}
		equal(t, "Retry-After", w.ask().want(t, http.StatusTooManyRequests, "busy for 1m").Header.Get("Retry-After"), "1")
		for _, r := range served {
			(<-r).want(t, http.StatusOK)
		}
	})
}

func TestQueuedRequestIsHeldWhenARolloutStopsTheLastReplica(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		w.set(gateway.Deployment{MaxConcurrency: 1}, w.replica("old", takes(time.Second)))
		running, queued := w.startAsking("one"), w.startAsking("two")
		w.set(gateway.Deployment{MaxConcurrency: 1, Hold: 30 * time.Minute})
		pass(20 * time.Minute)
		w.set(gateway.Deployment{MaxConcurrency: 1}, w.replica("new", answers))
		equal(t, "the running request", (<-running).want(t, http.StatusOK).from(), "old")
		equal(t, "the queued request", (<-queued).want(t, http.StatusOK).from(), "new")
	})
}

func TestHeldRequestsFollowTheSplit(t *testing.T) {
	for name, change := range map[string]func(*world){
		"when their deployment leaves it": func(w *world) { w.split(ebb.Endpoint{}, second) },
		"when their deployment is retired": func(w *world) {
			w.split(ebb.Endpoint{}, first, second)
			w.set(gateway.Deployment{Retired: true, Hold: time.Minute})
		},
		"when their deployment is removed": func(w *world) {
			w.split(ebb.Endpoint{}, first, second)
			w.RemoveDeployment(first)
		},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, w *world) {
				w.set(asleep)
				w.set(gateway.Deployment{Name: second}, w.replica("b", answers))
				held := w.startAsking("hello")
				w.split(ebb.Endpoint{}, first)
				pass(time.Second)
				equal(t, "held after a change that changes nothing", w.Demand(first), gateway.Demand{Arrivals: 1, Open: 1, Queued: 1, Idle: time.Second + time.Millisecond})

				start := time.Now()
				change(w)
				equal(t, "served by", (<-held).want(t, http.StatusOK).from(), "b")
				equal(t, "the wait", time.Since(start), 0)
				equal(t, "still open", w.Demand(first).Open, 0)
			})
		})
	}
}

func TestHeldRequestIsToldWhenItHasNowhereToGo(t *testing.T) {
	for message, c := range map[string]struct {
		change func(*world)
		status int
	}{
		"traffic_split":  {func(w *world) { w.set(gateway.Deployment{Retired: true}) }, http.StatusBadRequest},
		"does not exist": {func(w *world) { w.RemoveEndpoint(chat) }, http.StatusNotFound},
		"shutting down":  {func(w *world) { w.Close() }, http.StatusServiceUnavailable},
	} {
		run(t, func(t *testing.T, w *world) {
			w.set(asleep)
			held := w.startAsking("hello")
			c.change(w)
			(<-held).want(t, c.status, message)
		})
	}
}

func TestMetricsCountRequestsAndVanishWithTheirDeployment(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		w.serve()
		w.ask().want(t, http.StatusServiceUnavailable)
		w.set(asleep, w.replica("a", takes(time.Second)))
		w.ask().want(t, http.StatusOK)
		outlasts := w.startAsking("one")
		w.startAsking("two")
		label := `deployment="` + string(first) + `"}`
		if err := testutil.GatherAndCompare(w.metrics, strings.NewReader(`
# HELP ebb_gateway_queued_requests Requests that wait for a replica to be ready, or to have a free slot.
# TYPE ebb_gateway_queued_requests gauge
ebb_gateway_queued_requests{`+label+` 1
# HELP ebb_gateway_requests_total Requests routed to a deployment, by HTTP status.
# TYPE ebb_gateway_requests_total counter
ebb_gateway_requests_total{code="200",`+label+` 1
ebb_gateway_requests_total{code="503",`+label+` 1
`), "ebb_gateway_queued_requests", "ebb_gateway_requests_total"); err != nil {
			t.Error(err)
		}

		w.RemoveDeployment(first)
		(<-outlasts).want(t, http.StatusOK)
		w.Demand(first)
		equal(t, "series left", rigtest.Must(testutil.GatherAndCount(w.metrics))(t), 0)
	})
}

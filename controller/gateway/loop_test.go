package gateway_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/gateway"
	"github.com/ebb-serving/terraform-provider-ebb/controller/looptest"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/pooltest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// These tests put the real reconciler behind the gateway.

const idlePeriod = 5 * time.Minute

// replicas watches what the replicas of a looptest.World do.
type replicas struct {
	mu         sync.Mutex
	took       time.Duration // over each request that arrives from now on
	last       string        // the replica that got the latest request
	open, peak int
}

func watch(w *looptest.World, took time.Duration) *replicas {
	all := &replicas{took: took}
	w.Fake.Set(func(f *pooltest.Fake) {
		f.StopTime = 5 * time.Second
		f.Handler = func(spec pool.Spec) http.Handler {
			return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				all.mu.Lock()
				all.open++
				all.last, all.peak = spec.ID, max(all.peak, all.open)
				answer := takes(all.took)
				all.mu.Unlock()

				rw.Header().Set("Replica", spec.ID)
				answer(rw, r)
				all.mu.Lock()
				defer all.mu.Unlock()
				all.open--
			})
		}
	})
	return all
}

// occupy starts a request that takes five minutes, and returns the replica that has it.
func (all *replicas) occupy(w *looptest.World, d ebb.Name) (string, <-chan *httptest.ResponseRecorder) {
	all.took = 5 * time.Minute
	done := predictLater(w, d)
	w.Pass(0)
	all.took = 0
	return all.last, done
}

func predictLater(w *looptest.World, d ebb.Name) <-chan *httptest.ResponseRecorder {
	done := make(chan *httptest.ResponseRecorder, 1)
	go func() { done <- w.Predict(d) }()
	return done
}

func exactly(n int) ebb.Settings {
	return ebb.Settings{Scaling: ebb.Scaling{MinReplicaCount: &n, MaxReplicaCount: n}}
}

func holding(concurrency int) ebb.DeployedModel {
	return ebb.DeployedModel{Settings: ebb.Settings{MaxConcurrency: concurrency, Scaling: ebb.Scaling{
		MinReplicaCount: new(0),
		ScaleToZero: &ebb.ScaleToZero{
			MinScaleupPeriod: ebb.Duration(idlePeriod), IdleScaledownPeriod: ebb.Duration(idlePeriod), HoldTimeout: ebb.Duration(time.Minute),
		},
	}}}
}

func TestScaleDownStopsAnIdleReplicaAndNotTheBusyOne(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		all := watch(w, 0)
		for turn := range 3 { // so that each of the three is the busy one once
			d := w.Succeed(w.Submit(ebb.DeployedModel{Settings: exactly(3)}))
			for range turn {
				w.Predict(d)
			}
			busy, done := all.occupy(w, d)
			w.Succeed(w.Change(d, "scaling", exactly(2)))
			w.Pass(time.Minute)
			equal(t, "replicas while the request runs", len(w.Running(d)), 2)
			equal(t, "on the busy replica", w.Gateway.InFlight(d, busy), 1)
			equal(t, "its status", (<-done).Code, http.StatusOK)
		}
	})
}

func TestDrainingReplicaGetsNoRequestAndNoneFails(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		all := watch(w, 0)
		d := w.Succeed(w.Submit(ebb.DeployedModel{Settings: exactly(2)}))
		_, one := all.occupy(w, d)
		_, two := all.occupy(w, d)
		w.Succeed(w.Change(d, "scaling", exactly(1)))

		served := map[string]int{}
		for range 200 {
			reply := w.Predict(d)
			equal(t, "the status", reply.Code, http.StatusOK)
			served[reply.Header().Get("Replica")]++
			w.Pass(time.Second)
		}
		equal(t, "replicas, with the one that drains", len(w.Running(d)), 2)
		equal(t, "the long requests", [2]int{(<-one).Code, (<-two).Code}, [2]int{http.StatusOK, http.StatusOK})
		w.Pass(time.Minute)
		equal(t, "replicas after the drain", len(w.Running(d)), 1)
		equal(t, "served by the one that stayed", served[w.Running(d)[0].Spec.ID], 200)
	})
}

func TestRequestAtEachStepOfGoingToZeroIsAnswered(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		watch(w, 0)
		d := w.Succeed(w.Submit(holding(0)))
		for _, step := range []struct {
			name    string
			after   time.Duration
			running int
		}{
			{"just before the decision", -time.Nanosecond, 1}, {"at the decision", 0, 1}, {"just after it", time.Nanosecond, 1},
			{"while the replica stops", 2 * time.Second, 1}, {"just before it exits", 5*time.Second - time.Nanosecond, 1},
			{"as it exits", 5 * time.Second, -1}, {"at zero", time.Minute, 0},
		} {
			time.Sleep(idlePeriod + step.after) // not Pass, so that the request races whatever is due
			if n := len(w.Running(d)); step.running >= 0 {
				equal(t, "replicas "+step.name, n, step.running)
			}
			asked := time.Now()
			equal(t, "the status "+step.name, w.Predict(d).Code, http.StatusOK)
			if step.after > 0 {
				equal(t, "the wait "+step.name, time.Since(asked), looptest.StartTime)
			}
			w.Pass(looptest.StartTime)
			w.Predict(d) // starts the next idle period, whichever way the race went
		}
	})
}

func TestHeldCrowdCausesOneWakeAndIsReleasedWithinTheConcurrencyLimit(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		all := watch(w, 100*time.Millisecond)
		d := w.Succeed(w.Submit(holding(8)))
		w.Pass(2 * idlePeriod)
		w.Expect(d, 0, 0)

		var held []<-chan *httptest.ResponseRecorder
		for range gateway.DefaultQueueRequests {
			held = append(held, predictLater(w, d))
		}
		w.Pass(time.Second)
		overflow := w.Predict(d)
		equal(t, "the overflow's status", overflow.Code, http.StatusTooManyRequests)
		equal(t, "its Retry-After", overflow.Header().Get("Retry-After"), "20")

		for _, reply := range held {
			equal(t, "a held request's status", (<-reply).Code, http.StatusOK)
		}
		w.Pass(0)
		equal(t, "launches, with the deploy's", w.Fake.Launches(), 2)
		equal(t, "the most requests at once", all.peak, 8)
	})
}

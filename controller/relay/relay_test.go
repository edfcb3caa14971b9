package relay_test

import (
	"math/rand/v2"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/gateway"
)

func TestDemandIsTheSumOfAllGatewaysAndUnknownWhileOneIsSilent(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		one, two := w.join("one"), w.join("two")
		w.own.served(0)
		one.served(time.Second)
		go two.served(3 * time.Second)
		pass(time.Second)
		if d := w.Demand(deployment); d.Arrivals != 3 || d.Served != 2 || d.Open != 1 || d.Unknown || w.InFlight(deployment, "a") != 1 {
			t.Errorf("demand is %+v", d)
		}

		two.cut.Store(true)
		pass(3 * time.Second)
		if d := w.Demand(deployment); !d.Unknown || d.Arrivals != 3 {
			t.Errorf("with a silent gateway, demand is %+v", d)
		}
		two.cut.Store(false)
		pass(time.Second)
		if d := w.Demand(deployment); d.Unknown || d.Open != 0 || d.Arrivals != 3 {
			t.Errorf("once it is back, demand is %+v", d)
		}
	})
}

func TestRequestAtAnyGatewayWakesAtOnceAndIsHeldUntilServed(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		asleep := gateway.Deployment{ScalesToZero: true, Hold: time.Minute, MaxConcurrency: 1}
		w.set(asleep)
		far, answer := w.join("far"), make(chan string)
		go func() { answer <- far.served(0) }()
		within(t, "the wake came after", timed(func() { <-w.Wakes(deployment) }), 0, 10*time.Millisecond)
		w.set(asleep, "b")
		within(t, "the answer came after", timed(func() { <-answer }), 0, 10*time.Millisecond)
	})
}

func TestWakeThatNoLeaderHeardReachesTheNext(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		w.set(gateway.Deployment{ScalesToZero: true})
		far := w.join("far")
		w.resign()
		for range 100 {
			within(t, "status", far.ask(0).Code, http.StatusTooManyRequests, http.StatusTooManyRequests)
			pass(time.Second)
		}
		w.lead(gateway.Deployment{ScalesToZero: true})
		within(t, "the wake came after", timed(func() { <-w.Wakes(deployment) }), 0, time.Second)
		within(t, "arrivals, which are not those of the whole outage", int(w.Demand(deployment).Arrivals), 1, 1)
	})
}

func TestNewLeaderDoesNotTakeItsGatewaysPastForNewRequests(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		arrivalsUnderNewLeader := func(after time.Duration) int {
			w.own.load(2, time.Second, 10*time.Second)()
			pass(after)
			w.resign()
			w.lead(gateway.Deployment{}, "a")
			return int(w.Demand(deployment).Arrivals)
		}
		within(t, "arrivals long after the last", arrivalsUnderNewLeader(time.Hour), 0, 0)
		within(t, "arrivals just after the last, which may have to wake it", arrivalsUnderNewLeader(time.Second), 1, 1)
		w.own.served(0)
		if d := w.Demand(deployment); d.Arrivals != 2 || d.Served != 1 {
			t.Errorf("after one more request, demand is %+v", d)
		}
	})
}

func TestFormerLeaderDoesNotReportWhatItCountedItself(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		w.own.served(0)
		w.resign()
		within(t, "arrivals left to report", int(w.own.TakeUses(true)[deployment].Demand.Arrivals), 0, 0)
	})
}

func TestPollLeftOverFromALostConnectionDelaysNoChange(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		far := w.join("far")
		far.cut.Store(true)
		pass(time.Second)
		far.cut.Store(false)
		pass(time.Second)
		w.set(gateway.Deployment{}, "b")
		if pass(20 * latency); far.served(0) != "b" {
			t.Error("the gateway has not heard of the change")
		}
	})
}

func TestGatewayGetsAPassFromEachLeader(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		w.join("far")
		w.resign()
		w.lead(gateway.Deployment{}, "a")
		pass(time.Minute)
		within(t, "passes", int(w.passes.Load()), 2, 2)
	})
}

func TestSlowAdoptionGivesUpNoGateway(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		w.join("far").cut.Store(true)
		w.resign()
		w.adoption = 2 * timeout
		if w.lead(gateway.Deployment{}, "a"); !w.Demand(deployment).Unknown {
			t.Error("the gateway was given up before it could report")
		}
	})
}

func TestDrainWaitsForEveryGateway(t *testing.T) {
	drain := func(w *world) time.Duration {
		w.set(gateway.Deployment{}, "b")
		return timed(func() { w.Drain(w.t.Context(), deployment, "a") })
	}
	for name, test := range map[string]func(*testing.T, *world, *station){
		"until its request has ended": func(t *testing.T, w *world, far *station) {
			go far.served(10 * time.Second)
			pass(latency) // too soon for a report
			within(t, "the drain took", drain(w), 10*time.Second-latency, 10*time.Second+20*latency)
			if far.served(0) != "b" {
				t.Error("the drained replica got a request")
			}
		},
		"up to the timeout if it is silent": func(t *testing.T, w *world, far *station) {
			far.cut.Store(true)
			within(t, "the drain took", drain(w), timeout-time.Second, timeout+time.Second)
			if w.Demand(deployment).Unknown {
				t.Error("a gateway that was given up still blocks scale-down")
			}
			far.cut.Store(false)
			if pass(time.Second); far.served(0) != "b" {
				t.Error("it did not catch up")
			}
		},
		"that only the last leader knew": func(t *testing.T, w *world, far *station) {
			far.cut.Store(true)
			w.resign()
			w.lead(gateway.Deployment{}, "a")
			if !w.Demand(deployment).Unknown {
				t.Error("demand is known before the gateway has reported")
			}
			time.AfterFunc(20*time.Second, func() { far.cut.Store(false) })
			within(t, "the drain took", drain(w), 20*time.Second, 21*time.Second)
		},
		"whose name one on another socket has too": func(t *testing.T, w *world, far *station) {
			w.joinAt("far", "elsewhere")
			far.cut.Store(true)
			within(t, "the drain took", drain(w), timeout-time.Second, timeout+time.Second)
		},
		"but not one that has left": func(t *testing.T, w *world, far *station) {
			far.kill()
			if err := far.follower.Leave(t.Context(), far.leader()); err != nil {
				t.Fatal(err)
			}
			within(t, "the drain took", drain(w), 0, 0)
		},
		"but not one that was killed and has restarted": func(t *testing.T, w *world, far *station) {
			far.kill()
			w.join("far")
			within(t, "the drain took", drain(w), 0, 3*time.Second)
		},
	} {
		t.Run(name, func(t *testing.T) { run(t, func(t *testing.T, w *world) { test(t, w, w.join("far")) }) })
	}
}

func TestChangeIsAtEveryGatewayOnceSettledAndARemovalSurvivesAnOutage(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		near, far := w.join("near"), w.join("far")
		far.cut.Store(true)
		pass(3 * time.Second)
		w.RemoveEndpoint(chat)
		within(t, "settling took", timed(func() { w.Settle(t.Context()) }), latency, 20*latency)
		within(t, "status", near.ask(0).Code, http.StatusNotFound, http.StatusNotFound)

		pass(2 * timeout)
		far.served(0)
		far.cut.Store(false)
		pass(time.Second)
		within(t, "status", far.ask(0).Code, http.StatusNotFound, http.StatusNotFound)
	})
}

func TestOneBusyGatewayGetsEverySlot(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		w.set(gateway.Deployment{MaxConcurrency: 4}, "a", "b")
		w.join("idle")
		within(t, "requests served, of 800 possible", w.join("busy").load(20, 100*time.Millisecond, 10*time.Second)(), 780, 800)
		within(t, "most at once", max(w.peakOf("a"), w.peakOf("b")), 4, 4)
	})
}

func TestOneSlotIsSharedByNeedAndNobodyStarves(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		w.set(gateway.Deployment{MaxConcurrency: 1}, "a")
		many, few := w.join("many"), w.join("few")
		manyDone, fewDone := many.load(6, 500*time.Millisecond, 100*time.Second), few.load(2, 500*time.Millisecond, 100*time.Second)
		within(t, "served for six callers", manyDone(), 125, 165)
		within(t, "served for two", fewDone(), 35, 65)
		within(t, "most at once", w.peakOf("a"), 1, 1)
	})
}

func TestGatewayDoesNotWaitBehindOneLongRequest(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		w.set(gateway.Deployment{MaxConcurrency: 1}, "a", "b", "c")
		busy, late := w.join("busy"), w.join("late")
		for range 2 {
			go busy.served(20 * time.Second)
		}
		pass(time.Second)
		done := busy.load(3, 200*time.Millisecond, 25*time.Second)
		for range 5 {
			pass(time.Second)
			within(t, "the request took", timed(func() { late.served(0) }), 0, 2*time.Second)
		}
		done()
	})
}

func TestLimitHoldsUnderShiftingLoadAndChangingReplicas(t *testing.T) {
	for seed := range uint64(6) {
		t.Run("", func(t *testing.T) {
			run(t, func(t *testing.T, w *world) {
				random := rand.New(rand.NewPCG(seed, 0))
				limited, ids := gateway.Deployment{MaxConcurrency: 1 + int(seed)%3}, []string{"a", "b", "c", "d"}
				w.set(limited, "a")
				stations := []*station{w.own}
				var requests sync.WaitGroup
				for range 150 {
					switch choice := random.IntN(20); {
					case choice == 0 && len(stations) < 5:
						stations = append(stations, w.join(string(rune('g'+len(stations)))))
					case choice == 1:
						first := random.IntN(len(ids))
						w.set(limited, ids[first:first+1+random.IntN(len(ids)-first)]...)
					default:
						s, takes := stations[random.IntN(len(stations))], time.Duration(random.IntN(200))*time.Millisecond
						for range 1 + random.IntN(4) {
							requests.Go(func() { s.served(takes) })
						}
					}
					pass(time.Duration(random.IntN(100)) * time.Millisecond)
				}
				requests.Wait()
				for _, id := range ids {
					within(t, "most at once on "+id, w.peakOf(id), 0, limited.MaxConcurrency)
				}
			})
		})
	}
}

func TestGatewayWithNoSlotStillServesWithoutALeader(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		limited := gateway.Deployment{MaxConcurrency: 1}
		w.set(limited, "a")
		one, two := w.join("one"), w.join("two")
		one.served(0)
		w.resign()
		within(t, "the request took", timed(func() { two.served(0) }), time.Second, 3*time.Second)

		w.lead(limited, "a")
		pass(time.Second)
		oneDone, twoDone := one.load(2, 50*time.Millisecond, time.Second), two.load(2, 50*time.Millisecond, time.Second)
		within(t, "served under the new leader", oneDone()+twoDone(), 10, 20)
		within(t, "most at once", w.peakOf("a"), 1, 1)
	})
}

package gateway_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/gateway"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

const opening = "data: twenty bytes\n\n"

// pauses sends the opening, and then answers after a pause. It declares the length, if it is given one.
func pauses(d time.Duration, length int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		if length > 0 {
			w.Header().Set("Content-Length", strconv.Itoa(length))
		}
		_, _ = io.WriteString(w, opening)
		_ = http.NewResponseController(w).Flush()
		takes(d)(w, r)
	}
}

// open starts a request, and returns the rest of its reply once the opening has come.
func (w *world) open(r *http.Request) io.Reader {
	w.t.Helper()
	resp := rigtest.Must(w.client.Do(r))(w.t) //nolint:bodyclose // at cleanup
	w.t.Cleanup(func() { resp.Body.Close() })
	got := make([]byte, len(opening))
	rigtest.Must(io.ReadFull(resp.Body, got))(w.t)
	equal(w.t, "the opening", string(got), opening)
	return resp.Body
}

func (w *world) stream() *http.Request {
	return w.request(http.MethodPost, url+":streamRawPredict", "hello")
}

func TestFirstBytesArriveAtOnceAndALongPauseSurvives(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, w *world) {
		const rest = `{"predictions": []}`
		for _, length := range []int{0, len(opening + rest)} {
			w.serve(w.replica(fmt.Sprint("a", length), pauses(9*time.Minute, length)))
			for _, route := range []string{":streamRawPredict", ":rawPredict", ":predict", "/chat/completions"} {
				start := time.Now()
				body := w.open(w.request(http.MethodPost, url+route, `{"instances": []}`))
				equal(t, "the wait for the opening of "+route, time.Since(start), 0)
				equal(t, "the rest", string(rigtest.Must(io.ReadAll(body))(t)), rest)
			}
		}
	})
}

func TestStreamThatBreaksOrOverrunsNeverEndsCleanly(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, w *world) {
		for _, length := range []int{0, 100} {
			id := fmt.Sprint("a", length)
			w.serve(w.replica(id, pauses(time.Hour, length)))
			if _, err := io.ReadAll(w.open(w.stream())); err == nil {
				t.Error("a stream that outlasted the timeout ended cleanly")
			}
			body := w.open(w.stream())
			w.kill(id)
			if _, err := io.ReadAll(body); err == nil {
				t.Error("the stream of a killed server ended cleanly")
			}
		}
		equal(t, "requests that ran", len(w.visits()), 4)
	})
}

func TestCallerInTheProcessIsToldThatAStreamBroke(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		w.serve(w.replica("a", pauses(time.Hour, 0)))
		recorder := httptest.NewRecorder()
		w.ServeTrusted(recorder, w.stream())
		rigtest.Contains(t, recorder.Result().Trailer.Get(gateway.ErrorTrailer), "did not finish")
	})
}

func TestCallerThatLeavesCancelsTheModelsRequest(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, w *world) {
		for i, model := range []http.HandlerFunc{takes(time.Hour), pauses(time.Hour, 0)} {
			for _, after := range []time.Duration{0, time.Minute} {
				id, ended := fmt.Sprint(i, "after", after), make(chan bool, 1)
				w.serve(w.replica(id, func(rw http.ResponseWriter, r *http.Request) {
					model(rw, r)
					ended <- true
				}))
				ctx, leave := context.WithCancel(t.Context())
				w.start(w.stream().WithContext(ctx))
				pass(after)
				equal(t, "in flight", w.InFlight(first, id), 1)
				leave()
				pass(10 * time.Millisecond)
				equal(t, "cancelled", len(ended), 1)
				equal(t, "open", w.Demand(first).Open, 0)
			}
		}
	})
}

func TestCallerThatStopsReadingLosesItsSlotAtTheTimeout(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		w.serve(w.replica("a", says(opening+strings.Repeat("x", 1<<20))))
		w.open(w.stream())
		pass(ebb.DedicatedTimeout - time.Second)
		equal(t, "in flight before the timeout", w.InFlight(first, "a"), 1)
		pass(time.Second)
		equal(t, "in flight after it", w.InFlight(first, "a"), 0)
	})
}

func TestDrainWaitsForRequestsInFlightAndTakesNoMore(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		w.serve(w.replica("old", takes(time.Minute)))
		start, running := time.Now(), w.startAsking("hello")
		w.serve(w.replica("new", answers))
		equal(t, "a new request", w.ask().want(t, http.StatusOK).from(), "new")
		w.Drain(t.Context(), first, "old")
		equal(t, "the drain", time.Since(start), time.Minute)
		(<-running).want(t, http.StatusOK)
	})
}

func TestReplicaSeesTheCallersHeadersButNotItsTokenOrItsConnections(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		w.serve(w.replica("a", func(rw http.ResponseWriter, _ *http.Request) {
			rw.Header()["Set-Cookie"] = []string{"a=1", "b=2"}
			rw.Header().Set("Connection", "Private")
			rw.Header().Set("Private", "x")
			rw.Header().Set("Keep-Alive", "timeout=5")
			rw.Header().Set("X-Vertex-AI-Model", "forged")
			rw.WriteHeader(http.StatusEarlyHints)
			rw.WriteHeader(http.StatusTeapot)
		}))
		r := w.request(http.MethodPost, url+":rawPredict?alt=json", "hello")
		private := []string{"Proxy-Authorization", "Keep-Alive", "Upgrade", "Te", "X-Original-Url", "X-Rewrite-Url", "Connection", "Private"}
		for _, name := range private {
			r.Header.Set(name, "private")
		}
		r.Header["Traceparent"] = []string{"one", "two"}
		r.Header.Set("Content-Type", "image/png")
		got := w.do(r).want(t, http.StatusTeapot).Header

		seen := w.visits()[0]
		equal(t, "the target", seen.target, "/predict")
		for _, name := range append(private, "Authorization") {
			equal(t, name, seen.header.Get(name), "")
		}
		equal(t, "Traceparent", fmt.Sprint(seen.header["Traceparent"]), "[one two]")
		equal(t, "Content-Type", seen.header.Get("Content-Type"), "image/png")
		for name, want := range map[string]string{
			"Set-Cookie": "[a=1 b=2]", "Private": "[]", "Keep-Alive": "[]", "Content-Type": "[]",
			"X-Vertex-AI-Endpoint-Id": "[chat]", "X-Vertex-AI-Deployed-Model-Id": "[1]",
			"X-Vertex-AI-Model": "[projects/ml/locations/local/models/m]", "X-Vertex-AI-Model-Version-Id": "[7]",
		} {
			equal(t, name, fmt.Sprint(got.Values(name)), want)
		}
	})
}

func TestBodiesOfEverySizePassUnchanged(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, w *world) {
		w.serve(w.replica("a", func(rw http.ResponseWriter, r *http.Request) {
			seen := w.lastVisit()
			if r.Header.Get("Chunked") == "" {
				rw.Header().Set("Content-Length", strconv.Itoa(len(seen.body)))
			}
			_, _ = io.WriteString(rw, seen.body)
		}))
		for _, size := range []int{0, 1, 2048, 2049, 4096, 4097, 9000, 1<<20 + 1} {
			for _, chunked := range []string{"", "yes"} {
				body := strings.Repeat("0123456\x00\xff\r\n", size/11+1)[:size]
				r := w.request(http.MethodPost, url+":rawPredict", body)
				if r.Header.Set("Chunked", chunked); chunked != "" {
					r.ContentLength = -1
				}
				equal(t, fmt.Sprint("the echo of ", size), w.do(r).want(t, http.StatusOK).Body, body)
			}
		}
	})
}

func TestRequestThatReachedNoReplicaIsSentToAnother(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		for _, r := range w.fleet(30, answers)[1:] {
			w.ask().want(t, http.StatusOK)
			w.kill(r.ID)
		}
		for range 30 {
			equal(t, "served by", w.ask().want(t, http.StatusOK).from(), "r0")
		}
		equal(t, "arrivals", w.Demand(first).Arrivals, 59)

		w.kill("r0")
		w.ask().want(t, http.StatusServiceUnavailable, "accepts connections")
		waiting := w.startAsking("hello")
		w.replica("r7", answers)
		equal(t, "once one is back", (<-waiting).want(t, http.StatusOK).from(), "r7")
	})
}

func TestRequestThatMayHaveRunIsNotRepeatedAndItsReplicaIsEjectedAtOnce(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		flaky := w.replica("flaky", hangsUp)
		failures := func(requests int, every time.Duration) (n int) {
			for range requests {
				if r := w.ask(); r.Status != http.StatusOK {
					r.want(t, http.StatusServiceUnavailable, "may have run")
					n++
				}
				pass(every)
			}
			return n
		}
		w.serve(flaky, w.replica("good", answers))
		equal(t, "failures", failures(20, 0), 1)
		equal(t, "requests that ran", len(w.visits()), 20)
		// It passes its health check, so it gets another chance after 1, 2, 4, 8, 16 and 30 seconds.
		equal(t, "failures in 70 s", failures(280, 250*time.Millisecond), 6)
	})
}

func TestReplicaIsNotEjectedForAnErrorStatusOrIfItIsTheLast(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		refuses := func(rw http.ResponseWriter, _ *http.Request) {
			http.Error(rw, "bad tensor", http.StatusInternalServerError)
		}
		w.serve(w.replica("a", refuses), w.replica("b", refuses))
		start := time.Now()
		for range 4 {
			w.ask().want(t, http.StatusInternalServerError, "bad tensor")
		}
		w.serve(w.replica("last", hangsUp))
		for range 4 {
			w.ask().want(t, http.StatusServiceUnavailable, "may have run")
		}
		equal(t, "requests that ran", len(w.visits()), 8)
		equal(t, "the wait", time.Since(start), 0)
	})
}

package gateway_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"

	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func TestTraceHeadersPassBothWaysOnEveryRoute(t *testing.T) {
	headers := map[string]string{
		"Traceparent": "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01", "Tracestate": "a=1,b=2", "Baggage": "user=7", "X-Request-Id": "mine",
	}
	run(t, func(t *testing.T, w *world) {
		w.serve(w.replica("a", func(rw http.ResponseWriter, r *http.Request) {
			for name := range headers {
				rw.Header()[name] = r.Header[name]
			}
			says("{}")(rw, r)
		}))
		for _, route := range []string{":predict", ":rawPredict", ":streamRawPredict", "/chat/completions", "/embeddings"} {
			r := w.request(http.MethodPost, url+route, `{"instances": []}`)
			for name, value := range headers {
				r.Header.Set(name, value)
			}
			back := w.do(r).want(t, http.StatusOK).Header
			for name, value := range headers {
				equal(t, name+" on "+route, strings.Join(back[name], "|"), value)
			}
		}
	})
}

func TestHoldsAreCountedApartFromWaitsForASlot(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		expect := func(lines ...string) {
			t.Helper()
			var page strings.Builder
			for _, family := range rigtest.Must(w.metrics.Gather())(t) {
				rigtest.Must(expfmt.MetricFamilyToText(&page, family))(t)
			}
			rigtest.Contains(t, strings.ReplaceAll(page.String(), `deployment="`+string(first)+`"`, ""), lines...)
		}
		w.serve()
		w.set(asleep)
		w.ask().want(t, http.StatusTooManyRequests)
		held := w.startAsking("held")
		expect(`held_requests_total{,outcome="unserved"} 1`, "open_requests{} 1", "missed_requests_total{} 1")

		w.set(asleep, w.replica("a", takes(time.Second)))
		behind := w.startAsking("behind")
		(<-held).want(t, http.StatusOK)
		(<-behind).want(t, http.StatusOK)
		w.ask().want(t, http.StatusOK)
		expect(`held_requests_total{,outcome="served"} 1`, "queue_wait_seconds_count{} 3")
	})
}

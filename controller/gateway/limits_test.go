package gateway_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/gateway"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func TestRequestSizeIsLimitedToTheByte(t *testing.T) {
	for limit, e := range map[int]ebb.Endpoint{ebb.SharedMaxBytes: {Shared: true}, ebb.DedicatedMaxBytes: {}, 100: {MaxRequestBytes: 100}} {
		run(t, func(t *testing.T, w *world) {
			w.split(e, first)
			w.serve(w.replica("a", answers))
			for _, declared := range []bool{true, false} {
				for size, status := range map[int]int{limit: http.StatusOK, limit + 1: http.StatusRequestEntityTooLarge} {
					r, recorder := w.request(http.MethodPost, url+":rawPredict", strings.Repeat("x", size)), httptest.NewRecorder()
					if !declared {
						r.ContentLength = -1
					}
					w.ServeHTTP(recorder, r)
					equal(t, fmt.Sprint("the status for ", size), recorder.Code, status)
				}
			}
			equal(t, "requests that ran", len(w.visits()), 2)
		})
	}
}

// trickle declares a body, sends it a piece at a time, and returns the reply with the time that it took.
func (w *world) trickle(authorization string, length, piece int, every time.Duration) (reply, time.Duration) {
	conn, start := rigtest.Must(w.dial(w.t.Context(), "tcp", front))(w.t), time.Now()
	defer pass(every)
	defer conn.Close()
	go func() {
		_, err := fmt.Fprintf(conn, "POST %s:rawPredict HTTP/1.1\r\nHost: x\r\nAuthorization: %s\r\nContent-Length: %d\r\n\r\n", url, authorization, length)
		for sent := 0; err == nil && sent < length; sent += piece {
			time.Sleep(every)
			_, err = conn.Write(make([]byte, piece))
		}
	}()
	resp := rigtest.Must(http.ReadResponse(bufio.NewReader(conn), nil))(w.t) //nolint:bodyclose // on the next line
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return reply{rigtest.Reply{Status: resp.StatusCode, Body: string(body)}, err}, time.Since(start)
}

func TestOversizedAndSlowRequestsAreRefusedQuickly(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		w.serve(w.replica("a", answers))
		for _, c := range []struct {
			authorization string
			length, piece int
			every, took   time.Duration
			status        int
			message       string
		}{
			{token, 1 << 40, 1, time.Hour, 0, http.StatusRequestEntityTooLarge, "max_request_bytes"},
			{token, 100, 1, time.Hour, gateway.MaxStall, http.StatusRequestTimeout, "too slowly"},
			{token, 100, 1, 3 * time.Second, gateway.MaxStall, http.StatusRequestTimeout, "too slowly"},
			{"none", 100, 1, 3 * time.Second, gateway.MaxStall, http.StatusUnauthorized, "UNAUTHENTICATED"},
			{token, 60 << 15, 1 << 15, time.Second, time.Minute, http.StatusOK, "predictions"},
		} {
			r, took := w.trickle(c.authorization, c.length, c.piece, c.every)
			r.want(t, c.status, c.message)
			equal(t, "the wait for "+c.message, took.Round(time.Second), c.took)
		}
	})
}

func TestStalledBodyIsRefusedOverEitherProtocol(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, w *world) {
		w.serve(w.replica("a", answers))
		body, stalls := io.Pipe()
		defer stalls.Close()
		r := w.stream()
		r.Body, r.ContentLength = body, 100
		w.do(r).want(t, http.StatusRequestTimeout, "too slowly")
	})
}

func TestModelHasUntilTheEndpointsTimeout(t *testing.T) {
	for timeout, e := range map[time.Duration]ebb.Endpoint{
		time.Minute: {Shared: true}, 10 * time.Minute: {}, time.Hour: {InferenceTimeout: ebb.Duration(time.Hour)},
	} {
		run(t, func(t *testing.T, w *world) {
			w.split(e, first)
			w.serve(w.replica("in-time", takes(timeout-time.Second)))
			w.ask().want(t, http.StatusOK)
			w.serve(w.replica("late", takes(timeout+time.Second)))
			w.ask().want(t, http.StatusGatewayTimeout, "DEADLINE_EXCEEDED", "inference_timeout")
		})
	}
}

func TestSharedEndpointDoesNotStreamAndLimitsReplies(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		w.split(ebb.Endpoint{Shared: true}, first)
		w.serve(w.replica("fits", says(strings.Repeat("x", ebb.SharedMaxBytes))))
		equal(t, "the reply's size", len(w.ask().want(t, http.StatusOK).Body), ebb.SharedMaxBytes)
		w.do(w.stream()).want(t, http.StatusBadRequest, "only a dedicated endpoint can stream")
		w.post(url+"/chat/completions", `{"stream": true}`).want(t, http.StatusBadRequest, "only a dedicated endpoint can stream")
		w.post(url+"/chat/completions", `{"stream": false}`).want(t, http.StatusOK)

		w.serve(w.replica("overflows", says(strings.Repeat("x", ebb.SharedMaxBytes+1))))
		w.ask().want(t, http.StatusBadRequest, "reply is larger than the limit")
	})
}

func TestRequestsPerMinuteAreLimitedAcrossChangesOfTheSplit(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		e := gateway.Endpoint{Name: chat, Limits: ebb.Endpoint{Shared: true}.Limits(), Targets: []ebb.Share{{DeployedModel: first, Percent: 100}}}
		e.Limits.RequestsPerMinute = 3
		w.serve(w.replica("a", answers))
		for range 3 {
			w.SetEndpoint(e)
			w.ask().want(t, http.StatusOK)
		}
		pass(15 * time.Second)
		equal(t, "Retry-After", w.ask().want(t, http.StatusTooManyRequests, "3 requests a minute").Header.Get("Retry-After"), "45")
		equal(t, "arrivals", w.Demand(first).Arrivals, 4)
		pass(45 * time.Second)
		w.ask().want(t, http.StatusOK)
	})
}

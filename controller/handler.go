package controller

import (
	"context"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/ebb-serving/terraform-provider-ebb/controller/answer"
	"github.com/ebb-serving/terraform-provider-ebb/controller/auth"
	"github.com/ebb-serving/terraform-provider-ebb/controller/gateway"
	"github.com/ebb-serving/terraform-provider-ebb/controller/relay"
	"github.com/ebb-serving/terraform-provider-ebb/controller/vertex"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// routesPatience is how long a prediction waits for a process that has only just started.
const routesPatience = 30 * time.Second

// handler puts predictions, the health checks and the metrics on one port, and gives all else to rest.
// closing ends when the port stops taking connections.
func (f *front) handler(closing context.Context, metrics prometheus.Gatherer, rest http.Handler) http.Handler {
	// A request that is still held when the grace period ends is told to come back, and not just cut off.
	context.AfterFunc(closing, func() { time.AfterFunc(shutdownGrace-time.Second, f.gateway.Close) })

	rest = endPolls(closing, rest)
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", f.serveReadiness)
	mux.Handle("GET /metrics", f.reserve(ebb.RightView, promhttp.HandlerFor(metrics, promhttp.HandlerOpts{})))
	mux.Handle("/", rest)
	unwrapping := vertex.NewPrediction(f.gateway)

	// Predictions bypass the mux, which would clean and redirect their paths.
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "//") { // the caller's address ends in a slash, and few clients follow a redirect
			r.URL.Path, r.URL.RawPath = r.URL.Path[1:], strings.TrimPrefix(r.URL.RawPath, "/")
		}
		if f.leaving.Load() {
			w.Header().Set("Connection", "close") // so that no request crosses the closing of an idle connection
		}
		predict := func(predictions http.Handler) {
			if f.isReady() || f.awaitRoutes(closing, w, r) {
				predictions.ServeHTTP(w, r)
			}
		}
		switch {
		case vertex.Predicts(r):
			predict(unwrapping)
		case vertex.Manages(r):
			gateway.ExpectBody(w, r, time.Now())
			rest.ServeHTTP(w, r)
		case gateway.Serves(r.URL.Path):
			predict(f.gateway)
		default:
			gateway.ExpectBody(w, r, time.Now())
			mux.ServeHTTP(w, r)
		}
	})
}

func (f *front) serveReadiness(w http.ResponseWriter, _ *http.Request) {
	switch {
	case f.leaving.Load():
		http.Error(w, "shutting down", http.StatusServiceUnavailable)
	case !f.isReady():
		http.Error(w, "no routes yet", http.StatusServiceUnavailable)
	case !f.tokens.Trusts(time.Now()):
		http.Error(w, "cut off for longer than --trust-keys-for", http.StatusServiceUnavailable)
	default:
		_, _ = io.WriteString(w, "ok\n")
	}
}

// awaitRoutes keeps an empty route table from answering that an endpoint does not exist.
func (f *front) awaitRoutes(closing context.Context, w http.ResponseWriter, r *http.Request) bool {
	select {
	case <-f.ready:
		return true
	case <-time.After(routesPatience):
	case <-closing.Done():
	case <-r.Context().Done():
	}
	writeError(w, r, ebb.Errorf(ebb.Unavailable, "this gateway has not heard from a controller yet, so it has no routes"))
	return false
}

// guard lets in only callers with a token, and tells next who they are.
func (f *front) guard(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		caller, err := f.tokens.Identify(r.Header.Get("Authorization"))
		if err != nil {
			writeError(w, r, err)
			return
		}
		next.ServeHTTP(w, r.WithContext(auth.With(r.Context(), caller)))
	}
}

// reserve is guard for what spans all projects, and so takes a right on all.
func (f *front) reserve(right ebb.Right, next http.Handler) http.HandlerFunc {
	return f.guard(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := auth.From(r.Context()).Need(right, ""); err != nil {
			writeError(w, r, err)
			return
		}
		next.ServeHTTP(w, r)
	}))
}

// endPolls has a long poll return early when ctx ends, so that its caller asks the next controller.
func endPolls(ctx context.Context, next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet || relay.IsPoll(r) {
			polling, cancel := context.WithCancel(r.Context())
			defer cancel()
			defer context.AfterFunc(ctx, cancel)()
			r = r.WithContext(polling)
		}
		next.ServeHTTP(w, r)
	}
}

func writeError(w http.ResponseWriter, r *http.Request, err error) {
	if vertex.Predicts(r) || vertex.Manages(r) {
		vertex.WriteError(w, r, err)
	} else {
		answer.Error(w, err)
	}
}

package controller

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/ebb-serving/terraform-provider-ebb/controller/api"
	"github.com/ebb-serving/terraform-provider-ebb/controller/auth"
	"github.com/ebb-serving/terraform-provider-ebb/controller/gateway"
	"github.com/ebb-serving/terraform-provider-ebb/controller/service"
)

// newHandler puts the gateway, the API and the metrics on one port. Only the health checks need no token.
func newHandler(
	serving context.Context, cfg Config, svc *service.Service, gw *gateway.Gateway, tokens *auth.Authenticator, metrics prometheus.Gatherer,
) http.Handler {
	guard := func(next http.Handler) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if err := tokens.Check(r.Header.Get("Authorization")); err != nil {
				api.WriteError(w, err)
				return
			}
			// A long poll returns early at shutdown, and its caller asks the next controller.
			ctx, cancel := context.WithCancel(r.Context())
			defer cancel()
			if r.Method == http.MethodGet {
				defer context.AfterFunc(serving, cancel)()
			}
			next.ServeHTTP(w, r.WithContext(ctx))
		}
	}
	// A request that is still held when the grace period ends is told to come back, and not just cut off.
	context.AfterFunc(serving, func() { time.AfterFunc(shutdownGrace-time.Second, gw.Close) })
	// Nothing is served before adoption has finished, so a controller that answers is also ready.
	healthy := func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") }

	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", healthy)
	mux.HandleFunc("GET /readyz", healthy)
	mux.Handle("GET /metrics", guard(promhttp.HandlerFor(metrics, promhttp.HandlerOpts{})))
	mux.Handle(api.Prefix, guard(api.New(svc, cfg.Version, cfg.Log)))

	// Predictions bypass the mux, which would clean and redirect their paths.
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if gateway.Serves(r.URL.Path) {
			gw.ServeHTTP(w, r)
		} else {
			gateway.ExpectBody(w, r, time.Now())
			mux.ServeHTTP(w, r)
		}
	})
}

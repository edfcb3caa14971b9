// Package api serves Ebb's own JSON API, under /ebb/v1/.
package api

import (
	"log/slog"
	"net/http"

	"github.com/ebb-serving/terraform-provider-ebb/controller/answer"
	"github.com/ebb-serving/terraform-provider-ebb/controller/service"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Prefix is where the API lives.
const Prefix = "/ebb/v1/"

// New returns the API's handler. The caller authenticates requests before it.
func New(s *service.Service, version string, log *slog.Logger) http.Handler {
	mux, all := http.NewServeMux(), routes(s)
	for _, rt := range all {
		mux.HandleFunc(rt.method+" "+rt.path(), func(w http.ResponseWriter, r *http.Request) {
			reply, err := rt.serve(w, r)
			if file, ok := reply.(download); ok && err == nil {
				if err = file.send(w); err == nil {
					return
				}
			}
			if err != nil {
				if ebb.CodeOf(err) == ebb.Internal && r.Context().Err() == nil {
					log.ErrorContext(r.Context(), "request failed", "method", r.Method, "path", r.URL.Path, "error", err)
				}
				answer.Error(w, err)
				return
			}
			answer.JSON(w, http.StatusOK, reply)
		})
	}
	mux.HandleFunc("GET "+Prefix+"openapi.json", func(w http.ResponseWriter, _ *http.Request) {
		answer.JSON(w, http.StatusOK, describe(all, version))
	})
	mux.HandleFunc(Prefix, func(w http.ResponseWriter, r *http.Request) {
		answer.Error(w, ebb.Errorf(ebb.NotFound, "there is no route %s %.200s; %sopenapi.json lists them", r.Method, r.URL.Path, Prefix))
	})
	return mux
}

// Package api serves Ebb's own JSON API, under /ebb/v1/.
package api

import (
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"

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
				WriteError(w, err)
				return
			}
			writeJSON(w, http.StatusOK, reply)
		})
	}
	mux.HandleFunc("GET "+Prefix+"openapi.json", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusOK, describe(all, version))
	})
	mux.HandleFunc(Prefix, func(w http.ResponseWriter, r *http.Request) {
		WriteError(w, ebb.Errorf(ebb.NotFound, "there is no route %s %.200s; %sopenapi.json lists them", r.Method, r.URL.Path, Prefix))
	})
	return mux
}

// WriteError sends err in the API's shape.
func WriteError(w http.ResponseWriter, err error) {
	e, ok := errors.AsType[*ebb.Error](err)
	if !ok {
		e = ebb.Errorf(ebb.Internal, "%v", err)
	}
	if e.Code == ebb.Unauthenticated {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	writeJSON(w, e.HTTPStatus, ebb.ErrorReply{Error: e})
}

func writeJSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // it fails only if the caller has left
}

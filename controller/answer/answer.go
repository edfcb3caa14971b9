// Package answer writes the JSON replies of Ebb's own API and of the gateway.
package answer

import (
	"encoding/json"
	"errors"
	"net/http"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// JSON sends a value.
func JSON[T any](w http.ResponseWriter, status int, value T) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // it fails only if the caller has left
}

// Error sends a failure.
func Error(w http.ResponseWriter, err error) {
	e := Told(err)
	if e.Code == ebb.Unauthenticated {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	JSON(w, e.HTTPStatus, ebb.ErrorReply{Error: e})
}

// Told returns what a caller is told of a failure: the *ebb.Error in its chain, or else an internal one.
func Told(err error) *ebb.Error {
	if e, ok := errors.AsType[*ebb.Error](err); ok {
		return e
	}
	return ebb.Errorf(ebb.Internal, "%v", err)
}

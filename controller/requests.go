package controller

import (
	"log/slog"
	"net/http"
	"path"
	"strings"

	"github.com/ebb-serving/terraform-provider-ebb/controller/logging"
	"github.com/ebb-serving/terraform-provider-ebb/controller/relay"
)

// logRequests leaves out the calls of gateways, which never cease.
func logRequests(log *slog.Logger, next http.Handler) http.HandlerFunc {
	logged := logging.Requests(log, isCommand, next)
	return func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, relay.Prefix) {
			next.ServeHTTP(w, r)
		} else {
			logged(w, r)
		}
	}
}

// isCommand tells a change from a read. Over gRPC both are a POST, and only the method's name says which.
func isCommand(r *http.Request) bool {
	method := path.Base(r.URL.Path)
	return r.Method != http.MethodGet && r.Method != http.MethodHead && !strings.HasPrefix(method, "Get") && !strings.HasPrefix(method, "List")
}

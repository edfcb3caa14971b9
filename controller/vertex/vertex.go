// Package vertex serves Vertex AI's API, v1 and v1beta1, over REST and gRPC.
//
// It only translates. Management turns calls into those of the service, which holds the rules, and Prediction turns
// them into requests to the gateway. Both versions are served from v1beta1's types, which are v1's and a few more:
// linking a second set would add to the start of every command.
package vertex

import (
	"net/http"
	"strings"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Predicts reports whether a request is for Prediction: a gRPC prediction, or one that a generated REST client has
// wrapped. Any other prediction is the gateway's as it is.
func Predicts(r *http.Request) bool {
	if isGRPC(r) {
		_, method := cutProcedure(r.URL.Path)
		return strings.HasPrefix(method, "PredictionService/")
	}
	// A wrapped body looks like any other. Only the clients that wrap it send $alt.
	if r.URL.RawQuery == "" || r.Method != http.MethodPost {
		return false
	}
	if _, rest, ok := cutEndpoint(r.URL.Path); !ok || (rest != rawRoute && rest != streamRoute && rest != chatRoute) {
		return false
	}
	query, _ := ebb.ParseQuery(r.URL.RawQuery) // any other parameter is the model's to judge
	return query.Has("$alt")
}

// Manages reports whether a request is for Management. It never holds together with Predicts.
func Manages(r *http.Request) bool {
	if isGRPC(r) {
		return !Predicts(r)
	}
	if _, rest, ok := cutEndpoint(r.URL.Path); ok {
		if strings.HasPrefix(rest, "/") {
			return strings.HasPrefix(rest, "/operations")
		}
		return rest != predictRoute && rest != rawRoute && rest != streamRoute
	}
	_, path := cutVersion(r.URL.Path)
	path, inProject := strings.CutPrefix(path, "projects/")
	_, path, _ = strings.Cut(path, "/")
	return inProject && !strings.HasPrefix(path, "openai")
}

// What follows an endpoint's name in the gateway's routes.
const (
	predictRoute = ":predict"
	rawRoute     = ":rawPredict"
	streamRoute  = ":streamRawPredict"
	chatRoute    = "/chat/completions"
)

func isGRPC(r *http.Request) bool { return strings.HasPrefix(r.URL.Path, "/google.") }

// cutEndpoint splits a URL's path after the name of an endpoint. Every prediction comes through here, so it does
// not allocate.
func cutEndpoint(path string) (endpoint, rest string, ok bool) {
	_, path = cutVersion(path)
	rest, inProject := strings.CutPrefix(path, "projects/")
	rest, inLocation := strings.CutPrefix(rest[strings.IndexByte(rest, '/')+1:], "locations/")
	rest, inEndpoints := strings.CutPrefix(rest[strings.IndexByte(rest, '/')+1:], "endpoints/")
	for rest != "" && rest[0] != ':' && rest[0] != '/' {
		rest = rest[1:]
	}
	return path[:len(path)-len(rest)], rest, inProject && inLocation && inEndpoints
}

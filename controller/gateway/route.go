package gateway

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// family is a set of the kinds of route that a model can declare.
type family uint32

const (
	predictRoutes family = 1 << iota
	openAIRoutes
	invokeRoutes
)

func familiesOf(r ebb.Routes) (f family) {
	if r.Predict != "" {
		f |= predictRoutes
	}
	if r.OpenAIBase != "" {
		f |= openAIRoutes
	}
	if r.Invoke {
		f |= invokeRoutes
	}
	return f
}

// undeclared is the refusal of a route that an endpoint's models do not have.
func (f family) undeclared(endpoint ebb.Name) error {
	why := "has invoke routes in place of a predict route; call {url}/invoke/PATH"
	switch f {
	case openAIRoutes:
		why = "has no OpenAI routes; set openai_base on the model"
	case invokeRoutes:
		why = "has no invoke routes; set invoke_route_prefix on the model"
	}
	return ebb.Errorf(ebb.NotFound, "the model on endpoint %q %s", endpoint.ID(), why)
}

// route is where a request's URL leads. Only an invoke route takes any of the replica's path from the caller.
type route struct {
	endpoint   ebb.Name // empty under a project's base URL, until the body has named it
	deployment ebb.Name // empty follows the traffic split
	family     family
	path       string // on the replica; for an OpenAI route, below its base
	envelope   bool   // the bodies are those of :predict
	stream     bool   // the caller asks for a stream
	prompt     string // the field of the body that holds the prompt, if any
}

// target returns the path and query to ask a replica for.
func (r *route) target(routes ebb.Routes) string {
	switch r.family {
	case predictRoutes:
		return routes.Predict
	case openAIRoutes:
		return strings.TrimSuffix(routes.OpenAIBase, "/") + r.path
	}
	return r.path
}

// Serves reports whether a URL path is the gateway's to answer.
func Serves(path string) bool {
	_, ok := cutVersion(path)
	return ok
}

func cutVersion(path string) (string, bool) {
	if rest, ok := strings.CutPrefix(path, "/v1/"); ok {
		return rest, true
	}
	return strings.CutPrefix(path, "/v1beta1/")
}

// address is the parts of a name such as projects/P/locations/L/endpoints/E.
type address struct{ project, location, collection, id string }

func (a address) public() bool { return a.collection == ebb.KindEndpoint.Collection }

// splitAddress splits a path into the name at its start and what follows. Without such a name, the address is zero.
func splitAddress(path string) (a address, rest string) {
	rest, inProject := strings.CutPrefix(path, "projects/")
	a.project, rest, _ = strings.Cut(rest, "/")
	rest, inLocation := strings.CutPrefix(rest, "locations/")
	a.location, rest, _ = strings.Cut(rest, "/")
	a.collection, rest, _ = strings.Cut(rest, "/")
	if !inProject || !inLocation {
		return address{}, path
	}
	end := strings.IndexAny(rest, ":/")
	if end < 0 {
		end = len(rest)
	}
	a.id = rest[:end]
	return a, rest[end:]
}

// cutProjectBase splits a path that lies under a project's OpenAI base URL.
func cutProjectBase(path string) (project, rest string, ok bool) {
	rest, inProject := strings.CutPrefix(path, "projects/")
	project, rest, _ = strings.Cut(rest, "/")
	rest, inBase := strings.CutPrefix(rest, "openai")
	return project, rest, inProject && inBase
}

func errNoRoute() error {
	return ebb.Errorf(ebb.NotFound, "no such route. An endpoint's URL is followed by :predict, :rawPredict, :streamRawPredict, "+
		"/chat/completions, /completions, /embeddings, /models or /invoke/PATH")
}

// parseRoute reads a path that starts with an endpoint's name. Only a trusted caller may name anything else.
func parseRoute(r *http.Request, path string, trusted bool) (route, error) {
	at, rest := splitAddress(path)
	if at.id == "" || (!trusted && !at.public()) {
		return route{}, errNoRoute()
	}
	found, err := parseMethod(r, rest)
	found.endpoint = ebb.Name(path[:len(path)-len(rest)])
	if found.deployment != "" {
		found.deployment = found.endpoint + found.deployment
	}
	return found, err
}

// parseMethod reads what follows an endpoint's name. A deployment's name comes back relative to the endpoint.
func parseMethod(r *http.Request, rest string) (route, error) {
	switch rest {
	case ":predict", ":rawPredict", ":streamRawPredict":
		return route{family: predictRoutes, envelope: rest == ":predict", stream: rest == ":streamRawPredict"}, needMethod(r, http.MethodPost)
	}
	deployment, path, found := strings.Cut(rest, "/invoke/")
	if !found {
		return parseOpenAI(r, rest)
	}
	if deployment != "" && !strings.HasPrefix(deployment, "/"+ebb.KindDeployment.Collection+"/") {
		return route{}, errNoRoute()
	}
	target, err := invokeTarget(r, "/"+path)
	return route{family: invokeRoutes, deployment: ebb.Name(deployment), path: target}, err
}

func parseOpenAI(r *http.Request, path string) (route, error) {
	found, method := route{family: openAIRoutes, path: path}, http.MethodPost
	switch path {
	case "/chat/completions":
		found.prompt = "messages"
	case "/completions":
		found.prompt = "prompt"
	case "/embeddings":
	case "/models":
		method = http.MethodGet
	default:
		return route{}, errNoRoute()
	}
	return found, needMethod(r, method)
}

// invokeTarget returns the decoded path that follows /invoke as the caller had escaped it, with the query.
func invokeTarget(r *http.Request, path string) (string, error) {
	for segment := range strings.FieldsFuncSeq(path, func(c rune) bool { return c == '/' || c == '\\' }) {
		if segment == "." || segment == ".." {
			return "", ebb.Errorf(ebb.InvalidArgument, `an invoke path must have no "." or ".." segment`)
		}
	}
	if r.Method == http.MethodConnect || r.Method == http.MethodTrace {
		return "", needMethod(r, "GET, HEAD, POST, PUT, PATCH, DELETE, OPTIONS")
	}
	// A RawPath that does not spell Path is ignored. HTTP/2 lets a space into a query, and a request line does not.
	escaped := r.URL.EscapedPath()
	escaped = escaped[min(len(r.URL.Path)-len(path), len(escaped)):]
	if !strings.HasPrefix(escaped, "/") { // as after /invoke%2F
		escaped = ""
	}
	target := url.URL{Path: path, RawPath: escaped, RawQuery: strings.ReplaceAll(r.URL.RawQuery, " ", "%20")}
	return target.RequestURI(), nil
}

func needMethod(r *http.Request, allowed string) error {
	if r.Method == allowed {
		return nil
	}
	return withHeader(refuse(http.StatusMethodNotAllowed, ebb.InvalidArgument, "this route takes %s, not %.20s", allowed, r.Method), "Allow", allowed)
}

package vertex_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/ebb-serving/terraform-provider-ebb/controller/looptest"
	"github.com/ebb-serving/terraform-provider-ebb/controller/vertex"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

const here = string(looptest.Here)

// door is Vertex AI's REST API over the real loop, on a fake clock.
type door struct {
	*looptest.World
	t *testing.T
}

func run(t *testing.T, test func(*testing.T, door)) {
	t.Helper()
	looptest.Run(t, func(t *testing.T, w *looptest.World) { test(t, door{w, t}) })
}

// send takes a request line such as "GET endpoints/e". A path with no leading slash is in v1, under here.
func (d door) send(line, body string) *httptest.ResponseRecorder {
	method, path, _ := strings.Cut(line, " ")
	if !strings.HasPrefix(path, "/") {
		path = "/v1/" + here + "/" + path
	}
	r, w := httptest.NewRequestWithContext(d.t.Context(), method, path, strings.NewReader(body)), httptest.NewRecorder()
	switch {
	case vertex.Predicts(r):
		vertex.NewPrediction(d.Gateway).ServeHTTP(w, r)
	case vertex.Manages(r):
		vertex.NewManagement(d.Service, slog.New(slog.DiscardHandler)).ServeHTTP(w, r)
	default:
		d.Gateway.ServeHTTP(w, r)
	}
	return w
}

// ok sends a request that must succeed.
func (d door) ok(line, body string) gjson.Result {
	d.t.Helper()
	w := d.send(line, body)
	if w.Code != http.StatusOK {
		d.t.Fatalf("%s: %d %s", line, w.Code, w.Body)
	}
	return gjson.Parse(w.Body.String())
}

// refused sends a request that must fail with a code, in Google's shape, and say each of the parts.
func (d door) refused(line, body string, code ebb.Code, parts ...string) {
	d.t.Helper()
	w := d.send(line, body)
	e := gjson.Get(w.Body.String(), "error")
	if w.Code != code.HTTPStatus() || e.Get("code").Int() != int64(w.Code) || e.Get("status").Str != string(code) {
		d.t.Errorf("%s %.300s: want %s, got %d %s", line, body, code, w.Code, w.Body)
	}
	rigtest.Contains(d.t, e.Get("message").Str, parts...)
}

func (d door) poll(op gjson.Result) gjson.Result {
	d.t.Helper()
	return d.ok("GET /v1/"+op.Get("name").Str, "")
}

// finish sends a request that starts an operation, and returns that when it is done.
func (d door) finish(line, body string) gjson.Result {
	d.t.Helper()
	op := d.ok(line, body)
	for !op.Get("done").Bool() {
		op = d.ok("POST /v1/"+op.Get("name").Str+":wait", "")
	}
	d.Pass(0)
	return op
}

// succeed is finish for an operation that must succeed. It returns its response.
func (d door) succeed(line, body string) gjson.Result {
	d.t.Helper()
	op := d.finish(line, body)
	if !op.Get("response").Exists() {
		d.t.Fatalf("%s: %s", line, op)
	}
	return op.Get("response")
}

// setUp makes the model "m", which behaves as pooltest says of the word, and the dedicated endpoint "e".
func (d door) setUp(behaviour string) {
	d.t.Helper()
	d.succeed("POST models:upload", `{"modelId": "m", "model": {"displayName": "M", "containerSpec": {"command": ["`+behaviour+`"]}}}`)
	d.succeed("POST endpoints?endpointId=e", `{"displayName": "E", "dedicatedEndpointEnabled": true}`)
}

// deployment is the body that deploys m with one replica. split holds the members of the traffic split.
func deployment(id, split string) string {
	return fmt.Sprintf(`{"deployedModel": {"id": %q, "model": "%s/models/m", "dedicatedResources": {"minReplicaCount": 1}}, "trafficSplit": {%s}}`,
		id, here, split)
}

func deploymentName(id string) ebb.Name { return ebb.Name(here + "/endpoints/e/deployedModels/" + id) }

// holds compares what is at a path with JSON, as values. An empty want means that nothing is there.
func holds(t *testing.T, reply gjson.Result, path, want string) {
	t.Helper()
	if diff := gocmp.Diff(gjson.Parse(want).Value(), reply.Get(path).Value()); diff != "" {
		t.Errorf("%s (-want +got):\n%s\nin %s", path, diff, reply)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := gocmp.Diff(want, got, protocmp.Transform()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

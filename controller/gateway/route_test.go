package gateway_test

import (
	"net/http"
	"net/http/httptest"
	neturl "net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/gateway"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const project = "/v1/projects/ml/openai"

// declared is every request line that a model with the routes of llm may see.
var declared = []string{"POST /predict", "POST /v1/chat/completions", "POST /v1/completions", "POST /v1/embeddings", "GET /v1/models"}

func (v visit) line() string { return v.method + " " + v.target }

func TestDeclaredRoutesReachTheirPaths(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		w.serve(w.replica("a", answers))
		for _, base := range []string{url, "/v1beta1/" + string(chat)} {
			for i, route := range []string{"%3ArawPredict", "/chat/completions", "/completions", "/embeddings", "/models"} {
				method, _, _ := strings.Cut(declared[i], " ")
				w.do(w.request(method, base+route, "{}")).want(t, http.StatusOK)
				equal(t, route, w.lastVisit().line(), declared[i])
			}
		}
		equal(t, "Allow", w.get(url+":predict").want(t, http.StatusMethodNotAllowed).Header.Get("Allow"), "POST")
		w.post(url+"x:predict", "").want(t, http.StatusNotFound, "does not exist")
		w.post(url+"/invoke/sleep", "").want(t, http.StatusNotFound, "invoke_route_prefix")

		for _, path := range []string{url + ":predict", project + "/models", "/v1/nothing"} {
			r := w.request(http.MethodGet, path, "")
			r.Header.Del("Authorization")
			equal(t, "the challenge", w.do(r).want(t, http.StatusUnauthorized).Header.Get("WWW-Authenticate"), "Bearer")
		}
	})
}

func FuzzNoOtherPathOnAReplicaIsReachable(f *testing.F) {
	for _, base := range []string{url, project} {
		for _, rest := range []string{
			"", "/", "/sleep", "/metrics", "/models/../../sleep", "/models/%2e%2e/%2e%2e/sleep", "/models%2f..%2f..%2fsleep", "/models/%252e%252e/x",
			"/chat/completions/../../../sleep", "/chat/completions;/x", "/chat/completions%00/x", "/chat/completions?/../../x", "//completions",
			"/chat/completions%20HTTP/1.1%0d%0a%0d%0aPOST%20/sleep", `/completions\..\x`, ":predict/../x", ":rawPredict?x=%0d%0a", "/load_lora_adapter",
			"/invoke/sleep", "/deployedModels/1/invoke/sleep", "/deployedModels/1:rawPredict", "/completions#/x",
		} {
			f.Add(base + rest)
		}
	}
	f.Fuzz(func(t *testing.T, target string) {
		parsed, err := neturl.ParseRequestURI(target)
		if err != nil {
			t.Skip("net/http's server refuses it")
		}
		run(t, func(t *testing.T, w *world) {
			w.serve(w.replica("a", answers))
			for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodDelete} {
				r := w.request(method, "/", `{"model": "chat", "instances": []}`)
				r.URL = parsed
				w.ServeHTTP(httptest.NewRecorder(), r)
			}
			for _, v := range w.visits() {
				if !slices.Contains(declared, v.line()) {
					t.Errorf("%s reached %s", target, v.line())
				}
			}
		})
	})
}

func TestInvokeRoutesKeepTheirMethodPathAndQuery(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		for id, name := range map[string]ebb.Name{"in-split": first, "aside": second} {
			r := w.replica(id, says("hello"))
			r.Routes = ebb.Routes{Invoke: true}
			w.set(gateway.Deployment{Name: name, Routes: r.Routes}, r)
		}
		for _, line := range []string{"GET /", "PUT /a%2Fb/c%20d?x=1&y=%26", "DELETE /x%0D%0Ay", "POST /v1/invoke/m:predict", "HEAD /a"} {
			method, target, _ := strings.Cut(line, " ")
			equal(t, "served by", w.do(w.request(method, url+"/invoke"+target, "")).want(t, http.StatusOK).from(), "in-split")
			equal(t, "the request", w.lastVisit().line(), line)
		}
		equal(t, "served by", w.get(url+"/deployedModels/2/invoke/a").want(t, http.StatusOK, "hello").from(), "aside")
		w.get(url+"/deployedModels/3/invoke/a").want(t, http.StatusNotFound, "not running")
		w.get(url+"/invoke/a/%2e%2e/b").want(t, http.StatusBadRequest, "segment")
		w.do(w.request(http.MethodTrace, url+"/invoke/a", "")).want(t, http.StatusMethodNotAllowed)
		w.ask().want(t, http.StatusNotFound, "/invoke/PATH")
		w.get(url+"/models").want(t, http.StatusNotFound, "openai_base")
	})
}

func TestOnlyTheControllerReachesABatchJobsReplicas(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		const job ebb.Name = "projects/ml/locations/local/batchPredictionJobs/5"
		w.split(ebb.Endpoint{}, job+"/deployedModels/1")
		w.set(gateway.Deployment{Name: job + "/deployedModels/1"}, w.replica("a", answers))
		path, body := "/v1/"+string(job)+":predict", `{"model": "5", "instances": []}`
		w.post(path, body).want(t, http.StatusNotFound)
		w.post(project+"/completions", body).want(t, http.StatusNotFound)

		recorder := httptest.NewRecorder()
		w.ServeTrusted(recorder, httptest.NewRequest(http.MethodPost, path, strings.NewReader(body)))
		equal(t, "the controller's request", recorder.Code, http.StatusOK)
	})
}

func TestTrafficFollowsTheSharesAmongModelsThatHaveTheRoute(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		plain := w.replica("plain", answers)
		plain.Routes.OpenAIBase = ""
		w.set(gateway.Deployment{Routes: plain.Routes}, plain)
		w.set(gateway.Deployment{Name: second}, w.replica("llm", answers))
		w.SetEndpoint(gateway.Endpoint{
			Name: chat, Limits: ebb.Endpoint{}.Limits(), Targets: []ebb.Share{{DeployedModel: first, Percent: 80}, {DeployedModel: second, Percent: 20}},
		})
		for range 1000 {
			w.ask().want(t, http.StatusOK)
		}
		if n := w.Demand(second).Arrivals; n < 120 || n > 280 { // six standard deviations
			t.Errorf("a share of 20%% got %d of 1000 requests", n)
		}
		for range 20 {
			equal(t, "served by", w.get(url+"/models").want(t, http.StatusOK).from(), "llm")
		}

		// In the middle of a rollout to a version that adds the routes.
		w.split(ebb.Endpoint{}, first)
		w.set(gateway.Deployment{Routes: plain.Routes}, plain, w.replica("next", answers))
		for range 4 {
			equal(t, "served by", w.get(url+"/models").want(t, http.StatusOK).from(), "next")
		}
	})
}

func TestProjectURLChoosesTheEndpointByModelAndItsListWakesNothing(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		add := func(e ebb.Endpoint, name ebb.Name, d gateway.Deployment, replicas ...gateway.Replica) ebb.Name {
			d.Name = name + "/deployedModels/1"
			w.split(e, d.Name)
			w.set(d, replicas...)
			return d.Name
		}
		w.serve(w.replica("a", answers))
		sleeping := add(ebb.Endpoint{}, "projects/ml/locations/local/endpoints/code", gateway.Deployment{ScalesToZero: true})
		add(ebb.Endpoint{MaxRequestBytes: 30}, "projects/ml/locations/eu/endpoints/code", gateway.Deployment{}, w.replica("eu", answers))
		add(ebb.Endpoint{}, "projects/ml/locations/local/endpoints/vision", gateway.Deployment{Routes: ebb.Routes{Predict: "/p"}})
		add(ebb.Endpoint{}, "projects/other/locations/local/endpoints/theirs", gateway.Deployment{}, w.replica("theirs", answers))
		pass(time.Second)

		entry := func(id string) string {
			return `{"id":"` + id + `","object":"model","created":946684800,"owned_by":"ml"}`
		}
		equal(t, "the list", w.get(project+"/models").want(t, http.StatusOK).Body,
			`{"object":"list","data":[`+entry("chat")+","+entry("eu/code")+","+entry("local/code")+"]}\n")
		w.get(project+"/models/local/code").want(t, http.StatusOK, entry("local/code"))
		w.get("/v1/projects/empty/openai/models").want(t, http.StatusOK, `"data":[]`)
		equal(t, "wakes", len(w.Wakes(sleeping)), 0)
		equal(t, "demand", w.Demand(sleeping), gateway.Demand{Idle: time.Second})

		const body = `{"messages": [{"model": "x"}], "seed": 9007199254740993, "model": "chat"}`
		w.post(project+"/chat/completions", body).want(t, http.StatusOK)
		equal(t, "the body", w.lastVisit().body, body)
		equal(t, "served by", w.post(project+"/embeddings", `{"model": "eu/code"}`).want(t, http.StatusOK).from(), "eu")
		w.post(project+"/embeddings", `{"model": "eu/code", "input": "too long"}`).want(t, http.StatusRequestEntityTooLarge, "30 bytes")
		w.post(project+"/completions", `{"model": "local/code"}`).want(t, http.StatusTooManyRequests, gateway.NotReadyMessage)
		w.post(project+"/completions", `{"model": "code"}`).want(t, http.StatusBadRequest, "several locations")
		w.post(project+"/completions", `{"model": "theirs"}`).want(t, http.StatusNotFound, "GET /models")
		w.post(project+"/completions", `{"model": "vision"}`).want(t, http.StatusNotFound, "openai_base")
		w.post(project+"/completions", `{"model": 1}`).want(t, http.StatusBadRequest, "names an endpoint")
	})
}

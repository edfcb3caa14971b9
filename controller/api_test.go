package controller_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

const here = "/ebb/v1/" + string(rigtest.Here)

func expect(t *testing.T, api *rigtest.API, method, path, body string, status int, says ...string) string {
	t.Helper()
	reply := rigtest.Must(api.Send(method, path, body))(t)
	if reply.Status != status {
		t.Errorf("%s %s gave %d %.300s, want %d", method, path, reply.Status, reply.Body, status)
	}
	rigtest.Contains(t, reply.Body, says...)
	return reply.Body
}

func TestEveryDescribedRouteExistsAndNeedsAToken(t *testing.T) {
	t.Parallel()
	api := run(t)
	stranger := rigtest.Connect(t, rig.Credentials{Address: api.Address, Token: "wrong"})
	var doc struct {
		Paths map[string]map[string]json.RawMessage
	}
	text := expect(t, api, http.MethodGet, "/ebb/v1/openapi.json", "", http.StatusOK, `"min_replica_count"`)
	if err := json.Unmarshal([]byte(text), &doc); err != nil || len(doc.Paths) < 15 {
		t.Fatalf("%d paths, %v", len(doc.Paths), err)
	}
	fill := strings.NewReplacer("{model}", "m")
	for pattern, methods := range doc.Paths {
		path := regexp.MustCompile(`\{\w+\}`).ReplaceAllString(fill.Replace(pattern), "1")
		for method := range methods {
			method = strings.ToUpper(method)
			expect(t, stranger, method, path, "{}", http.StatusUnauthorized)
			if reply := rigtest.Must(api.Send(method, path, "{}"))(t); reply.Status >= 500 || strings.Contains(reply.Body, "no route") {
				t.Errorf("%s %s gave %+v", method, path, reply)
			}
		}
	}
	expect(t, stranger, http.MethodGet, "/metrics", "", http.StatusUnauthorized)
	expect(t, stranger, http.MethodPost, "/v1/"+string(api.Endpoint("e"))+":predict", `{"instances": []}`, http.StatusUnauthorized)
	expect(t, stranger, http.MethodGet, "/healthz", "", http.StatusOK)
	expect(t, stranger, http.MethodGet, "/readyz", "", http.StatusOK)
}

func TestRetriedCreateMakesOneResource(t *testing.T) {
	t.Parallel()
	api := run(t)
	endpoint := api.Endpoint("e")
	path, body := here+"/endpoints/e/deployedModels?request_id=r1", fmt.Sprintf(`{"model": %q}`, api.Model("m").VersionName)
	first := expect(t, api, http.MethodPost, path, body, http.StatusOK)
	expect(t, api, http.MethodPost, path, body, http.StatusOK, first)
	expect(t, api, http.MethodPost, here+"/endpoints?request_id=r1", "{}", http.StatusBadRequest, "used for a different request")
	if all := rigtest.Must(client.List[ebb.DeployedModel](t.Context(), api.Client, endpoint+"/deployedModels"))(t); len(all) != 1 {
		t.Errorf("%d deployments", len(all))
	}
}

func TestValidateOnlyChecksAndChangesNothing(t *testing.T) {
	t.Parallel()
	api := run(t)
	api.Endpoint("e")
	deploy := here + "/endpoints/e/deployedModels"
	expect(t, api, http.MethodPost, deploy+"?validate_only=true", fmt.Sprintf(`{"model": %q}`, api.Model("m").VersionName), http.StatusOK)
	expect(t, api, http.MethodGet, deploy, "", http.StatusOK, `"items":[]`)
	expect(t, api, http.MethodPost, deploy+"?validate_only=true", `{"model": "projects/default/locations/local/models/m@9"}`,
		http.StatusBadRequest, `"field":"model"`, "does not exist")
	expect(t, api, http.MethodDelete, here+"/endpoints/e?validate_only=true", "", http.StatusOK)
	for _, query := range []string{"validate_only=true;", "validate_only=true%", "validate_only=false&validate_only=true"} {
		expect(t, api, http.MethodDelete, here+"/endpoints/e?"+query, "", http.StatusBadRequest)
	}
	expect(t, api, http.MethodDelete, here+"/endpoints/e?validateOnly=true", "", http.StatusBadRequest, "no parameter")
	expect(t, api, http.MethodGet, here+"/endpoints/e", "", http.StatusOK)
}

func TestBadRequestsSayWhy(t *testing.T) {
	t.Parallel()
	api := run(t)
	for body, says := range map[string]string{
		`{"min_replicas": 2}`:                              `unknown field \"min_replicas\"`,
		`{"min_replica_count": "two"}`:                     "min_replica_count",
		`{"scale_to_zero": {"hold_timeout": "soon"}}`:      "is not a duration",
		`{"scale_to_zero": {"min_scaleup_period": "1ms"}}`: "--min-idle-period",
		`{} {}`:                      "something follows",
		"":                           "not valid",
		strings.Repeat("[", 1<<19):   "not valid",
		strings.Repeat(" ", 1<<20+1): "at most 1048576 bytes",
	} {
		expect(t, api, http.MethodPost, here+"/autoscalingSpecs?id=s", body, http.StatusBadRequest, says)
	}
	expect(t, api, http.MethodPost, here+"/autoscalingSpecs?id=a/b", "{}", http.StatusBadRequest, "not a valid autoscaling spec name")
	expect(t, api, http.MethodGet, here+"/endpoints/a%2Fb", "", http.StatusBadRequest)
	expect(t, api, http.MethodPost, here+"/autoscalingSpecs?id=s", "\uFEFF{\r\n}\r\n", http.StatusOK)
	expect(t, api, http.MethodPost, here+"/autoscalingSpecs?id=s", "{}", http.StatusConflict, "already exists")
}

func TestVersionsAreAddedOnlyByWhatRunsAndTheirNamesNeverReturn(t *testing.T) {
	t.Parallel()
	api := run(t)
	create, model := here+"/models?id=m", here+"/models/m"
	expect(t, api, http.MethodPost, create, `{"container": {"command": ["a"]}}`, http.StatusOK, `m@1"`)
	expect(t, api, http.MethodPut, model, `{"labels": {"a": "b"}, "container": {"command": ["a"], "metrics_route": "/metrics"}}`, http.StatusOK, `m@1"`)
	expect(t, api, http.MethodPut, model, `{"container": {"command": ["b"]}}`, http.StatusOK, `m@2"`)
	expect(t, api, http.MethodGet, model+"/versions", "", http.StatusOK, `m@1"`, `m@2"`)
	expect(t, api, http.MethodDelete, model, "", http.StatusOK)
	expect(t, api, http.MethodPost, create, `{"container": {"command": ["a"]}}`, http.StatusOK, `m@3"`)
}

func TestPredictionsFollowTheSplitAndNeedAnEnvelope(t *testing.T) {
	t.Parallel()
	api := run(t)
	endpoint := api.Endpoint("e")
	url := "/v1/" + string(endpoint)
	expect(t, api, http.MethodPost, url+":predict", `{"instances": [1]}`, http.StatusBadRequest, "traffic_split")

	blue := api.MustDeploy(endpoint, deployment(api.Model("blue", "-tag", "blue"), 1, 1))
	green := api.MustDeploy(endpoint, deployment(api.Model("green", "-tag", "green"), 1, 1))
	expect(t, api, http.MethodPost, url+":predict", `{"instances": [9007199254740993]}`, http.StatusOK, "[9007199254740993]", blue.ID())
	expect(t, api, http.MethodPost, url+":rawPredict", `{"other": 1}`, http.StatusOK, `"blue"`)
	for _, body := range []string{"", "hello", `{"instances": [1]`, `{"inputs": [1]}`, `[1]`, `{"instances": 1}`} {
		expect(t, api, http.MethodPost, url+":predict", body, http.StatusBadRequest, "instances")
	}

	split := ebb.TrafficSplit{Targets: []ebb.Share{{DeployedModel: blue, Percent: 80}, {DeployedModel: green, Percent: 20}}}
	rigtest.Must(api.SetTrafficSplit(t.Context(), endpoint, split))(t)
	counts := map[string]int{}
	for range 1000 {
		counts[api.Ask(endpoint).Tag]++
	}
	if counts["green"] < 125 || counts["green"] > 275 { // six standard deviations
		t.Errorf("got %v", counts)
	}

	expect(t, api, http.MethodDelete, "/ebb/v1/"+string(endpoint), "", http.StatusBadRequest, "Undeploy it first")
	rigtest.Must(api.Finish(api.Undeploy(t.Context(), blue)))(t)
	if tag := api.Ask(endpoint).Tag; tag != "green" {
		t.Errorf("got %s", tag)
	}
}

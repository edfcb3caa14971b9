package controller_test

import (
	"cmp"
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// mayCall has every operation of the API under those who may call it.
var mayCall = map[string]string{
	rigtest.Anyone:                        "GetCaller CreateToken",
	rigtest.Viewers + rigtest.OtherAdmins: "GetPool ListPools ListProjects GetOverview GetUsageReport",
	rigtest.Viewers: `GetModel ListModels ListModelVersions GetEndpoint ListEndpoints GetAutoscalingSpec ListAutoscalingSpecs GetSecret ListSecrets
		GetProject GetQuota GetUsage GetDeployedModel ListDeployedModels ListProjectDeployedModels ListReplicas ListDecisions GetLogs FollowLogs
		GetOperation ListOperations GetBatchPredictionJob ListBatchPredictionJobs GetBatchPredictionJobLogs
		GetLiveDeployedModel GetHistory GetDeployedModelUsage GetRecording`,
	rigtest.Invokers: "Wake",
	rigtest.Deployers: `CreateModel UpdateModel DeleteModel CreateEndpoint UpdateEndpoint DeleteEndpoint SetTrafficSplit ReleaseTrafficSplit
		CreateAutoscalingSpec UpdateAutoscalingSpec DeleteAutoscalingSpec CreateSecret UpdateSecret DeleteSecret
		Deploy UpdateDeployedModel Undeploy CancelOperation
		CreateBatchPredictionJob UpdateBatchPredictionJob CancelBatchPredictionJob DeleteBatchPredictionJob`,
	rigtest.Admins: `CreateProject UpdateProject DeleteProject ListProjectAudit
		CreateAPIKey GetAPIKey UpdateAPIKey DeleteAPIKey CreateTrustRule GetTrustRule UpdateTrustRule DeleteTrustRule`,
	rigtest.Admins + rigtest.OtherAdmins: "ListAPIKeys ListTrustRules",
	rigtest.AllViewers:                   "ListHosts GetHost ListGateways GetRestore",
	rigtest.AllAdmins: `CreatePool UpdatePool DeletePool CreateQuota UpdateQuota DeleteQuota GetBackup ConfirmRestore ListAudit
		CreateJoinToken DrainHost UndrainHost RemoveHost DisableGpu EnableGpu`,
}

func TestEveryRoleAgainstEveryRouteOfTheAPI(t *testing.T) {
	t.Parallel()
	c := rigtest.Start(t)
	cast := c.NewCast()
	rigtest.Create(c.API, ebb.KindAPIKey, "runs", ebb.APIKey{Grant: ebb.Grant{Role: ebb.RoleViewer, Project: "ml"}})
	var described struct {
		Paths map[string]map[string]struct{ OperationID string }
	}
	if err := json.Unmarshal([]byte(rigtest.Must(c.Send(http.MethodGet, "/ebb/v1/openapi.json", ""))(t).Body), &described); err != nil {
		t.Fatal(err)
	}

	values := map[string]string{"{project}": "ml", "{location}": "local", "{endpoint}": "chat", "{model}": "m", "{API_key}": "runs", "{trust_rule}": "runs"}
	tried := 0
	for pattern, methods := range described.Paths {
		path := regexp.MustCompile(`{\w+}`).ReplaceAllStringFunc(pattern, func(placeholder string) string { return cmp.Or(values[placeholder], "1") })
		for method, operation := range methods {
			id, allowed := operation.OperationID, ""
			for who, operations := range mayCall {
				if slices.Contains(strings.Fields(operations), id) {
					allowed = who
				}
			}
			if tried++; allowed == "" {
				t.Errorf("nothing says who may call %s", id)
				continue
			}
			query, body := "?", "{}"
			if strings.HasSuffix(id, "APIKey") || strings.HasSuffix(id, "TrustRule") {
				body = `{"role": "viewer", "project": "ml"}`
			}
			if id == "CreateProject" {
				query = "?id=ml&"
			}
			cast.Try(t, id, allowed, func(as *rigtest.API, expected bool) int {
				// What is allowed is only checked, so that it leaves things as they are for the next caller.
				if expected && method != "get" {
					return rigtest.Must(as.Send(strings.ToUpper(method), path+query+"validate_only=true", body))(t).Status
				}
				return rigtest.Must(as.Send(strings.ToUpper(method), path+query, body))(t).Status
			})
		}
	}
	listed := 0
	for _, operations := range mayCall {
		listed += len(strings.Fields(operations))
	}
	if tried != listed {
		t.Errorf("the API has %d operations, and the table %d", tried, listed)
	}
}

func TestEveryRoleAgainstPredictionsMetricsAndRoutes(t *testing.T) {
	t.Parallel()
	c := rigtest.Start(t)
	cast, lone := c.NewCast(), rigtest.StartGatewayAs(t, c.WithRole(ebb.RoleGateway, ebb.AllProjects).Token, "", c.Address)
	const chat, openAI = "/v1/" + string(rigtest.ChatEndpoint), "/v1/projects/ml/openai"
	routes := map[string]string{
		"GET /metrics": rigtest.AllViewers, "GET " + openAI + "/models": rigtest.Invokers + " other-invoker",
		"POST " + openAI + "/chat/completions": rigtest.Invokers + " other-invoker", "GET " + chat + "/models": rigtest.Invokers,
	}
	const methods = ":predict :rawPredict :streamRawPredict /chat/completions /completions /embeddings /invoke/x /deployedModels/1/invoke/x"
	for route := range strings.FieldsSeq(methods) {
		routes["POST "+chat+route] = rigtest.Invokers
	}
	for _, door := range []*rigtest.API{c.API, lone.API} {
		for route, allowed := range routes {
			method, path, _ := strings.Cut(route, " ")
			cast.Try(t, route, allowed, func(as *rigtest.API, _ bool) int {
				return rigtest.Must(door.As(as.Token).Send(method, path, "{}"))(t).Status
			})
		}
	}
	for _, route := range []string{"POST /ebb/relay/report", "POST /ebb/relay/poll", "GET /ebb/relay/tunnel"} {
		method, path, _ := strings.Cut(route, " ")
		cast.Try(t, route, rigtest.AllAdmins+" gateway", func(as *rigtest.API, _ bool) int { return rigtest.Must(as.Send(method, path, "{}"))(t).Status })
	}
}

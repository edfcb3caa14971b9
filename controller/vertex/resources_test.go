package vertex_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/ebb-serving/terraform-provider-ebb/controller/looptest"
	"github.com/ebb-serving/terraform-provider-ebb/controller/service"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

func TestAnEndpointChangesByMaskAndEtag(t *testing.T) {
	run(t, func(t *testing.T, d door) {
		d.setUp("serves")
		d.succeed(deploy, deployment("1", ""))
		d.succeed(deploy, deployment("2", ""))
		read := d.ok(describe, "")
		holds(t, read, "dedicatedEndpointDns", `"example.com"`)

		// Clients send back all that they read.
		edited := strings.NewReplacer(`"E"`, `"F"`, "true", "false").Replace(read.Raw)
		holds(t, d.ok("PATCH endpoints/e?updateMask=display_name", edited), "[displayName,dedicatedEndpointEnabled]", `["F", true]`)
		d.refused("PATCH endpoints/e?updateMask=displayName", edited, ebb.Aborted, "etag")

		d.ok("PATCH endpoints/e?updateMask=trafficSplit,labels,network", `{"trafficSplit": {"2": 100}, "labels": {"a": "b"}}`)
		holds(t, d.ok("POST endpoints/e:predict", `{"instances": [1]}`), "deployedModelId", `"2"`)
		d.refused("PATCH endpoints/e?updateMask=trafficSplit", `{"trafficSplit": {"3": 100}}`, ebb.InvalidArgument, "does not exist")
		d.refused("PATCH endpoints/e?updateMask=network", `{"network": "n"}`, ebb.InvalidArgument, "network: is not supported")

		holds(t, d.succeed("POST endpoints/e:update", `{"endpoint": {"clientConnectionConfig": {"inferenceTimeout": {"seconds": "90", "nanos": 500000000}}}}`),
			"[labels,clientConnectionConfig]", `[{"a": "b"}, {"inferenceTimeout": "90.500s"}]`)
	})
}

func TestVersionsAndAliases(t *testing.T) {
	run(t, func(t *testing.T, d door) {
		d.setUp("serves")
		for i := 2; i <= 11; i++ {
			d.Pass(time.Second)
			holds(t, d.succeed("POST models:upload", fmt.Sprintf(`{"parentModel": "%s/models/m",
				"model": {"versionAliases": ["newest"], "containerSpec": {"command": ["v%d"]}}}`, here, i)), "modelVersionId", fmt.Sprintf(`"%d"`, i))
		}
		holds(t, d.ok("GET models/m", ""), "[name,displayName,versionId,versionAliases]", `["`+here+`/models/m", "M", "1", ["default"]]`)
		holds(t, d.ok("GET models/m@newest", ""), "[name,containerSpec.command]", `["`+here+`/models/m@11", ["v11"]]`)
		holds(t, d.ok("GET models/m:listVersions?pageSize=3", ""), "models.#.versionId", `["1", "2", "3"]`)
		d.refused("GET models/m@oldest", "", ebb.NotFound, "m@oldest")

		const merge = "POST models/m@2:mergeVersionAliases"
		holds(t, d.ok(merge, `{"versionAliases": ["default", "golden", "-newest"]}`), "versionAliases", `["default", "golden"]`)
		holds(t, d.ok("GET models/m@newest", ""), "versionId", `"11"`) // it was not version 2's to remove
		holds(t, d.succeed(deploy, deployment("1", "")), "deployedModel.modelVersionId", `"2"`)
		d.refused(merge, `{"versionAliases": ["-default"]}`, ebb.InvalidArgument, "one version must hold")
		d.refused(merge, `{"versionAliases": ["7up"]}`, ebb.InvalidArgument, "not an alias")

		etag := d.ok("GET models/m@golden", "").Get("etag").Raw
		update := `{"versionDescription": "tuned", "description": "all", "etag": ` + etag + `}`
		d.ok("PATCH models/m@golden?updateMask=versionDescription,description", update)
		d.refused("PATCH models/m@golden?updateMask=description", update, ebb.Aborted)
		holds(t, d.ok("GET models/m@2", ""), "versionDescription", `"tuned"`)
		holds(t, d.ok("GET models/m@1", ""), "{description,versionDescription}", `{"description": "all"}`)

		d.refused("DELETE models/m@2:deleteVersion", "", ebb.FailedPrecondition, "is the default")
		d.refused("DELETE models/m@3", "", ebb.InvalidArgument)
		d.succeed("DELETE models/m@newest:deleteVersion", "")
		d.refused("GET models/m@newest", "", ebb.NotFound)
		name := ebb.Name(here + "/models/m")
		latest := looptest.Must(d.ViewModel(t.Context(), name))(d.World).Model
		equal(t, []string{latest.VersionName.Version(), latest.Container.Command[0]}, []string{"10", "v10"})

		// What Terraform applies becomes the default.
		latest.Container.Command = []string{"applied"}
		looptest.Must(d.UpdateModel(t.Context(), name, latest, service.Options{}))(d.World)
		holds(t, d.ok("GET models", ""), "models.#.versionId", `["12"]`)
		d.succeed("DELETE models/m", "")
		d.refused("GET models/m:listVersions", "", ebb.NotFound)
	})
}

func TestAContainerReadsBackAsItWasUploaded(t *testing.T) {
	run(t, func(t *testing.T, d door) {
		const container = `{
			"imageUri": "example.com/server:1", "command": ["serve"], "args": ["$(B)"],
			"env": [{"name": "B", "value": "1"}, {"name": "A", "value": "$(B)"}],
			"ports": [{"containerPort": 9000}], "predictRoute": "/p", "healthRoute": "/h", "deploymentTimeout": "600s", "sharedMemorySizeMb": "512",
			"startupProbe": {"exec": {"command": ["true"]}, "periodSeconds": 2, "timeoutSeconds": 3, "failureThreshold": 4, "initialDelaySeconds": 5},
			"healthProbe": {"httpGet": {"path": "/ready"}, "successThreshold": 2}, "livenessProbe": {"grpc": {"service": "s"}}
		}`
		name := d.succeed("POST models:upload", `{"model": {"displayName": "M", "artifactUri": "gs://b/x", "containerSpec": `+container+`}}`).Get("model").Str
		holds(t, d.ok("GET /v1/"+name, ""), "[artifactUri,containerSpec]", `["gs://b/x", `+container+`]`)
		artifact := looptest.Must(looptest.Must(d.ViewModel(t.Context(), ebb.Name(name)))(d.World).Version.ArtifactIn(ebb.BuiltInPool))(d.World)
		equal(t, artifact, ebb.Artifact{URI: "gs://b/x"}) // handed over, and not downloaded
	})
}

func TestListsFilterOrderAndPage(t *testing.T) {
	run(t, func(t *testing.T, d door) {
		for _, e := range [][3]string{{"c", "my chat", `"team": "red"`}, {"a", "embed", `"team": "blue", "tier": ""`}, {"d", `say \"hi\"`, ""}, {"b", "chat", ""}} {
			d.succeed("POST endpoints?endpointId="+e[0], `{"displayName": "`+e[1]+`", "labels": {`+e[2]+`}}`)
			d.Pass(time.Hour)
		}
		ids := func(query url.Values) (all string) {
			for {
				page := d.ok("GET endpoints?"+query.Encode(), "")
				for _, name := range page.Get("endpoints.#.name").Array() {
					all += ebb.Name(name.Str).ID()
				}
				if query.Set("pageToken", page.Get("nextPageToken").Str); query.Get("pageToken") == "" {
					return all
				}
				all += " "
			}
		}
		for filter, want := range map[string]string{
			``: "abcd", `display_name="chat"`: "b", `displayName != chat`: "acd", `display_name="say \"hi\""`: "d", `endpoint=c`: "c",
			`display_name:chat`: "bc", `display_name:"my*"`: "c", `labels.team=red`: "c", `labels."team"='red'`: "c", `labels.team!=red`: "abd",
			`labels.tier:*`: "a", `labels:team`: "ac", `NOT labels:team`: "bd", `-labels:team display_name:chat`: "b",
			`labels:team AND endpoint=a OR endpoint=b`: "a", `(labels:team AND endpoint=a) OR endpoint=b`: "ab",
			`create_time>="2000-01-01T03:00:00+01:00"`: "bd",
		} {
			if got := ids(url.Values{"filter": {filter}}); got != want {
				t.Errorf("filter %s gives %q, want %q", filter, got, want)
			}
		}
		equal(t, ids(url.Values{"pageSize": {"3"}}), "abc d")
		equal(t, ids(url.Values{"pageSize": {"2"}, "filter": {"endpoint!=b"}}), "ac d")
		equal(t, ids(url.Values{"pageSize": {"3"}, "orderBy": {"create_time desc"}}), "bda c")
		holds(t, d.ok("GET endpoints?readMask=display_name&pageSize=1", ""), "endpoints", `[{"displayName": "embed"}]`)

		for _, filter := range []string{
			"colour=red", "display_name", "display_name=", `display_name="x`, "(endpoint=a", "endpoint=a)", "endpoint is a", "NOT", "labels.",
			"create_time>today", "deployed_models=1", strings.Repeat("(", 4000), strings.Repeat("endpoint=a ", 400),
		} {
			d.refused("GET endpoints?filter="+url.QueryEscape(filter), "", ebb.InvalidArgument, "filter")
		}
		for _, query := range []string{
			"pageToken=%25", "pageToken=AA", "pageToken=Yg&orderBy=name", "pageSize=-1", "pageSize=x", "orderBy=name+up", "readMask=x", "page=1",
		} {
			d.refused("GET endpoints?"+query, "", ebb.InvalidArgument)
		}
	})
}

func TestWhatEbbLacksIsRefusedByName(t *testing.T) {
	run(t, func(t *testing.T, d door) {
		d.setUp("serves")
		endpoint := func(fields string) [2]string {
			return [2]string{"POST endpoints", `{"displayName": "x", ` + fields + `}`}
		}
		container := func(fields string) [2]string {
			return [2]string{"POST models:upload", `{"model": {"displayName": "x", "containerSpec": {"imageUri": "i", ` + fields + `}}}`}
		}
		deployed := func(fields string) [2]string {
			return [2]string{deploy, `{"deployedModel": {"model": "` + here + `/models/m", ` + fields + `}}`}
		}
		job := func(fields string) [2]string {
			return [2]string{"POST batchPredictionJobs", `{"displayName": "x", ` + fields + `}`}
		}
		for says, request := range map[string][2]string{
			"endpoint.network":                  endpoint(`"network": "projects/1/global/networks/n"`),
			"endpoint.encryption_spec":          endpoint(`"encryptionSpec": {"kmsKeyName": "k"}`),
			"private_service_connect_config":    endpoint(`"privateServiceConnectConfig": {"enablePrivateServiceConnect": true}`),
			"predict_request_response_logging":  endpoint(`"predictRequestResponseLoggingConfig": {"enabled": true}`),
			`unknown field "dedicated"`:         endpoint(`"dedicated": true`),
			`duplicate field "display_name"`:    endpoint(`"display_name": "y"`),
			"line 2":                            endpoint("\n labels"),
			"at most 1048576 bytes":             endpoint(`"description": "` + strings.Repeat("x", 1<<20) + `"`),
			"max depth":                         endpoint(`"labels": ` + strings.Repeat("[", 100_000)),
			"container_spec.grpc_ports":         container(`"grpcPorts": [{"containerPort": 1}]`),
			"health_probe.http_get.host":        container(`"healthProbe": {"httpGet": {"host": "h"}}`),
			"health_probe: its port is 1":       container(`"healthProbe": {"tcpSocket": {"port": 1}}`),
			"container_spec.predict_route":      container(`"predictRoute": "p"`),
			"container_spec.deployment_timeout": container(`"deploymentTimeout": "-1s"`),
			"model.container_spec: is required": {"POST models:upload", ""},
			"deployed_model.service_account":    deployed(`"serviceAccount": "a", "automaticResources": {}`),
			"deployed_model.shared_resources":   deployed(`"sharedResources": "pool"`),
			"needs dedicated_resources":         deployed(""),
			"multihost_gpu_node_count":          deployed(`"dedicatedResources": {"machineSpec": {"multihostGpuNodeCount": 2}}`),
			"machine_spec.machine_type":         deployed(`"dedicatedResources": {"machineSpec": {"machineType": "huge"}}`),
			"cannot span hosts":                 deployed(`"dedicatedResources": {"machineSpec": {"machineType": "ct5lp-hightpu-4t", "tpuTopology": "4x4"}}`),
			"max_runtime_duration":              deployed(`"dedicatedResources": {"flexStart": {"maxRuntimeDuration": "604801s"}}`),
			"input_config.bigquery_source":      job(`"inputConfig": {"bigquerySource": {"inputUri": "bq://p.d.t"}}`),
			"predictions_format":                job(`"outputConfig": {"predictionsFormat": "csv"}`),
		} {
			d.refused(request[0], request[1], ebb.InvalidArgument, says)
		}
		d.succeed("POST endpoints", `{"displayName": "x", "encryptionSpec": {}, "predictRequestResponseLoggingConfig": {"enabled": false}}`)
		holds(t, gjson.Parse(d.send("POST endpoints", `{"network": "n"}`).Body.String()), "error.details.0.fieldViolations.0.field", `"endpoint.network"`)

		for _, line := range []string{"POST endpoints/e:explain", "GET datasets", "POST models/m:export", "POST models/m:getIamPolicy", "GET /v1/" + here} {
			d.refused(line, "", ebb.Unimplemented)
		}
		for _, line := range []string{"GET nothing", "PUT endpoints/e", "POST endpoints/e:deploy", "GET /ui/" + here + "/models/operations"} {
			d.refused(line, "", ebb.NotFound)
		}
	})
}

func TestEveryMethodAnswersAnEmptyRequestWithoutFailingItself(t *testing.T) {
	run(t, func(_ *testing.T, d door) {
		d.setUp("serves")
		for _, line := range []string{
			"POST endpoints", "PATCH endpoints/e", "POST endpoints/E:update", deploy, mutate, undeploy, "POST models:upload", "PATCH models/m",
			"POST models/m:mergeVersionAliases", "DELETE models/m:deleteVersion", "GET models/m@%00", "POST batchPredictionJobs",
			"POST batchPredictionJobs/x:cancel", "GET operations/x", "GET endpoints/%ff",
		} {
			for _, body := range []string{"", "{}", "null", "[]", `{"updateMask": {"paths": ["_"]}}`} {
				d.refused(line, body, ebb.InvalidArgument)
			}
		}
	})
}

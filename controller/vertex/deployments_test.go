package vertex_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/looptest"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/pooltest"
	"github.com/ebb-serving/terraform-provider-ebb/controller/scaling"
	"github.com/ebb-serving/terraform-provider-ebb/controller/service"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

const (
	deploy   = "POST endpoints/e:deployModel"
	mutate   = "POST endpoints/e:mutateDeployedModel"
	undeploy = "POST endpoints/e:undeployModel"
	describe = "GET endpoints/e"
)

func TestRequestsWorkAsGooglesPagesSpellThem(t *testing.T) {
	run(t, func(t *testing.T, d door) {
		d.setUp("serves")
		d.SetSignal(ebb.MetricBacklog, func(int) scaling.Reading { return scaling.Reading{} }) // in place of Cloud Monitoring
		// Under v1, with beta fields, both casings, trailing commas and no split; and saved on Windows.
		deployed := d.succeed(deploy, "\uFEFF"+strings.ReplaceAll(`{
			"deployedModel": {
				"model": "`+here+`/models/m",
				"displayName": "night shift",
				"dedicatedResources": {
					"machineSpec": {"machineType": "g2-standard-12", "acceleratorType": "NVIDIA_L4", "acceleratorCount": 1},
					"minReplicaCount": 0,
					"maxReplicaCount": 3,
					"scale_to_zero_spec": {"min_scaleup_period": "600s", "idle_scaledown_period": {"seconds": 900},},
				},
			}
		}`, "\n", "\r\n")).Get("deployedModel")
		id := deployed.Get("id").Str
		holds(t, d.ok(describe, ""), "trafficSplit", `{"`+id+`": 100}`)
		holds(t, deployed, "dedicatedResources.scaleToZeroSpec", "")
		holds(t, d.ok("GET /v1beta1/"+here+"/endpoints/e", ""), "deployedModels.0.dedicatedResources.scaleToZeroSpec",
			`{"minScaleupPeriod": "600s", "idleScaledownPeriod": "900s"}`)

		d.succeed("PATCH endpoints/e:mutateDeployedModel", `{
			"deployedModel": {
				"id": "`+id+`",
				"dedicatedResources": {
					"minReplicaCount": 2, "maxReplicaCount": 7,
					"autoscalingMetricSpecs": [{
						"metricName": "pubsub.googleapis.com/subscription/num_undelivered_messages", "target": 40,
						"monitoredResourceLabels": {"project_id": "shop", "subscription_id": "orders"},
					}]
				},
				"disableContainerLogging": true
			},
			"update_mask": {"paths": ["dedicated_resources.max_replica_count", "dedicated_resources.autoscaling_metric_specs", "disable_container_logging"]}
		}`)
		got := d.Get(deploymentName(id))
		equal(t, []int{got.Scaling.Min(), got.Scaling.Max()}, []int{0, 7}) // the mask does not name the minimum
		equal(t, got.Scaling.Metrics[0].Labels, ebb.Labels{"project_id": "shop", "subscription_id": "orders"})
		equal(t, got.DisableContainerLogging, true)

		d.succeed(mutate, `{"deployedModel": {"id": "`+id+`", "enableContainerLogging": true}, "updateMask": "enable_container_logging"}`)
		equal(t, d.Get(deploymentName(id)).DisableContainerLogging, false)
	})
}

func TestFlexStartLeavesAnEndpointThatCanBeDeleted(t *testing.T) {
	run(t, func(t *testing.T, d door) {
		d.setUp("serves")
		d.succeed("POST /v1beta1/"+here+"/endpoints/e:deployModel", `{"deployedModel": {
			"model": "`+here+`/models/m", "enableContainerLogging": true,
			"dedicatedResources": {"flexStart": {"maxRuntimeDuration": "3600s"}, "minReplicaCount": 2, "maxReplicaCount": 2},
		},}`)
		holds(t, d.ok(describe, ""), "deployedModels.0.status.availableReplicaCount", "2")
		d.refused("DELETE endpoints/e", "", ebb.FailedPrecondition, "Undeploy it first")

		d.Pass(time.Hour)
		holds(t, d.ok(describe, ""), "deployedModels", "")
		d.succeed("DELETE endpoints/e", "")
		d.refused(describe, "", ebb.NotFound)
	})
}

func TestASplitComesIntoForceOnlyWhenItsDeploySucceeds(t *testing.T) {
	run(t, func(t *testing.T, d door) {
		d.setUp("serves")
		d.succeed(deploy, deployment("1", ""))
		d.succeed(deploy, deployment("2", ""))
		holds(t, d.ok(describe, ""), "trafficSplit", `{"1": 100}`)

		op := d.ok(deploy, deployment("3", `"0": 30, "1": 70, "2": 0`))
		d.Pass(looptest.StartTime / 2)
		holds(t, d.ok(describe, ""), "[trafficSplit,deployedModels.#.id]", `[{"1": 100}, ["1", "2"]]`)
		d.Restart()
		d.Pass(looptest.StartTime)
		holds(t, d.poll(op), "response.deployedModel.id", `"3"`)
		holds(t, d.ok(describe, ""), "trafficSplit", `{"1": 70, "2": 0, "3": 30}`)

		op = d.ok(deploy, deployment("4", `"0": 100`))
		d.ok("POST /v1/"+op.Get("name").Str+":cancel", "")
		d.Pass(time.Minute)
		holds(t, d.poll(op), "[error.code,metadata.deploymentStage]", `[1, "DEPLOYMENT_TERMINATED"]`)
		holds(t, d.ok(describe, ""), "trafficSplit", `{"1": 70, "2": 0, "3": 30}`)

		// One that the split names leaves while the deploy runs.
		d.ok(deploy, deployment("5", `"0": 25, "1": 25, "2": 50`))
		d.succeed(undeploy, `{"deployedModelId": "2"}`)
		d.Pass(looptest.StartTime)
		holds(t, d.ok(describe, ""), "trafficSplit", `{"1": 50, "5": 50}`)

		d.refused(deploy, deployment("6", `"0": 30, "1": 30`), ebb.InvalidArgument, "traffic_split", "add up to 60")
		d.refused(deploy, deployment("6", `"0": 50, "9": 50`), ebb.InvalidArgument, "traffic_split", "deployedModels/9 does not exist")
		d.refused(deploy, strings.Replace(deployment("6", `"0": 50, "1": 50`), `Count": 1`, `Count": 0`, 1), ebb.FailedPrecondition, "scales to zero")
		d.refused(deploy, deployment("1", ""), ebb.AlreadyExists)
		d.refused(deploy, deployment("0", ""), ebb.InvalidArgument, "up to 10 digits")
	})
}

func TestAnUndeployMovesNoTrafficUnasked(t *testing.T) {
	run(t, func(t *testing.T, d door) {
		d.setUp("serves")
		d.succeed(deploy, deployment("1", ""))
		d.succeed(deploy, deployment("2", `"0": 50, "1": 50`))
		d.refused(undeploy, `{"deployedModelId": "1"}`, ebb.FailedPrecondition, "50%", "traffic_split")
		d.refused(undeploy, `{"deployedModelId": "1", "trafficSplit": {"1": 10, "2": 90}}`, ebb.FailedPrecondition, "10%")
		d.refused(undeploy, `{"deployedModelId": "7", "trafficSplit": {"2": 100}}`, ebb.NotFound)
		holds(t, d.ok(describe, ""), "trafficSplit", `{"1": 50, "2": 50}`)

		d.succeed(undeploy, `{"deployedModelId": "1", "trafficSplit": {"2": 100}}`)
		holds(t, d.ok("POST endpoints/e:predict", `{"instances": [1]}`), "deployedModelId", `"2"`)
		d.succeed(undeploy, `{"deployedModelId": "2"}`)
		holds(t, d.ok(describe, ""), "trafficSplit", "")

		d.succeed(deploy, deployment("2", "")) // an ID can come back
		holds(t, d.ok("POST endpoints/e:predict", `{"instances": [1]}`), "deployedModelId", `"2"`)
	})
}

func TestAnOperationTellsItsStagesUnderEveryPrefix(t *testing.T) {
	run(t, func(t *testing.T, d door) {
		d.setUp("serves")
		d.Fake.Set(func(f *pooltest.Fake) { f.HostWait = time.Minute })
		op := d.ok(deploy, deployment("1", ""))
		name := op.Get("name").Str
		rigtest.Contains(t, name, here+"/endpoints/e/operations/")
		stages := []string{op.Get("metadata.deploymentStage").Str}
		for _, wait := range []time.Duration{time.Second, time.Minute, looptest.StartTime} {
			d.refused("DELETE /v1/"+name, "", ebb.FailedPrecondition, "is running")
			d.Pass(wait)
			stages = append(stages, d.poll(op).Get("metadata.deploymentStage").Str)
		}
		equal(t, stages, []string{"STARTING_DEPLOYMENT", "ADDING_NODES_TO_CLUSTER", "STARTING_MODEL_SERVER", "SUCCESSFULLY_DEPLOYED"})

		for _, prefix := range []string{"/v1/", "/v1beta1/", "/ui/"} {
			holds(t, d.ok("GET "+prefix+name, ""), `response.\@type`, `"type.googleapis.com/google.cloud.aiplatform.v1.DeployModelResponse"`)
		}
		holds(t, d.ok("GET operations", ""), "operations.#", "3")
		holds(t, d.ok("GET endpoints/e/operations?filter=done=true", ""), "operations.#", "2")
		d.refused("GET /v1/"+strings.Replace(name, "/e/", "/other/", 1), "", ebb.NotFound)
		d.ok("DELETE /v1/"+name, "")
		d.refused("GET /v1/"+name, "", ebb.NotFound)
	})
}

func TestADeployFailsAtTheModelsOwnTimeout(t *testing.T) {
	run(t, func(t *testing.T, d door) {
		d.setUp("serves")
		d.succeed("POST models:upload", `{"parentModel": "`+here+`/models/m",
			"model": {"versionAliases": ["default"], "containerSpec": {"command": ["hangs"], "deploymentTimeout": "120s"}}}`)
		began := time.Now()
		op := d.finish(deploy, deployment("1", ""))
		equal(t, time.Since(began), 2*time.Minute)
		holds(t, op, "[error.code,metadata.deploymentStage]", `[4, "FAILED_TO_DEPLOY"]`)
		rigtest.Contains(t, op.Get("error.message").Str, "0 of 1 replicas ready")
	})
}

func TestAPartialDeploymentSaysSoInItsStatus(t *testing.T) {
	run(t, func(t *testing.T, d door) {
		d.setUp("serves")
		looptest.Must(d.CreatePool(t.Context(), "", "small", ebb.Pool{MaxReplicas: 2}, service.Options{}))(d.World)
		looptest.Must(d.CreateProject(t.Context(), "", "ml", ebb.Project{DefaultPools: []string{"small"}}, service.Options{}))(d.World)
		d.succeed(deploy, strings.Replace(deployment("1", ""), `Count": 1`, `Count": 3, "requiredReplicaCount": 2`, 1))
		status := d.ok(describe, "").Get("deployedModels.0.status")
		holds(t, status, "availableReplicaCount", "2")
		rigtest.Contains(t, status.Get("message").Str, "2 of 3 replicas ready", "small")
	})
}

func TestAMutationChangesOnlyWhatItMay(t *testing.T) {
	run(t, func(t *testing.T, d door) {
		d.setUp("serves")
		d.succeed(deploy, deployment("1", ""))
		change := func(fields, mask string) string {
			return `{"deployedModel": {"id": "1", ` + fields + `}, "updateMask": "` + mask + `"}`
		}
		d.refused(mutate, change("", ""), ebb.InvalidArgument, "update_mask: is required")
		d.refused(mutate, change("", "dedicatedResources.machineSpec"), ebb.InvalidArgument, "cannot be changed")
		d.refused(mutate, change("", "dedicatedResources.minReplicaCount"), ebb.InvalidArgument, "dedicated_resources: is required")
		d.refused(mutate, change(`"automaticResources": {}`, "automaticResources.maxReplicaCount"), ebb.InvalidArgument, "cannot change to")
		d.refused(mutate, change(`"serviceAccount": "x"`, "serviceAccount"), ebb.InvalidArgument, "service_account: is not supported")
		d.refused(mutate, change(`"dedicatedResources": {"minReplicaCount": 2}`, "dedicatedResources.minReplicaCount"),
			ebb.InvalidArgument, "max_replica_count: must be at least")

		// What only Terraform can set outlives a change of the periods beside it.
		hold := ebb.Duration(time.Minute)
		d.Succeed(d.Change(deploymentName("1"), "scaling", ebb.Settings{Scaling: ebb.Scaling{ScaleToZero: &ebb.ScaleToZero{HoldTimeout: hold}}}))
		d.succeed(mutate, change(`"dedicatedResources": {"scaleToZeroSpec": {"idleScaledownPeriod": "300s"}}`,
			"dedicatedResources.minReplicaCount,dedicatedResources.scaleToZeroSpec"))
		equal(t, d.Get(deploymentName("1")).Scaling.ScaleToZero, &ebb.ScaleToZero{HoldTimeout: hold, IdleScaledownPeriod: 5 * hold})

		grow := change(`"dedicatedResources": {"minReplicaCount": 2, "maxReplicaCount": 2}`,
			"dedicatedResources.minReplicaCount,dedicatedResources.maxReplicaCount")
		d.ok(mutate, grow)
		d.refused(mutate, grow, ebb.FailedPrecondition, "already being changed")
	})
}

func TestResourcesReadBackAsTheyWereDeployed(t *testing.T) {
	run(t, func(t *testing.T, d door) {
		d.setUp("serves")
		for field, resources := range map[string]string{
			"automaticResources": `{"minReplicaCount": 1, "maxReplicaCount": 4}`,
			"dedicatedResources": `{
				"minReplicaCount": 2, "maxReplicaCount": 4, "requiredReplicaCount": 1, "spot": true,
				"autoscalingMetricSpecs": [{"metricName": "aiplatform.googleapis.com/prediction/online/accelerator/duty_cycle", "target": 70}],
				"machineSpec": {
					"machineType": "n1-standard-8", "acceleratorType": "NVIDIA_TESLA_T4", "acceleratorCount": 2,
					"reservationAffinity": {
						"reservationAffinityType": "SPECIFIC_RESERVATION", "key": "compute.googleapis.com/reservation-name",
						"values": ["projects/p/zones/us-east1-b/reservations/r"]
					}
				}
			}`,
		} {
			holds(t, d.succeed(deploy, fmt.Sprintf(`{"deployedModel": {"model": "%s/models/m", %q: %s}}`, here, field, resources)),
				"deployedModel."+field, resources)
		}
		holds(t, d.ok("GET models/m", ""), "deployedModels.#.endpoint", fmt.Sprintf(`["%[1]s/endpoints/e", "%[1]s/endpoints/e"]`, here))
	})
}

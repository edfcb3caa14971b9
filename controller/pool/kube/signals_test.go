//go:build cluster

package kube_test

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/kube"
	"github.com/ebb-serving/terraform-provider-ebb/controller/signals/pubsubtest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// startExporter runs a stand-in for dcgm-exporter, and returns its address.
func startExporter(t *testing.T) string {
	t.Helper()
	kubectl(t, "create", "namespace", "gpu-operator")
	kubectl(t, "apply", "--namespace=gpu-operator", "-f", manifests+"/dcgm-exporter.yaml")
	kubectl(t, "wait", "--namespace=gpu-operator", "--for=create", "serviceaccount/default", "--timeout=1m")
	apply(t, `{apiVersion: v1, kind: Pod, metadata: {name: dcgm, namespace: gpu-operator, labels: {app: dcgm}}, spec: {containers: [
		{name: dcgm, image: %q, env: [{name: AIP_HTTP_PORT, value: "9400"}], startupProbe: {tcpSocket: {port: 9400}, periodSeconds: 1, failureThreshold: 60}}]}}`,
		serverImage)
	kubectl(t, "wait", "--namespace=gpu-operator", "--for=condition=Ready", "pod/dcgm", "--timeout=2m")
	return pods(t, "gpu-operator", "app=dcgm")[0].Status.PodIP + ":9400"
}

// It is not parallel, because it needs one of the node's GPUs.
func TestPendingPodFallsThroughToAPoolWhereAllSevenSignalsAreRead(t *testing.T) {
	exporter, queue := startExporter(t), pubsubtest.Start(t)
	queue.Publish("one", "two", "three")
	c := rigtest.StartWithEnv(t, queue.Env(), "--scale-tick", "1s")
	nowhere, here := settings(t, apiServer), settings(t, apiServer)
	nowhere.NodeSelector, nowhere.PendingTimeout = ebb.Labels{"zone": "nowhere"}, ebb.Duration(time.Second)
	here.DCGMExporter = &ebb.DCGMExporter{Namespace: "gpu-operator", Labels: ebb.Labels{"app": "dcgm"}}
	rigtest.Create(c.API, ebb.KindPool, "nowhere", ebb.Pool{Kubernetes: &nowhere})
	rigtest.Create(c.API, ebb.KindPool, "here", ebb.Pool{Kubernetes: &here})

	var d ebb.DeployedModel
	d.Model = rigtest.Create(c.API, ebb.KindModel, "m", ebb.Model{Runtime: ebb.Runtime{Container: ebb.Container{Image: serverImage}}}).VersionName
	d.MachineSpec, d.Pools = &ebb.MachineSpec{MachineType: "custom-1-256", AcceleratorType: "NVIDIA_L4"}, []string{"nowhere", "here"}
	d.Scaling.MaxReplicaCount, d.Scaling.Metrics = 1, []ebb.Metric{pubsubtest.Metric(100)}
	for _, name := range []string{ebb.MetricCPU, ebb.MetricGPUDuty, ebb.MetricDCGM, ebb.MetricKVCache, ebb.MetricWaiting, ebb.MetricRequests} {
		d.Scaling.Metrics = append(d.Scaling.Metrics, ebb.Metric{Name: name, Target: 90})
	}
	endpoint := c.Endpoint("e")
	deployment := c.MustDeploy(endpoint, d)
	pod := pods(t, models, kube.PoolLabel+"=here")[0]

	await := func(metric string, least, most float64) {
		t.Helper()
		series := regexp.MustCompile(`(?m)^ebb_deployment_signal{.*"` + metric + `".*} (\S+)$`)
		rigtest.Eventually(t, func() error {
			c.Ask(endpoint)
			found := series.FindStringSubmatch(rigtest.Must(c.Send(http.MethodGet, "/metrics", ""))(t).Body)
			if found == nil {
				return fmt.Errorf("%s is unknown: %v", metric, c.Deployment(deployment).Status.Notes)
			}
			if value := rigtest.Must(strconv.ParseFloat(found[1], 64))(t); value < least || value > most {
				return fmt.Errorf("%s is %v, want from %v to %v", metric, value, least, most)
			}
			return nil
		})
	}
	server := pod.Status.PodIP + ":8080"
	call(t, http.MethodGet, server, "/export?page="+url.QueryEscape("vllm:kv_cache_usage_perc 0.25\nvllm:num_requests_waiting 7"))
	call(t, http.MethodGet, exporter, "/export?page="+url.QueryEscape(fmt.Sprintf(`
DCGM_FI_DEV_GPU_UTIL{gpu="0",UUID="GPU-0",container="server",namespace="other",pod=%[1]q} 99
DCGM_FI_DEV_GPU_UTIL{gpu="1",UUID="GPU-1",container="server",namespace=%[2]q,pod=%[1]q} 42`, pod.Name, models)))
	await(ebb.MetricGPUDuty, 42, 42)
	await(ebb.MetricDCGM, 42, 42)
	await(ebb.MetricKVCache, 25, 25)
	await(ebb.MetricWaiting, 7, 7)
	await(ebb.MetricBacklog, 3, 3)
	await(ebb.MetricRequests, 1, 1e6)
	await(ebb.MetricCPU, 0, 10)
	call(t, http.MethodGet, server, "/burn")
	await(ebb.MetricCPU, 20, 100)
	rigtest.Must(c.Finish(c.Undeploy(t.Context(), deployment)))(t)
}

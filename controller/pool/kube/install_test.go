//go:build cluster

package kube_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/kube"
	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// install applies the manifests, with the lab's image and a fast loop, and returns their Services' APIs.
func install(t *testing.T) (controllers, gateways *rigtest.API) {
	t.Helper()
	database := rigtest.Must(url.Parse(rigtest.StartPostgres(t).URL))(t)
	database.Host = forward(t, nodeIP+":0", database.Host)
	admin := "token-" + strings.Repeat(randomName(), 4)
	kubectl(t, "create", "secret", "generic", "ebb", "--namespace=ebb-system",
		"--from-literal=database-url="+database.String(), "--from-literal=admin-token="+admin, "--from-literal=gateway-token=gateway-"+admin,
		"--from-literal=secret-key="+strings.Repeat("A", 43)+"=")

	overlay := t.TempDir()
	settings := fmt.Appendf(nil, `
resources: [%q]
images: [{name: registry.example.com/ebb, newName: "%s/ebb", newTag: "1"}]
patches:
  - target: {kind: Deployment, name: ebb-controller}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --scale-tick=500ms}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --scale-window=2s}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --min-idle-period=1s}
`, rigtest.Must(filepath.Rel(overlay, manifests))(t), registryHost)
	if err := os.WriteFile(filepath.Join(overlay, "kustomization.yaml"), settings, 0o600); err != nil {
		t.Fatal(err)
	}
	kubectl(t, "apply", "--kustomize", overlay)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(try("", "get", "pods", "--all-namespaces"))
			t.Log(try("", "logs", "--namespace=ebb-system", "--selector=app.kubernetes.io/name", "--prefix", "--tail=60"))
		}
	})
	connect := func(name string) *rigtest.API {
		kubectl(t, "rollout", "status", "deployment/"+name, "--namespace=ebb-system", "--timeout=3m")
		address := "http://" + kubectl(t, "get", "service", name, "--namespace=ebb-system", "--output=jsonpath={.spec.clusterIP}") + ":8470"
		api := rigtest.Connect(t, rig.Credentials{Address: address, Token: admin})
		rigtest.Eventually(t, func() error {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second) // until kube-proxy has its rules, nothing answers
			defer cancel()
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", strings.TrimPrefix(address, "http://"))
			if err == nil {
				err = conn.Close()
			}
			return err
		})
		return api
	}
	return connect("ebb-controller"), connect("ebb-gateway")
}

func awaitMessage(t *testing.T, api *rigtest.API, deployment ebb.Name, parts ...string) {
	t.Helper()
	rigtest.Eventually(t, func() error {
		message := api.Deployment(deployment).Status.Message
		for _, part := range parts {
			if !strings.Contains(message, part) {
				return fmt.Errorf("%q is not in the message %q", part, message)
			}
		}
		return nil
	})
}

func TestInstalledEbbServesScalesSleepsAndSurvivesEvictions(t *testing.T) {
	t.Parallel()
	api, gateways := install(t)
	api.Secret("token", "which takes the key that the manifests mount")
	const endpoint = rigtest.Here + "/endpoints/chat"
	replicas := func() []core.Pod { return pods(t, models, kube.PoolLabel+"=cluster") }
	tf := api.Terraform(filepath.Join(rigtest.Root(), "examples", "kubernetes"))
	variables := fmt.Appendf(nil, `
kubernetes   = { ebb_image = %q, artifact_secret = %q, request_percent = 1, drain_timeout = "30s" }
container    = { image = %q }
artifact_uri = "s3://models/chat/"
idle_period  = "3s"`, ebbImage, bucket(t, map[string]string{"chat/model.safetensors": "weights"}), serverImage)
	if err := os.WriteFile(filepath.Join(tf.Dir, "terraform.tfvars"), variables, 0o600); err != nil {
		t.Fatal(err)
	}

	t.Log("three replicas are asked of a node with two GPUs")
	rigtest.Contains(t, rigtest.Run(t, tf, "apply", "-auto-approve", "-var=min_replica_count=3"), "Partial deployment")
	deployment := rigtest.Must(client.List[ebb.DeployedModel](t.Context(), api.Client, endpoint+"/deployedModels"))(t)[0].Name
	awaitMessage(t, api, deployment, "2 of 3 replicas ready", "Insufficient nvidia.com/gpu")
	rigtest.Contains(t, rigtest.Must(gateways.Predict(endpoint, `{"instances": [1]}`))(t).Body, `["weights"]`)
	checkNetworkPolicy(t, replicas()[0])

	t.Log("with no traffic, no Pod is left")
	rigtest.Run(t, tf, "apply", "-auto-approve")
	api.AwaitReplicas(deployment, 0)
	if left := replicas(); len(left) > 0 {
		t.Fatalf("Pod %s is left", left[0].Name)
	}

	t.Log("a request wakes it, and load takes both GPUs")
	gateways.Ask(endpoint)
	finish := gateways.Load(endpoint)
	awaitReady := func(not string) {
		t.Helper()
		rigtest.Eventually(t, func() error {
			evicted := slices.ContainsFunc(replicas(), func(pod core.Pod) bool { return pod.Name == not })
			if status := api.Deployment(deployment).Status; status.AvailableReplicaCount != 2 || evicted {
				return fmt.Errorf("the status is %+v", status)
			}
			return nil
		})
	}
	awaitReady("")

	t.Log("a replica is evicted while every controller and gateway is replaced")
	serving := slices.DeleteFunc(replicas(), func(pod core.Pod) bool { return pod.Spec.NodeName == "" })
	evict(t, serving[0])
	kubectl(t, "rollout", "restart", "deployment", "--namespace=ebb-system")
	kubectl(t, "rollout", "status", "deployment", "--namespace=ebb-system", "--timeout=3m")
	awaitReady(serving[0].Name)
	finish(0)
	if !slices.ContainsFunc(replicas(), func(pod core.Pod) bool { return pod.UID == serving[1].UID }) {
		t.Error("the new controllers did not keep the other replica")
	}

	rigtest.Run(t, tf, "plan", "-detailed-exitcode")
	rigtest.Run(t, tf, "apply", "-auto-approve", "-destroy")
	if left := replicas(); len(left) > 0 {
		t.Errorf("destroy left Pod %s", left[0].Name)
	}
}

// checkNetworkPolicy matches the policy's selectors against the real Pods. The lab's network does not enforce it.
func checkNetworkPolicy(t *testing.T, replica core.Pod) {
	t.Helper()
	var policy struct {
		Spec struct {
			PodSelector meta.LabelSelector
			Ingress     []struct {
				From []struct{ NamespaceSelector, PodSelector meta.LabelSelector }
			}
		}
	}
	if err := json.Unmarshal([]byte(kubectl(t, "get", "networkpolicy", "only-gateways", "--namespace", models, "--output=json")), &policy); err != nil {
		t.Fatal(err)
	}
	from := policy.Spec.Ingress[0].From[0]
	namespace := kubectl(t, "get", "namespaces", "--selector", meta.FormatLabelSelector(&from.NamespaceSelector), "--output=jsonpath={..metadata.name}")
	covered := pods(t, models, meta.FormatLabelSelector(&policy.Spec.PodSelector))
	admitted := pods(t, namespace, meta.FormatLabelSelector(&from.PodSelector))
	if len(admitted) != 4 || !slices.ContainsFunc(covered, func(pod core.Pod) bool { return pod.Name == replica.Name }) {
		t.Errorf("the policy covers %d Pods, and admits %d in %q", len(covered), len(admitted), namespace)
	}

	policy.Spec.PodSelector = meta.LabelSelector{}
	if err := json.Unmarshal([]byte(kubectl(t, "get", "networkpolicy", "no-metadata-service", "--namespace", models, "--output=json")), &policy); err != nil {
		t.Fatal(err)
	}
	confined := pods(t, models, meta.FormatLabelSelector(&policy.Spec.PodSelector))
	if !slices.ContainsFunc(confined, func(pod core.Pod) bool { return pod.Name == replica.Name }) {
		t.Errorf("a Pod with the labels %v can reach the metadata service", replica.Labels)
	}
}

//go:build cluster

package kube_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	core "k8s.io/api/core/v1"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/pooltest"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/witness"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func TestContract(t *testing.T) {
	t.Parallel()
	pooltest.Contract(t, pooltest.Subject{
		Open: func(t *testing.T) (pool.Pool, func() pool.Pool) {
			s := open(t)
			s.settings.NodeLabels = &ebb.NodeLabels{} // or a deadline would ask for a flex-start node
			return s, s.reopen
		},
		Serves: ebb.Container{Image: serverImage}, Crashes: ebb.Container{Image: serverImage, Args: []string{"crash"}},
		Missing: ebb.Container{Command: []string{"/server"}},
	})
}

func TestServerGetsItsArtifactAndEnvironmentAndNoCredentials(t *testing.T) {
	t.Parallel()
	s := open(t)
	s.settings.ArtifactSecret = bucket(t, map[string]string{"chat/model.safetensors": "weights", "chat/old.bin": "unwanted"})
	s.settings.ImagePullSecrets = []string{"registry"}
	kubectl(t, "create", "secret", "docker-registry", "registry", "--namespace", models,
		"--docker-server", registryHost, "--docker-username=ci", "--docker-password", password)
	spec := running("a", "serve", "$(NOTE)", "$$(NOTE)")
	spec.Version.ArtifactURI = "s3://models/chat/"
	model := &spec.Version.Container
	model.Image, model.Port, model.SharedMemorySizeMB = privateImage, 9000, 16
	model.Env, model.Artifact = []ebb.EnvVar{{Name: "NOTE", Value: "$$5 on $(AIP_HTTP_PORT)"}}, &ebb.ArtifactOptions{Exclude: []string{"*.bin"}}
	model.HealthProbe = &ebb.Probe{Exec: []string{"/server", "exists", "$(AIP_STORAGE_URI)/model.safetensors"}, Timeout: ebb.Duration(time.Minute)}
	status := s.run(spec, pool.Ready)

	reply := call(t, http.MethodPost, status.Address, "/")
	rigtest.Contains(t, reply, `["weights"]`, `"serve","$5 on 9000","$(NOTE)"`, "NOTE=$5 on 9000", "AIP_STORAGE_URI=/mnt/models", "NVIDIA_VISIBLE_DEVICES=void")
	if strings.Contains(reply, "AWS_") {
		t.Errorf("the server has the download's credentials: %s", reply)
	}
	for path, want := range map[string]string{
		"/read?file=/mnt/models/old.bin":                                 "no such file",
		"/write?file=/mnt/models/new":                                    "read-only file system",
		"/read?file=/var/run/secrets/kubernetes.io/serviceaccount/token": "no such file",
		"/read?file=/proc/mounts":                                        "size=16384k",
	} {
		rigtest.Contains(t, call(t, http.MethodGet, status.Address, path), want)
	}
	if err := witness.Check(t.Context(), status.Witness, "a"); err != nil {
		t.Error(err)
	}
}

func TestPoolGrantsATokenAndAVolumeAndAFileKeepsItsName(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(lab, "weights")
	if err := errors.Join(os.Mkdir(dir, 0o755), os.WriteFile(filepath.Join(dir, "shared.txt"), []byte("from the claim"), 0o644)); err != nil {
		t.Fatal(err)
	}
	apply(t, `
{apiVersion: v1, kind: PersistentVolume, metadata: {name: weights},
 spec: {capacity: {storage: 1Mi}, accessModes: [ReadOnlyMany], hostPath: {path: %q}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: weights, namespace: %s},
 spec: {volumeName: weights, accessModes: [ReadOnlyMany], resources: {requests: {storage: 1Mi}}}}`, dir, models)
	s := open(t)
	s.settings.MountToken, s.settings.VolumeClaims = true, map[string]string{"weights": "/mnt/weights"}
	s.settings.ArtifactSecret = bucket(t, map[string]string{"chat.gguf": "one file"})
	spec := running("a")
	spec.Version.ArtifactURI = "s3://models/chat.gguf"
	address := s.run(spec, pool.Ready).Address
	rigtest.Contains(t, call(t, http.MethodPost, address, "/"), "AIP_STORAGE_URI=/mnt/models/chat.gguf")
	for file, want := range map[string]string{
		"/mnt/models/chat.gguf": "one file", "/mnt/weights/shared.txt": "from the claim", "/var/run/secrets/kubernetes.io/serviceaccount/namespace": models,
	} {
		rigtest.Contains(t, call(t, http.MethodGet, address, "/read?file="+file), want)
	}
}

func TestStatusSaysWhyAPodDoesNotServe(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		change func(*subject, *pool.Spec)
		want   pool.Status // its message is a part of the real one
	}{
		"no such image": {
			func(_ *subject, spec *pool.Spec) { spec.Version.Container.Image = registryHost + "/absent:1" },
			pool.Status{Phase: pool.Exited, Message: "cannot pull " + registryHost + "/absent:1", Hopeless: true},
		},
		"no password for the image": {
			func(_ *subject, spec *pool.Spec) { spec.Version.Container.Image = registryHost + "/private:2" },
			pool.Status{Phase: pool.Exited, Message: "cannot pull", Hopeless: true},
		},
		"the registry is down": {
			func(_ *subject, spec *pool.Spec) { spec.Version.Container.Image = downImage },
			pool.Status{Phase: pool.Starting, Message: "503 Service Unavailable"},
		},
		"no such program": {
			func(_ *subject, spec *pool.Spec) { spec.Version.Container.Command = []string{"absent"} },
			pool.Status{Phase: pool.Exited, Message: "executable file not found", Hopeless: true},
		},
		"no such artifact": {
			func(s *subject, spec *pool.Spec) {
				s.settings.ArtifactSecret, spec.Version.ArtifactURI = bucket(s.t, nil), "s3://models/absent/"
			},
			pool.Status{Phase: pool.Exited, Message: "cannot download s3://models/absent/: there is no such object", Hopeless: true},
		},
		"no such secret": {
			func(s *subject, spec *pool.Spec) {
				s.settings.ArtifactSecret, spec.Version.ArtifactURI = "absent", "s3://models/chat/"
			},
			pool.Status{Phase: pool.Starting, Message: `secret "absent" not found`},
		},
		"out of memory": {
			func(_ *subject, spec *pool.Spec) {
				spec.Machine, spec.Version.Container.Args = ebb.MachineSpec{MachineType: "custom-1-64"}.Machine(), []string{"hog"}
			},
			pool.Status{Phase: pool.Exited, Message: "it ran out of memory at its machine type's 64 MB"},
		},
		"listening on loopback": {
			func(_ *subject, spec *pool.Spec) { spec.Version.Container.Args = []string{"loopback"} },
			pool.Status{Phase: pool.Starting, Message: "connection refused"},
		},
		"a liveness probe that fails": {
			func(_ *subject, spec *pool.Spec) {
				spec.Version.Container.LivenessProbe = &ebb.Probe{Exec: []string{"/server", "exists", "/absent"}, Period: ebb.Duration(time.Second)}
			},
			pool.Status{Phase: pool.Exited, Message: "its node ended it: Liveness probe failed"},
		},
		"no spot node": {
			func(s *subject, spec *pool.Spec) {
				s.settings.PendingTimeout, spec.Spot = ebb.Duration(8*time.Second), true
			},
			pool.Status{Phase: pool.Exited, Message: "no node after 8s: 0/1 nodes are available: 1 node(s) didn't match Pod's node affinity/selector", Refused: true},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, spec := open(t), running("a")
			c.change(s, &spec)
			s.launch(spec)
			if got := s.await("a", says(c.want.Message)); got.Phase != c.want.Phase || got.Hopeless != c.want.Hopeless || got.Refused != c.want.Refused {
				t.Errorf("got %+v", got)
			}
		})
	}
}

func TestClusterThatSaysNoIsFullOrUnfit(t *testing.T) {
	t.Parallel()
	s := open(t)
	apply(t, `
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: rationed}, value: 0}
---
{apiVersion: v1, kind: ResourceQuota, metadata: {name: rationed, namespace: %s},
 spec: {hard: {pods: 0}, scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [rationed]}]}}}`, models)
	kubectl(t, "wait", "--for=jsonpath={.status.used.pods}=0", "resourcequota/rationed", "--namespace", models, "--timeout=1m")
	usual := s.settings
	for want, c := range map[string]struct {
		change func(*ebb.KubernetesPool)
		never  bool
	}{
		"the Pod is forbidden: exceeded quota: rationed":             {func(p *ebb.KubernetesPool) { p.PriorityClass = "rationed" }, false},
		`cannot list resource "pods" in API group "" in the namespa`: {func(p *ebb.KubernetesPool) { p.Namespace = "ebb-system" }, true},
		`serviceaccount "absent" not found`:                          {func(p *ebb.KubernetesPool) { p.ServiceAccount = "absent" }, true},
	} {
		s.settings = usual
		c.change(&s.settings)
		err := s.Launch(t.Context(), running("a"))
		if refusal, ok := errors.AsType[*pool.Refusal](err); !ok || refusal.Never != c.never || !strings.Contains(refusal.Reason, want) {
			t.Errorf("got %#v, want %q", err, want)
		}
	}
}

func TestEvictedPodServesUntilItIsStopped(t *testing.T) {
	t.Parallel()
	s := open(t)
	s.run(running("a"), pool.Ready)
	evict(t, s.pods()[0])
	status := s.await("a", func(s pool.Status) bool { return s.Leaving != "" })
	if left := time.Until(status.LeaveBy); !strings.Contains(status.Leaving, "evicted") || left <= 0 || left > ebb.DefaultDrainTimeout/2 {
		t.Errorf("got %+v", status)
	}

	// By the time that another Pod has started, the kubelet has long begun to end this one.
	s.run(running("b"), pool.Ready)
	events := kubectl(t, "get", "events", "--namespace", models, "--field-selector", "involvedObject.name="+s.pods()[0].Name)
	rigtest.Contains(t, events, "Stopping container server")
	s.reopen()
	status = s.await("a", func(pool.Status) bool { return true })
	if status.Phase != pool.Ready || status.Leaving == "" || witness.Check(t.Context(), status.Witness, "a") != nil {
		t.Errorf("the next controller finds it %+v", status)
	}
	rigtest.Contains(t, call(t, http.MethodPost, status.Address, "/"), "predictions")

	rigtest.Must(s.Stop(t.Context(), "a", ebb.DefaultDrainTimeout))(t)
	if time.Now().After(status.LeaveBy) || len(s.pods()) != 1 {
		t.Error("stopping it did not end the hold")
	}
}

func TestDeadlineCountsTheWaitForANodeAndNeedsNoController(t *testing.T) {
	t.Parallel()
	s, spec := open(t), running("a")
	s.settings.NodeLabels = &ebb.NodeLabels{FlexStart: ebb.Labels{"rented": "briefly"}}
	spec.Deadline = time.Now().Add(25 * time.Second)
	s.launch(spec)
	s.await("a", says("waiting for a node: 0/1 nodes"))
	<-time.After(time.Until(spec.Deadline.Add(-15 * time.Second))) // this wait is what is being tested
	kubectl(t, "label", "node", "node1", "rented=briefly")
	rigtest.Eventually(t, func() error {
		if allowed := *s.pods()[0].Spec.ActiveDeadlineSeconds; allowed > 16 {
			return fmt.Errorf("the Pod may run for %d s", allowed)
		}
		return nil
	})
	s.Close()
	kubectl(t, "wait", "--for=jsonpath={.status.phase}="+string(core.PodFailed), "pod/"+s.pods()[0].Name, "--namespace", models, "--timeout=1m")
	s.reopen()
	s.await("a", says("deadline"))
}

func TestLogOfMoreThanIsKeptEndsWithItsNewestLine(t *testing.T) {
	t.Parallel()
	s := open(t)
	address, padding := s.run(running("a"), pool.Ready).Address, strings.Repeat("x", 100<<10)
	for _, line := range append(slices.Repeat([]string{padding}, 12), "newest") {
		call(t, http.MethodGet, address, "/log?line="+line)
	}
	rigtest.Eventually(t, func() error {
		if log := strings.Join(rigtest.Must(s.Logs(t.Context(), "a", 100))(t).Lines(), "\n"); !strings.HasSuffix(log, "newest") || len(log) > 1<<20 {
			return fmt.Errorf("it has %d bytes, and ends with %q", len(log), log[max(len(log)-20, 0):])
		}
		return nil
	})
}

func TestTPUMachineGetsItsChipAndTheNextWaits(t *testing.T) {
	t.Parallel()
	s, spec := open(t), running("a")
	spec.Machine = ebb.MachineSpec{MachineType: "ct5lp-hightpu-1t"}.Machine()
	s.run(spec, pool.Ready)
	spec.ID = "b"
	s.launch(spec)
	s.await("b", says("Insufficient google.com/tpu"))
}

func TestInstallationsInOneNamespaceLeaveEachOtherAlone(t *testing.T) {
	t.Parallel()
	one, other := open(t), open(t)
	one.run(running("a"), pool.Ready)
	if ids := rigtest.Must(other.reopen().List(t.Context()))(t); len(ids) > 0 {
		t.Errorf("the other installation has %v", ids)
	}
	other.launch(running("a"))
	rigtest.Must(other.Stop(t.Context(), "a", 0))(t)
	if mine := one.pods(); len(mine) != 1 || mine[0].DeletionTimestamp != nil {
		t.Errorf("the first installation is left with %+v", mine)
	}
}

func TestReplicasOfAnUnreachableClusterAreNotTakenForGone(t *testing.T) {
	t.Parallel()
	s := open(t)
	before := s.run(running("a"), pool.Ready)

	address := rigtest.FreeAddress(t)
	place := settings(t, address).Cluster
	s.cfg.Pools, s.cfg.Replicas = nil, []ebb.Replica{{ID: "a", Cluster: &place, PodAddress: before.Address}, {ID: "b", Cluster: &place}}
	s.reopen()
	if status := s.await("a", says("cannot be reached")); status.Phase != pool.Ready || witness.Check(t.Context(), status.Witness, "a") != nil {
		t.Errorf("the one that was ready is %+v", status)
	}
	if status := s.await("b", says("cannot be reached")); status.Phase != pool.Unhealthy {
		t.Errorf("the one that was not ready is %+v", status)
	}
	forward(t, address, apiServer)
	if after := s.await("a", func(s pool.Status) bool { return s.Message == "" }); after.Phase != pool.Ready || after.Address != before.Address {
		t.Errorf("it is %+v, and was at %s", after, before.Address)
	}
	pooltest.Await(t, s, "b", pool.Exited)
	rigtest.Must(s.Stop(t.Context(), "a", 0))(t)
}

func TestServiceAccountCanDoNoMoreThanRunPods(t *testing.T) {
	t.Parallel()
	for _, action := range []string{
		"get secrets --namespace ebb-models", "create pods --subresource exec --namespace ebb-models", "delete networkpolicies --namespace ebb-models",
		"create pods --namespace ebb-system", "list pods --namespace default", "get nodes --subresource proxy",
	} {
		answer, _ := try("", strings.Fields("auth can-i --as system:serviceaccount:ebb-system:ebb-controller "+action)...) // "no" is a failure too
		if answer != "no" {
			t.Errorf("can it %s? %q", action, answer)
		}
	}
}

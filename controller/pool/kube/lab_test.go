//go:build cluster

package kube_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	core "k8s.io/api/core/v1"

	"github.com/ebb-serving/terraform-provider-ebb/controller/artifact/artifacttest"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/kube"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/pooltest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/lab/images"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// What cluster.sh and the manifests set up.
const (
	nodeIP       = "10.99.0.1"
	apiServer    = "127.0.0.1:6443"
	registryHost = "127.0.0.1:5000"
	models       = "ebb-models"

	ebbImage    = registryHost + "/ebb:1"
	serverImage = registryHost + "/server:1"
	// privateImage takes a password, and downImage is in a registry that is having a bad day.
	privateImage = registryHost + "/private:1"
	downImage    = registryHost + "/down:1"
	password     = "registry-secret"
)

var (
	lab       = os.Getenv("EBB_LAB")
	manifests = filepath.Join(rigtest.Root(), "examples", "install", "kubernetes")
	// token is that of the manifests' ServiceAccount. Ebb never has any other.
	token string
)

func TestMain(m *testing.M) {
	if lab == "" {
		log.Fatal("run these tests with make test-cluster, which gives them a cluster of their own")
	}
	serveImages()
	must(try("", "patch", "node", "node1", "--subresource=status", "--type=merge", "--patch", `{"status": {
		"capacity": {"nvidia.com/gpu": "2", "google.com/tpu": "1"}, "allocatable": {"nvidia.com/gpu": "2", "google.com/tpu": "1"}}}`))
	must(try("", "label", "node", "node1", "cloud.google.com/gke-accelerator=nvidia-l4",
		"cloud.google.com/gke-tpu-accelerator=tpu-v5-lite-podslice", "cloud.google.com/gke-tpu-topology=1x1"))
	must(try("", "apply", "-f", manifests+"/namespaces.yaml", "-f", manifests+"/rbac.yaml"))
	must(try("", "wait", "--for=create", "serviceaccount/default", "--namespace", models, "--timeout=2m"))
	token = must(try("", "create", "token", "ebb-controller", "--namespace", "ebb-system"))
	m.Run()
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func serveImages() {
	store := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	listener := must(net.Listen("tcp", registryHost))
	go func() {
		log.Fatal(http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch _, given, _ := r.BasicAuth(); {
			case strings.HasPrefix(r.URL.Path, "/v2/down/"):
				w.WriteHeader(http.StatusServiceUnavailable)
			case strings.HasPrefix(r.URL.Path, "/v2/private/") && given != password:
				w.Header().Set("WWW-Authenticate", `Basic realm="lab"`)
				w.WriteHeader(http.StatusUnauthorized)
			default:
				r.URL.Path = strings.Replace(r.URL.Path, "/v2/private/", "/v2/server/", 1)
				store.ServeHTTP(w, r)
			}
		})))
	}()
	push := func(tag string, files map[string]string, config v1.Config) {
		must(0, remote.Write(must(name.NewTag(tag)), must(images.New(files, config))))
	}
	server := map[string]string{"server": filepath.Join(lab, "server")}
	push(registryHost+"/pause:1", server, v1.Config{Entrypoint: []string{"/server", "pause"}})
	push(serverImage, server, v1.Config{Entrypoint: []string{"/server"}, User: "1000"})

	// With no base image to be had, it brings this machine's C library along.
	program := must(rigtest.BuildEbb())
	files := map[string]string{"ebb": program}
	for _, library := range regexp.MustCompile(`/\S+`).FindAllString(string(must(exec.Command("ldd", program).Output())), -1) {
		files[library[1:]] = library
	}
	push(ebbImage, files, v1.Config{Entrypoint: []string{"/ebb"}, User: "65532:65532", Env: []string{"HOME=/data"}})
}

// try runs kubectl as the admin, who sees the cluster independently of the code under test.
func try(input string, args ...string) (string, error) {
	var problems strings.Builder
	cmd := exec.Command("kubectl", args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &problems
	output, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", cmd, err, &problems)
	}
	return strings.TrimSpace(string(output)), err
}

func kubectl(t testing.TB, args ...string) string {
	t.Helper()
	return rigtest.Must(try("", args...))(t)
}

func apply(t *testing.T, format string, args ...any) {
	t.Helper()
	rigtest.Must(try(fmt.Sprintf(format, args...), "apply", "-f", "-"))(t)
}

func pods(t testing.TB, namespace, selector string) []core.Pod {
	t.Helper()
	var list core.PodList
	if err := json.Unmarshal([]byte(kubectl(t, "get", "pods", "--namespace", namespace, "--selector", selector, "--output=json")), &list); err != nil {
		t.Fatal(err)
	}
	return list.Items
}

// evict does what kubectl drain does to each Pod.
func evict(t *testing.T, pod core.Pod) {
	t.Helper()
	eviction := fmt.Sprintf(`{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": %q}}`, pod.Name)
	rigtest.Must(try(eviction, "create", "--raw", "/api/v1/namespaces/"+pod.Namespace+"/pods/"+pod.Name+"/eviction", "-f", "-"))(t)
}

// forward passes connections on until the test ends, and returns the address that it listens at.
func forward(t testing.TB, from, to string) string {
	t.Helper()
	listener := rigtest.Must(net.Listen("tcp", from))(t)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			in, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer in.Close()
				if out, err := net.Dial("tcp", to); err == nil {
					go func() {
						_, _ = io.Copy(out, in)
						_ = out.Close()
					}()
					_, _ = io.Copy(in, out)
				}
			}()
		}
	}()
	return listener.Addr().String()
}

func randomName() string { return strings.ToLower(rand.Text()[:8]) }

// bucket serves files as s3://models, and returns the Secret with which a Pod finds them.
func bucket(t testing.TB, files map[string]string) (secret string) {
	t.Helper()
	loopback := strings.TrimPrefix(artifacttest.Start(t, files).URL, "http://")
	secret = "bucket-" + randomName()
	kubectl(t, "create", "secret", "generic", secret, "--namespace", models, "--from-literal=AWS_ENDPOINT_URL=http://"+forward(t, nodeIP+":0", loopback),
		"--from-literal=AWS_REGION=us-east-1", "--from-literal=AWS_ACCESS_KEY_ID=test", "--from-literal=AWS_SECRET_ACCESS_KEY=test",
		"--from-literal=AWS_EC2_METADATA_DISABLED=true")
	return secret
}

// settings returns a pool that reaches an API server with the ServiceAccount's token. Its Pods request little, so that
// machines of any size fit the node.
func settings(t testing.TB, server string) ebb.KubernetesPool {
	t.Helper()
	file := filepath.Join(t.TempDir(), "kubeconfig")
	config := fmt.Appendf(nil, `
contexts: [{name: lab, context: {cluster: lab, user: ebb}}]
clusters: [{name: lab, cluster: {server: "https://%s", certificate-authority: %q}}]
users: [{name: ebb, user: {token: %q}}]`, server, filepath.Join(lab, "tls.crt"), token)
	if err := os.WriteFile(file, config, 0o600); err != nil {
		t.Fatal(err)
	}
	return ebb.KubernetesPool{Cluster: ebb.Cluster{Kubeconfig: file, Context: "lab", Namespace: models}, EbbImage: ebbImage, RequestPercent: 1}
}

// subject is an installation of its own, with one pool. It stops its replicas when the test ends.
type subject struct {
	*kube.Pool
	t        testing.TB
	cfg      kube.Config
	settings ebb.KubernetesPool
}

func open(t testing.TB) *subject {
	t.Helper()
	s := &subject{t: t, settings: settings(t, apiServer)}
	s.cfg = kube.Config{Installation: randomName(), Pools: []ebb.Pool{{Kubernetes: &s.settings}}, Log: slog.New(slog.NewTextHandler(t.Output(), nil))}
	records := new(pooltest.Records)
	records.Restore(new(pooltest.Records)) // these tests keep no record of a replica, so a Pod that is found late must be spared
	s.cfg.Records = records
	s.Pool = kube.Open(s.cfg)
	t.Cleanup(func() {
		ctx := context.WithoutCancel(t.Context())
		for _, id := range rigtest.Must(s.List(ctx))(t) {
			_, err := s.Stop(ctx, id, 0)
			if err = errors.Join(err, s.Release(ctx, id)); err != nil {
				t.Error(err)
			}
		}
		s.Close()
		if left := s.pods(); len(left) > 0 {
			t.Errorf("Pod %s is left", left[0].Name)
		}
	})
	return s
}

func (s *subject) reopen() pool.Pool {
	s.Close()
	s.Pool = kube.Open(s.cfg)
	return s
}

func (s *subject) Launch(ctx context.Context, spec pool.Spec) error {
	spec.Settings.Kubernetes = &s.settings
	return s.Pool.Launch(ctx, spec)
}

func (s *subject) pods() []core.Pod {
	s.t.Helper()
	return pods(s.t, models, kube.InstallationLabel+"="+s.cfg.Installation)
}

func running(id string, args ...string) pool.Spec {
	return pooltest.Spec(id, ebb.Container{Image: serverImage, Args: args})
}

func (s *subject) launch(spec pool.Spec) {
	s.t.Helper()
	if err := s.Launch(s.t.Context(), spec); err != nil {
		s.t.Fatal(err)
	}
}

func (s *subject) run(spec pool.Spec, phase pool.Phase) pool.Status {
	s.t.Helper()
	s.launch(spec)
	return s.await(spec.ID, func(status pool.Status) bool { return status.Phase == phase })
}

// await returns a replica's first status that passes a test.
func (s *subject) await(id string, test func(pool.Status) bool) (last pool.Status) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), rigtest.Patience)
	defer cancel()
	for last = range s.Watch(ctx, id) {
		if test(last) {
			return last
		}
	}
	s.t.Fatalf("replica %s stayed %+v", id, last)
	return last
}

func says(part string) func(pool.Status) bool {
	return func(s pool.Status) bool { return strings.Contains(s.Message, part) }
}

// call asks the server in a Pod.
func call(t *testing.T, method, address, path string) string {
	t.Helper()
	resp, err := http.DefaultClient.Do(rigtest.Must(http.NewRequestWithContext(t.Context(), method, "http://"+address+path, nil))(t))
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	return string(rigtest.Must(io.ReadAll(resp.Body))(t))
}

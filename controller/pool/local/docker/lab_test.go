//go:build hosts

package docker_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/ebb-serving/terraform-provider-ebb/controller/gpu"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/pooltest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/lab/images"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

const user, password = "ci", "registry-secret"

var (
	stored = registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	// image runs testdata/server. It is in a registry that takes the credentials in DOCKER_CONFIG.
	image string
	// stalls holds a channel for each repository whose pulls hang until that is closed.
	stalls sync.Map
)

func TestMain(m *testing.M) {
	if os.Getenv("EBB_LAB_SERVER") == "" {
		log.Fatal("run these tests with internal/lab/docker.sh, which gives them a Docker engine of their own")
	}
	server := httptest.NewServer(http.HandlerFunc(serveRegistry))
	defer server.Close()
	address, dir := server.Listener.Addr().String(), os.Getenv("DOCKER_CONFIG")
	config := fmt.Appendf(nil, `{"auths": {%q: {"auth": %q}}}`, address, base64.StdEncoding.EncodeToString([]byte(user+":"+password)))
	check(os.MkdirAll(dir, 0o700))
	check(os.WriteFile(filepath.Join(dir, "config.json"), config, 0o600))
	image = address + "/server:1"
	push(image)
	m.Run()
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func serveRegistry(w http.ResponseWriter, r *http.Request) {
	if u, p, _ := r.BasicAuth(); u != user || p != password {
		w.Header().Set("WWW-Authenticate", `Basic realm="lab"`)
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	repository, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/v2/"), "/")
	if resumed, ok := stalls.Load(repository); ok {
		select {
		case <-resumed.(chan struct{}):
		case <-r.Context().Done():
		}
	}
	stored.ServeHTTP(w, r)
}

// serverImage runs as a user other than root, and its program has the name that the example runs.
var serverImage = sync.OnceValue(func() v1.Image {
	img, err := images.New(map[string]string{"vllm": os.Getenv("EBB_LAB_SERVER")},
		v1.Config{Entrypoint: []string{"vllm"}, Cmd: []string{"default"}, User: "1000", Env: []string{"PATH=/", "NVIDIA_VISIBLE_DEVICES=all"}})
	check(err)
	return img
})

func push(tag string) {
	ref, err := name.NewTag(tag)
	check(err)
	check(remote.Write(ref, serverImage(), remote.WithAuth(&authn.Basic{Username: user, Password: password})))
}

// cli runs the docker command, which sees the containers independently of the code under test.
func cli(t testing.TB, args ...string) string {
	t.Helper()
	output, err := exec.Command("docker", args...).CombinedOutput()
	if err != nil {
		t.Fatalf("docker %s: %v\n%s", strings.Join(args, " "), err, output)
	}
	return strings.TrimSpace(string(output))
}

// host is a local pool that stops its replicas when the test ends.
type host struct {
	*local.Host
	t   *testing.T
	cfg local.Config
}

func open(t *testing.T) *host {
	t.Helper()
	var cfg local.Config
	cfg.Dir, cfg.Supervisor, cfg.Log = t.TempDir(), []string{rigtest.Ebb(t), "supervise"}, slog.New(slog.NewTextHandler(t.Output(), nil))
	cfg.GPUs = new(gpu.None("this test needs none"))
	h := &host{rigtest.Must(local.Open(cfg))(t), t, cfg}
	t.Cleanup(func() {
		ctx := context.WithoutCancel(t.Context())
		for _, id := range rigtest.Must(h.List(ctx))(t) {
			rigtest.Must(h.Stop(ctx, id, 0))(t)
		}
		h.Close()
		h.wantContainers(0)
	})
	return h
}

func (h *host) reopen() pool.Pool {
	h.Close()
	h.Host = rigtest.Must(local.Open(h.cfg))(h.t)
	return h
}

func running(id string, args ...string) pool.Spec {
	return pooltest.Spec(id, ebb.Container{Image: image, Args: args})
}

func (h *host) launch(spec pool.Spec) {
	h.t.Helper()
	if err := h.Launch(h.t.Context(), spec); err != nil {
		h.t.Fatal(err)
	}
}

func (h *host) run(spec pool.Spec, phase pool.Phase) pool.Status {
	h.t.Helper()
	h.launch(spec)
	return pooltest.Await(h.t, h, spec.ID, phase)
}

func (h *host) awaitMessage(id, part string) (last pool.Status) {
	h.t.Helper()
	ctx, cancel := context.WithTimeout(h.t.Context(), rigtest.Patience)
	defer cancel()
	for last = range h.Watch(ctx, id) {
		if strings.Contains(last.Message, part) {
			return last
		}
	}
	h.t.Fatalf("replica %s is %+v, and never said %q", id, last, part)
	return last
}

func (h *host) owner() string {
	token, _ := os.ReadFile(filepath.Join(h.cfg.Dir, "owner")) // a host that has run no container has none
	return "ebb.owner=" + string(token) + ":" + h.cfg.Dir
}

func (h *host) containers() []string {
	return strings.Fields(cli(h.t, "ps", "--all", "--format", "{{.Names}}", "--filter", "label="+h.owner()))
}

func (h *host) wantContainers(n int) {
	h.t.Helper()
	rigtest.Eventually(h.t, func() error {
		if names := h.containers(); len(names) != n {
			return fmt.Errorf("the host has the containers %v, want %d", names, n)
		}
		return nil
	})
}

func (h *host) log(id string) string {
	return strings.Join(rigtest.Must(h.Logs(h.t.Context(), id, 20))(h.t).Lines(), "\n")
}

func (h *host) awaitLog(id, part string) {
	h.t.Helper()
	rigtest.Eventually(h.t, func() error {
		if log := h.log(id); !strings.Contains(log, part) {
			return fmt.Errorf("%q is not in the log: %.500s", part, log)
		}
		return nil
	})
}

// call asks the server in a replica.
func call(t *testing.T, s pool.Status, method, path string) string {
	t.Helper()
	resp, err := http.DefaultClient.Do(rigtest.Must(http.NewRequestWithContext(t.Context(), method, "http://"+s.Address+path, nil))(t))
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	return string(rigtest.Must(io.ReadAll(resp.Body))(t))
}

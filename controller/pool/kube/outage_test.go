package kube

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/pooltest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// serveAPI returns the place of a stand-in API server. Its kubeconfig is as a Windows editor saves it.
func serveAPI(t *testing.T, handler http.HandlerFunc) ebb.Cluster {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	place := ebb.Cluster{Kubeconfig: filepath.Join(t.TempDir(), "config"), Namespace: "models"}
	config := "\ufeffcurrent-context: c\r\ncontexts: [{name: c, context: {cluster: c}}]\r\nclusters: [{name: c, cluster: {server: %q}}]\r\n"
	if err := os.WriteFile(place.Kubeconfig, fmt.Appendf(nil, config, server.URL), 0o600); err != nil {
		t.Fatal(err)
	}
	return place
}

func openOn(t *testing.T, replicas ...ebb.Replica) *Pool {
	t.Helper()
	return openWith(t, Config{Replicas: replicas, Records: new(pooltest.Records)})
}

func openWith(t *testing.T, cfg Config) *Pool {
	t.Helper()
	cfg.Installation, cfg.Log = "i", slog.New(slog.NewTextHandler(t.Output(), nil))
	p := Open(cfg)
	t.Cleanup(p.Close)
	return p
}

func launchAt(t *testing.T, p *Pool, place ebb.Cluster) error {
	return p.Launch(t.Context(), order(ebb.MachineSpec{}, func(_ *pool.Spec, settings *ebb.KubernetesPool) { settings.Cluster = place }))
}

func TestSilentClusterNeitherBlocksTheStartNorLosesItsReplicas(t *testing.T) {
	t.Parallel()
	silent := serveAPI(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	unreadable := ebb.Cluster{Kubeconfig: filepath.Join(t.TempDir(), "absent")}
	p := openOn(t, ebb.Replica{ID: "it has not answered", Cluster: &silent}, ebb.Replica{ID: "no such file", Cluster: &unreadable}, ebb.Replica{ID: "no Pod"})
	ids, _ := p.List(t.Context())
	if len(ids) != 2 {
		t.Errorf("it has %q", ids)
	}
	for _, id := range ids {
		if status := p.find(id).feed.Status(); status.Phase != pool.Unhealthy || !strings.Contains(status.Message, id) {
			t.Errorf("replica %q is %+v", id, status)
		}
	}
	if _, err := p.Stop(t.Context(), "no such file", 0); err == nil {
		t.Error("a Pod that cannot be reached was reported stopped")
	}
}

func TestPoolUsesOnlyTheClusterThatItNames(t *testing.T) {
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	elsewhere := serveAPI(t, func(_ http.ResponseWriter, r *http.Request) { t.Errorf("unexpected call: %s", r.URL) })
	t.Setenv("KUBECONFIG", elsewhere.Kubeconfig)
	for want, place := range map[string]ebb.Cluster{
		"Set kubernetes.kubeconfig": {Namespace: "models"},
		"context was not found":     {Kubeconfig: elsewhere.Kubeconfig, Context: "absent"},
	} {
		if err := launchAt(t, openOn(t), place); !pool.IsUnfit(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestPodThatTurnsUpAfterItsLaunchFailedIsDeleted(t *testing.T) {
	t.Parallel()
	created, refused, deleted := make(chan []byte, 1), make(chan struct{}), make(chan string, 1)
	place := serveAPI(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case r.Method == http.MethodPost:
			pod, _ := io.ReadAll(r.Body) // a broken one fails the test later
			created <- pod
			w.WriteHeader(http.StatusGatewayTimeout)
		case r.Method == http.MethodDelete:
			deleted <- r.URL.Path
		case strings.HasSuffix(r.URL.Path, "/events"):
			<-r.Context().Done()
		case r.FormValue("watch") == "":
			_, _ = io.WriteString(w, `{"kind": "PodList", "apiVersion": "v1", "metadata": {"resourceVersion": "1"}}`)
		default:
			<-refused
			_, _ = fmt.Fprintf(w, `{"type": "ADDED", "object": %s}`, <-created)
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		}
	})
	p := openOn(t)
	err := launchAt(t, p, place)
	close(refused)
	if refusal, ok := errors.AsType[*pool.Refusal](err); !ok || refusal.Never {
		t.Fatalf("got %v", err)
	}
	if path := <-deleted; path != "/api/v1/namespaces/models/pods/ebb-i-a" {
		t.Errorf("it deleted %s", path)
	}
	if ids, _ := p.List(t.Context()); len(ids) > 0 {
		t.Errorf("%v holds a place", ids)
	}
}

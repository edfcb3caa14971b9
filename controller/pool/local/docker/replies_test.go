package docker

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// standIn returns an engine for the replies that the lab's cannot be made to give. handler gets the last word of each path.
func standIn(t *testing.T, handler func(w http.ResponseWriter, verb string)) *Engine {
	t.Helper()
	dir, err := os.MkdirTemp("", "") //nolint:usetesting // a socket's path must be short
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	listener, err := net.Listen("unix", filepath.Join(dir, "s"))
	if err != nil {
		t.Fatal(err)
	}
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if verb := path.Base(r.URL.Path); verb != "_ping" {
			handler(w, verb)
		}
	})}}
	server.Start()
	t.Cleanup(server.Close)
	engine, err := Connect("unix://" + listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	return engine
}

func TestPullIsHopelessOnlyIfTheRegistryRefusesIt(t *testing.T) {
	for message, want := range map[string]bool{
		"failed to resolve reference: unexpected status from HEAD request to https://r/v2/a/manifests/1: 403 Forbidden": true,
		"failed to resolve reference: r/a:1-SNAPSHOT: not found":                                                        true,
		"Head https://r/v2/a/manifests/1: denied":                                                                       true,
		"Head https://r/v2/a/manifests/1: unauthorized":                                                                 true,
		"reading manifest 1 in r/a: requested access to the resource is denied":                                         true,
		"no match for platform in manifest: not found":                                                                  true,

		"failed to extract layer sha256:4d: failed to get reader from content store: content digest sha256:51: not found": false,
		"failed to register layer: open /etc/a: permission denied: unknown":                                               false,
		"toomanyrequests: You have reached your pull rate limit":                                                          false,
		"failed to authorize: failed to fetch anonymous token: EOF":                                                       false,
	} {
		engine := standIn(t, func(w http.ResponseWriter, _ string) {
			_, _ = io.WriteString(w, `{"status": "Pulling"} {"errorDetail": {"message": "`+message+`"}}`)
		})
		err := engine.Pull(t.Context(), "r/a:1", ebb.Credential{Secret: "login", Value: "user:password"}, func(string) {})
		if err == nil || IsHopeless(err) != want {
			t.Errorf("%q gave %#v", message, err)
		}
	}
}

func TestContainerThatRunsAfterAWaitHasNotExited(t *testing.T) {
	var looks atomic.Int32
	engine := standIn(t, func(w http.ResponseWriter, verb string) {
		switch {
		case verb == "attach":
			w.Header().Set("Connection", "Upgrade")
			w.Header().Set("Upgrade", "tcp")
			w.WriteHeader(http.StatusSwitchingProtocols)
			if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
				_ = conn.Close()
			}
		case verb != "json":
			_, _ = io.WriteString(w, `{}`)
		case looks.Add(1) == 1:
			_, _ = io.WriteString(w, `{"State": {"Running": true}}`)
		default:
			_, _ = io.WriteString(w, `{"State": {"ExitCode": 3}}`)
		}
	})
	container, err := engine.Start(t.Context(), Spec{Name: "a", Image: "a", Port: 80}, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	if got := container.Wait(t.Context()); got != "it exited with status 3" {
		t.Error(got)
	}
}

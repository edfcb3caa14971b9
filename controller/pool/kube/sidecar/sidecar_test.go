package sidecar

import (
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

func TestHoldLastsUntilTheReleaseTheLimitOrTheDeadline(t *testing.T) {
	server, closed := httptest.NewServer(nil), httptest.NewServer(nil)
	defer server.Close()
	closed.Close()
	for name, c := range map[string]struct {
		server            *httptest.Server
		releases          string // which replica is released after 10 s
		deadline, expects time.Duration
	}{
		"released":                 {server, "a", 0, 10 * time.Second},
		"another replica released": {server, "b", 0, time.Minute},
		"a deadline":               {server, "b", 20 * time.Second, 20 * time.Second},
		"nothing listens":          {closed, "b", 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start, cfg := time.Now(), Config{Replica: "a", ServerPort: c.server.Listener.Addr().(*net.TCPAddr).Port, Hold: time.Minute}
				if c.deadline > 0 {
					cfg.Deadline = start.Add(c.deadline)
				}
				handler := cfg.Handler()
				call := func(method, path string) {
					handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(method, path, nil))
				}
				defer time.AfterFunc(10*time.Second, func() { call(http.MethodPost, ReleaseRoute+c.releases) }).Stop()
				call(http.MethodGet, HoldRoute+"a")
				call(http.MethodGet, HeldRoute+"a")
				if held := time.Since(start); held != c.expects {
					t.Errorf("it held for %s, want %s", held, c.expects)
				}
			})
		})
	}
}

func TestArtifactStaysInItsFolder(t *testing.T) {
	for uri, want := range map[string]string{
		"gs://models": "", "gs://models/chat/": "", "hf://owner/repo": "", "s3://models/a/chat.gguf": "chat.gguf", "s3://models/a/..": "/",
	} {
		a, err := ebb.Runtime{ArtifactURI: uri}.ArtifactIn("")
		if got := Target(a); err != nil || got != want {
			t.Errorf("%s goes to %q, %v; want %q", uri, got, err, want)
		}
	}
}

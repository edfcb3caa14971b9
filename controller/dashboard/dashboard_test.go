package dashboard_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/controller/dashboard"
)

func TestFilesAreServedUnderThePolicy(t *testing.T) {
	mux := http.NewServeMux()
	dashboard.Register(mux)
	for path, want := range map[string]string{
		"/ui/": "text/html", "/ui/main.js": "text/javascript", "/ui/base.css": "text/css", "/ui/icon.svg": "image/svg+xml",
	} {
		reply := httptest.NewRecorder()
		mux.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, path, nil))
		if header := reply.Header(); reply.Code != http.StatusOK || !strings.HasPrefix(header.Get("Content-Type"), want) ||
			!strings.HasPrefix(header.Get("Content-Security-Policy"), "default-src 'none'") {
			t.Errorf("%s: %d with %v", path, reply.Code, header)
		}
	}
}

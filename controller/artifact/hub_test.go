package artifact_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/controller/artifact/artifacttest"
)

func TestTokenDoesNotFollowARedirectToAnotherServer(t *testing.T) {
	w := start(t, 0, files{"w": "0123"})
	// Another port of the same host, as a mirror's own object store may be. S3 refuses a signed URL that comes with a token.
	objects := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		equal(t, r.Header.Get("Authorization"), "")
		artifacttest.Serve(out, r, "0123")
	}))
	defer objects.Close()
	w.Intercept(func(out http.ResponseWriter, r *http.Request, _ string) bool {
		http.Redirect(out, r, objects.URL, http.StatusFound)
		return true
	})
	equal(t, tree(t, w.get("a", hub)), files{"w": "0123"})
}

func TestSavedTokenIsFoundWhereHuggingFacesToolsPutIt(t *testing.T) {
	home := t.TempDir()
	dir := filepath.Join(home, "huggingface")
	equal(t, os.Mkdir(dir, 0o700), nil)
	equal(t, os.WriteFile(filepath.Join(dir, "token"), []byte(artifacttest.Token+"\n"), 0o600), nil)
	places := map[string]string{"XDG_CACHE_HOME": home, "HF_HOME": dir, "HF_TOKEN_PATH": filepath.Join(dir, "token")}
	for variable, value := range places {
		w := start(t, 0, files{"w": "0123"})
		t.Setenv("HOME", home)
		t.Setenv("HF_TOKEN", "")
		for other := range places {
			t.Setenv(other, "")
		}
		t.Setenv(variable, value)
		equal(t, tree(t, w.get("a", hub)), files{"w": "0123"})
	}
}

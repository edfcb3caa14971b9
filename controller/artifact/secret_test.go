package artifact_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/controller/artifact"
	"github.com/ebb-serving/terraform-provider-ebb/controller/artifact/artifacttest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// tryWith asks on behalf of a project, with its secret "key".
func (w *world) tryWith(project, uri string, value ebb.Confidential) (string, error) {
	return w.Acquire(w.t.Context(), artifact.Request{
		Holder: project, Version: ebb.Name(project), Artifact: rigtest.Must(ebb.Runtime{ArtifactURI: uri}.ArtifactIn(""))(w.t),
		Key: ebb.Credential{Secret: ebb.KindSecret.Name(ebb.KindProject.Name("", project), "key"), Value: value}, Progress: func(string) {},
	})
}

func TestWhatASecretDownloadedIsNotGivenToThoseWhoMayOnlyListIt(t *testing.T) {
	w := start(t, 0, files{"weights": "private"})
	var refused atomic.Int64
	w.Intercept(func(rw http.ResponseWriter, r *http.Request, _ string) bool {
		if strings.Contains(r.Header.Get("Authorization"), "Credential=READER/") && r.Header.Get("X-Amz-Security-Token") == "session" {
			return false
		}
		refused.Add(1)
		http.Error(rw, "<Error><Code>AccessDenied</Code></Error>", http.StatusForbidden)
		return true
	})
	equal(t, tree(t, rigtest.Must(w.tryWith("a", "s3://models/", "READER:pass/word:session\r\n"))(t)), files{"weights": "private"})
	equal(t, refused.Load(), 0)

	w.reopen()
	w.fails("s3://models/", true, "the host's credentials may not read it")
	_, err := w.tryWith("b", "s3://models/", "LISTER:password")
	if !artifact.IsHopeless(err) || !strings.Contains(err.Error(), `the secret "key" may not read it`) {
		t.Errorf("another project's key gave %v", err)
	}
	before := w.Requests()
	rigtest.Must(w.tryWith("a", "s3://models/", "ROTATED:password"))(t)
	equal(t, w.Requests(), before)
}

func TestASecretTakesThePlaceOfTheHostsCredentialsAndABadOneIsNamedButNotShown(t *testing.T) {
	w := start(t, 0, files{"weights": "private"})
	for _, bad := range []struct{ uri, value, says string }{
		{hub, "hf_sesame", `the secret "key" may not read it`},
		{hub, "sesame\nstreet", "is not a Hugging Face token"},
		{"s3://models/", "sesame", "ACCESS_KEY_ID:SECRET_ACCESS_KEY"},
		{"gs://models", "sesame", "is not a service account's JSON key"},
		{"gs://models", `{"type": "external_account", "credential_source": {"file": "sesame"}}`, "is not a service account's JSON key"},
	} {
		_, err := w.tryWith("a", bad.uri, ebb.Confidential(bad.value))
		if !artifact.IsHopeless(err) || !strings.Contains(err.Error(), bad.says) || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%+v gave %v", bad, err)
		}
	}
	t.Setenv("HF_TOKEN", "hf_the_hosts")
	equal(t, tree(t, rigtest.Must(w.tryWith("a", hub, "\uFEFF"+artifacttest.Token+"\r\n"))(t)), files{"weights": "private"})
}

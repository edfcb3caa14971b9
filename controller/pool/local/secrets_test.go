package local_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/artifact"
	"github.com/ebb-serving/terraform-provider-ebb/controller/artifact/artifacttest"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/pooltest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

const token, keyFile = "token-7f3a9c1e", "first-line-51d2\r\nsecond-line-88b0\r\n"

// withSecrets is a replica that runs a script with a secret in $TOKEN and another in the file $KEY.
func withSecrets(id, script string) pool.Spec {
	spec := pooltest.Spec(id, ebb.Container{
		Command: []string{"sh", "-c", script}, Env: ebb.Env{{Name: "KEY", Value: "$(EBB_SECRETS_DIR)/key.pem"}},
		Secrets: &ebb.SecretUses{Env: map[string]ebb.Name{"TOKEN": "token"}, Files: map[string]ebb.Name{"key.pem": "key"}},
	})
	spec.Secrets = ebb.SecretValues{"token": "\uFEFF" + token + "\r\n", "key": keyFile}
	return spec
}

func (h *host) start(spec pool.Spec) {
	h.t.Helper()
	if err := h.Launch(h.t.Context(), spec); err != nil {
		h.t.Fatal(err)
	}
}

func TestSecretsReachTheServerAndAreOnTheDiskOnlyAsItsFilesWhileItRuns(t *testing.T) {
	t.Parallel()
	for _, killed := range []bool{false, true} {
		h, seen := open(t), filepath.Join(t.TempDir(), "seen")
		h.start(withSecrets("a", `printf %s "$TOKEN" | cat - "$KEY" >`+seen+`; echo running; exec sleep 1000`))
		h.awaitLog("running")
		if got := string(rigtest.Must(os.ReadFile(seen))(t)); got != token+keyFile {
			t.Errorf("the server saw %q", got)
		}
		if files := rigtest.FilesWith(t, h.cfg.Dir, token, "first-line"); len(files) != 1 || !strings.HasSuffix(files[0], "secrets/key.pem") {
			t.Errorf("values are in %v", files)
		}

		h.reopen()
		if killed {
			pid := rigtest.Must(strconv.Atoi(rigtest.Must(os.Readlink(filepath.Join(h.cfg.Dir, "a", "pid")))(t)))(t)
			rigtest.Must(pid, syscall.Kill(pid, syscall.SIGKILL))(t)
			pooltest.Await(t, h, "a", pool.Exited)
		} else {
			rigtest.Must(h.Stop(t.Context(), "a", time.Minute))(t)
		}
		if files := rigtest.FilesWith(t, h.cfg.Dir, token, "first-line"); len(files) > 0 {
			t.Errorf("with the supervisor killed: %v, values are left in %v", killed, files)
		}
	}
}

func TestSecretsThatAServerPrintsAreMaskedInItsLog(t *testing.T) {
	t.Parallel()
	h := open(t)
	h.start(withSecrets("a", `echo "token=$TOKEN;"; cat "$KEY"
		for c in $(echo "$TOKEN" | fold -w1); do /bin/echo -n $c; done; echo " in pieces"
		for i in 1 2 3 4; do head -c 262140 /dev/zero | tr '\0' x; printf %s "$TOKEN"; done; echo
		printf 'unfinished %s' "$TOKEN"`))
	pooltest.Await(t, h, "a", pool.Exited)
	log := string(rigtest.Must(os.ReadFile(filepath.Join(h.cfg.Dir, "a", "output.log")))(t))
	want := "token=[secret];\n[secret]\r\n[secret]\r\n[secret] in pieces\n" + strings.Repeat(strings.Repeat("x", 262140)+"[secret]", 4) + "\nunfinished [secret]"
	if log != want {
		t.Errorf("the log has %d bytes, not %d: %q", len(log), len(want), strings.ReplaceAll(log, "x", ""))
	}
}

func TestARestartDuringADownloadEndsAReplicaWithSecretsAndTheNextCarriesOn(t *testing.T) {
	t.Parallel()
	store := artifacttest.Start(t, map[string]string{"weights": "private"})
	h := openWith(t, local.Config{Artifacts: artifact.Config{Dir: t.TempDir(), Hub: artifact.Hub{Endpoint: store.URL, Token: "the host's"}}})
	t.Cleanup(func() { rigtest.Must(0, artifact.RemoveAll(h.cfg.Artifacts.Dir))(t) })
	spec := withSecrets("a", `cat "$AIP_STORAGE_URI/weights"`)
	spec.Version.ArtifactURI, spec.Version.Container.Secrets.Download, spec.Secrets["hf"] = "hf://owner/repo", "hf", artifacttest.Token+"\n"

	arrived, resume := store.Stall("weights")
	h.start(spec)
	<-arrived
	h.reopen()
	if status := pooltest.Await(t, h, "a", pool.Exited); status.Hopeless || !strings.Contains(status.Message, "restarted") {
		t.Errorf("got %+v", status)
	}
	resume()
	rigtest.Must(0, h.Release(t.Context(), "a"))(t)
	h.start(spec)
	h.awaitLog("private")
}

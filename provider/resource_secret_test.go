package provider_test

import (
	"archive/zip"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/controller/artifact"
	"github.com/ebb-serving/terraform-provider-ebb/controller/artifact/artifacttest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func TestSecretIsInNoPlanStateOrLogAndIsRotatedAndReplacedUnderADeployment(t *testing.T) {
	t.Parallel()
	hub := artifacttest.Start(t, map[string]string{"weights": "private"})
	w := world{rigtest.StartWithEnv(t, append(hub.Env(), "HF_TOKEN=the-hosts")), t}
	t.Cleanup(func() { rigtest.Must(0, artifact.RemoveAll(filepath.Join(w.DataDir, "artifacts")))(t) })
	tf := w.example("secrets")
	const first, second = artifacttest.Token, "hf_rotated51d2"
	run := func(token string, version int, args ...string) string {
		t.Helper()
		cmd := tf.Command(t.Context(), args...)
		cmd.Env = append(cmd.Env, "TF_VAR_hf_token="+token, fmt.Sprint("TF_VAR_hf_token_version=", version), "TF_VAR_repository=owner/repo",
			fmt.Sprintf("TF_VAR_command=[%q]", rigtest.TestServer(t)), "TF_LOG=trace", "TF_LOG_PATH="+filepath.Join(tf.Dir, "trace.log"))
		output, err := cmd.CombinedOutput()
		if err != nil || strings.Contains(string(output), token) {
			t.Fatalf("terraform %s: %v\n%s", args, err, output)
		}
		return strings.Join(strings.Fields(string(output)), " ")
	}

	run(first, 1, "plan", "-out=saved")
	saved := rigtest.Must(zip.OpenReader(filepath.Join(tf.Dir, "saved")))(t)
	defer saved.Close()
	for i, file := range saved.File {
		content := rigtest.Must(io.ReadAll(rigtest.Must(file.Open())(t)))(t)
		rigtest.Must(0, os.WriteFile(filepath.Join(tf.Dir, fmt.Sprint("saved.", i)), content, 0o600))(t)
	}
	run(first, 1, "apply", "saved")
	server := w.Ask(chat)

	run(second, 1, "plan", "-detailed-exitcode")
	rigtest.Contains(t, run(second, 2, "apply", "-auto-approve"), "0 added, 1 changed, 0 destroyed")
	w.Rotate("projects/default/secrets/hugging-face", "by someone else")
	rigtest.Contains(t, run(second, 2, "apply", "-auto-approve"), "0 added, 1 changed, 0 destroyed")
	rigtest.Contains(t, run(second, 2, "apply", "-auto-approve", "-replace=ebb_secret.hf"), "1 added", "1 destroyed")
	if now := w.Ask(chat); now.PID != server.PID || now.Env["HF_TOKEN"] != first {
		t.Errorf("process %d answers with %q, and not %d", now.PID, now.Env["HF_TOKEN"], server.PID)
	}
	rigtest.Must(0, syscall.Kill(server.PID, syscall.SIGKILL))(t)
	rigtest.Eventually(t, func() error {
		next, err := w.TryAsk(chat)
		if err == nil && next.Env["HF_TOKEN"] != second {
			err = fmt.Errorf("the next replica has %q", next.Env["HF_TOKEN"])
		}
		return err
	})

	run(second, 2, "apply", "-auto-approve", "-destroy")
	if files := rigtest.FilesWith(t, tf.Dir, first, second); len(files) > 0 {
		t.Errorf("values are in %v", files)
	}
	rigtest.Contains(t, w.Command("admin", "secret-key", "status", "--data-dir", w.DataDir, "--database-url", w.Database), "Values:  0")
}

func TestRenamingASecretMovesItsDeploymentWithoutAGap(t *testing.T) {
	w := start(t)
	config := func(name string) string {
		return fmt.Sprintf(`
resource "ebb_secret" "s" {
  name     = %q
  value_wo = "value of %[1]s"
}
resource "ebb_model" "chat" {
  name      = "chat"
  container = { command = [local.server], secrets = { env = { TOKEN = ebb_secret.s.id } } }
}
`, name) + endpoint + deployment("chat")
	}
	tf := w.Terraform(w.folder(config("old")))
	w.apply(tf)
	begin, end := w.underLoad()
	begin()
	w.write(tf.Dir, config("new"))
	w.apply(tf)
	if err := end(nil); err != nil || w.Ask(chat).Env["TOKEN"] != "value of new" {
		t.Errorf("got %v and %+v", err, w.Ask(chat))
	}
}

func TestSecretMistakesAreFoundAtPlan(t *testing.T) {
	w := start(t)
	tf := w.Terraform(w.folder(`resource "ebb_secret" "empty" { name = "empty" }`))
	rigtest.Contains(t, w.fails(tf, "plan"), "Missing value_wo")
	w.write(tf.Dir, `
resource "ebb_secret" "large" {
  name     = "large"
  value_wo = format("%70000s", "x")
}
resource "ebb_model" "m" {
  name      = "m"
  container = { image = "i", secrets = { image_pull = "large" } }
}`)
	rigtest.Contains(t, w.fails(tf, "plan"), "value_wo: has 70000 bytes", "ebb_secret.NAME.id")
}

package controller_test

import (
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/controller/artifact"
	"github.com/ebb-serving/terraform-provider-ebb/controller/artifact/artifacttest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

const firstValue, secondValue = "first-7f3a9c1e", "second-51d2c0de"

// awaitToken ends a server, and waits for the one that replaces it to have a value.
func awaitToken(t *testing.T, c *rigtest.Controller, endpoint ebb.Name, old rigtest.Identity, want string) (next rigtest.Identity) {
	t.Helper()
	rigtest.Must(0, syscall.Kill(old.PID, syscall.SIGKILL))(t)
	rigtest.Eventually(t, func() (err error) {
		if next, err = c.TryAsk(endpoint); err == nil && (next.PID == old.PID || next.Env["TOKEN"] != want) {
			err = fmt.Errorf("process %d has %q", next.PID, next.Env["TOKEN"])
		}
		return err
	})
	return next
}

func TestRotatingASecretRestartsNothingAndItsValuesAreNowhereInTheClear(t *testing.T) {
	t.Parallel()
	c := rigtest.Start(t)
	// Sent by hand, so that the request's plain digest is known.
	const path, body = "/ebb/v1/projects/default/secrets?id=token&request_id=r", `{"value": "` + firstValue + `"}`
	created := rigtest.Must(c.Send(http.MethodPost, path, body))(t)
	if again := rigtest.Must(c.Send(http.MethodPost, path, body))(t); created.Status != http.StatusOK || again.Body != created.Body {
		t.Fatalf("got %+v, then %+v", created, again)
	}
	rigtest.Contains(t, rigtest.Must(c.Send(http.MethodPost, path, `{"value": "other"}`))(t).Body, "used for a different request")

	name, endpoint := ebb.KindSecret.Name(rigtest.Here.Parent(), "token"), c.Endpoint("e")
	deployed := c.MustDeploy(endpoint, deployment(c.ModelWithToken("m", name), 1, 1))
	server := c.Ask(endpoint)
	c.Rotate(name, secondValue)
	c.Stop(syscall.SIGTERM)
	c.Resume()
	if now := c.Ask(endpoint); now.PID != server.PID || now.Env["TOKEN"] != firstValue {
		t.Errorf("process %d answers with %q", now.PID, now.Env["TOKEN"])
	}
	awaitToken(t, c, endpoint, server, secondValue)

	rigtest.Must(c.Predict(endpoint, `{"instances": [1], "parameters": {"log": "it is `+secondValue+`"}}`))(t)
	replies := created.Body
	rigtest.Eventually(t, func() error {
		logs := rigtest.Must(c.Send(http.MethodGet, "/ebb/v1/"+string(deployed)+"/logs", ""))(t).Body
		if !strings.Contains(logs, "it is [secret]") {
			return fmt.Errorf("its log is %s", logs)
		}
		return nil
	})
	for _, read := range []ebb.Name{name, "projects/default/secrets", rigtest.Here + "/models", rigtest.Here + "/operations", deployed, deployed + "/replicas"} {
		reply := rigtest.Must(c.Send(http.MethodGet, "/ebb/v1/"+string(read), ""))(t)
		if replies += reply.Body; reply.Status != http.StatusOK {
			t.Errorf("%s gave %+v", read, reply)
		}
	}
	traces := []string{fmt.Sprintf("%x", sha256.Sum256([]byte("POST "+path+"\n"+body)))}
	for _, value := range []string{firstValue, secondValue} {
		traces = append(traces, value, base64.RawStdEncoding.EncodeToString([]byte(value[:12])))
	}
	backup := c.Command("backup", "-")
	if unzipped, err := gzip.NewReader(strings.NewReader(backup)); err == nil {
		backup = string(rigtest.Must(io.ReadAll(unzipped))(t))
	}
	rigtest.Contains(t, backup, "ciphertext", "fingerprint")
	rigtest.Must(0, os.WriteFile(filepath.Join(c.DataDir, "backup-replies-and-log"), []byte(backup+replies+c.Log()), 0o600))(t)
	if files := rigtest.FilesWith(t, c.DataDir, traces...); len(files) > 0 {
		t.Errorf("values are in %v", files)
	}
}

func TestADeletedSecretServesItsDeploymentsAndNoOther(t *testing.T) {
	t.Parallel()
	c := rigtest.Start(t)
	name, endpoint := c.Secret("token", firstValue), c.Endpoint("e")
	wanted := deployment(c.ModelWithToken("m", name), 1, 1)
	deployed := c.MustDeploy(endpoint, wanted)
	rigtest.Must(0, c.Delete(t.Context(), name))(t)

	_, err := client.Get[ebb.Secret](t.Context(), c.Client, name)
	rigtest.Contains(t, fmt.Sprint(err), "does not exist")
	_, err = c.Deploy(t.Context(), endpoint, wanted, 0)
	rigtest.Contains(t, fmt.Sprint(err), "secret "+string(name)+" does not exist")
	server := awaitToken(t, c, endpoint, c.Ask(endpoint), firstValue)
	c.Secret("token", secondValue)
	awaitToken(t, c, endpoint, server, secondValue)

	rigtest.Must(0, c.Delete(t.Context(), name))(t)
	rigtest.Contains(t, secretKey(t, c, "status"), "Values:  1")
	rigtest.Must(c.Finish(c.Undeploy(t.Context(), deployed)))(t)
	c.Stop(syscall.SIGTERM)
	c.Resume() // which prunes, as each hour does
	rigtest.Eventually(t, func() error {
		if status := secretKey(t, c, "status"); !strings.Contains(status, "Values:  0") {
			return fmt.Errorf("the value is kept: %s", status)
		}
		return nil
	})
}

func TestBadSecretsAndUsesAreRefused(t *testing.T) {
	t.Parallel()
	c := rigtest.Start(t)
	const secrets, models = "projects/default/secrets?id=s", string(rigtest.Here) + "/models?id=m"
	for _, bad := range []struct{ path, body, says string }{
		{secrets, `{}`, "value: is required"},
		{secrets, `{"value": "\r\n"}`, "only white space"},
		{secrets, `{"value": "sesame\u0000"}`, "must be text"},
		{secrets, `{"value": "` + strings.Repeat("sesame", 20_000) + `"}`, "the limit is 65536"},
		{secrets, `{"value": ["sesame"]}`, "not valid"},
		{models, `{"container": {"image": "i", "secrets": {"env": {"A": "projects/other/secrets/s"}}}}`, `is not in the model's project`},
	} {
		reply := rigtest.Must(c.Send(http.MethodPost, "/ebb/v1/"+bad.path, bad.body))(t)
		if reply.Status != http.StatusBadRequest || !strings.Contains(reply.Body, bad.says) || strings.Contains(reply.Body, "sesame") {
			t.Errorf("%.60s gave %+v", bad.body, reply)
		}
	}
}

func secretKey(t *testing.T, c *rigtest.Controller, args ...string) string {
	t.Helper()
	return c.Command(append([]string{"admin", "secret-key", "--data-dir", c.DataDir, "--database-url", c.Database}, args...)...)
}

func TestTheKeyIsRotatedLostAndRestoredWhileTheControllerRuns(t *testing.T) {
	t.Parallel()
	c := rigtest.Start(t)
	file := filepath.Join(c.DataDir, "secret-key")
	if mode := rigtest.Must(os.Stat(file))(t).Mode(); mode != 0o600 {
		t.Errorf("the key file has the mode %v", mode)
	}
	name, endpoint := c.Secret("token", firstValue), c.Endpoint("e")
	wanted := deployment(c.ModelWithToken("m", name), 1, 1)
	c.MustDeploy(endpoint, wanted)
	old := string(rigtest.Must(os.ReadFile(file))(t))
	secretKey(t, c, "add")
	rigtest.Contains(t, secretKey(t, c, "rotate"), ": 1.")
	newest := strings.TrimPrefix(string(rigtest.Must(os.ReadFile(file))(t)), old)

	c.Stop(syscall.SIGTERM)
	rigtest.Must(0, os.Remove(file))(t)
	c.Resume()
	const lacks = "which this controller lacks"
	rigtest.Contains(t, c.Log(), lacks)
	server := c.Ask(endpoint)
	_, err := c.Finish(c.Deploy(t.Context(), c.Endpoint("other"), wanted, 0))
	rigtest.Contains(t, fmt.Sprint(err), lacks, file)
	_, err = client.Do[ebb.Secret](t.Context(), c.Client, client.Update(name, ebb.Secret{Value: secondValue}))
	rigtest.Contains(t, fmt.Sprint(err), lacks)

	rigtest.Must(0, os.WriteFile(file, []byte(newest), 0o600))(t)
	server = awaitToken(t, c, endpoint, server, firstValue)

	rigtest.Must(0, os.Remove(file))(t)
	secretKey(t, c, "add")
	rigtest.Contains(t, secretKey(t, c, "rotate", "--forget-unreadable"), "Deleted "+string(name))
	c.Secret("token", secondValue)
	awaitToken(t, c, endpoint, server, secondValue)
}

func TestAHostGetsSecretsThroughItsAgentAndKeepsNone(t *testing.T) {
	t.Parallel()
	hub := artifacttest.Start(t, map[string]string{"weights": "private"})
	c := withHosts(t)
	agent := c.Join("one", "basement", rigtest.Machine{Prefix: append([]string{"env"}, append(hub.Env(), "HF_TOKEN=the-hosts")...)})
	t.Cleanup(func() { rigtest.Must(0, artifact.RemoveAll(filepath.Join(agent.DataDir, "artifacts")))(t) })
	m := ebb.Model{Runtime: ebb.Runtime{ArtifactURI: "hf://owner/repo", Container: ebb.Container{
		Command: []string{rigtest.TestServer(t)},
		Secrets: &ebb.SecretUses{
			Env: map[string]ebb.Name{"TOKEN": c.Secret("token", firstValue)}, Files: map[string]ebb.Name{"key": c.Secret("key", secondValue)},
			Download: c.Secret("hf", artifacttest.Token),
		},
	}}}
	endpoint := c.Endpoint("e")
	deployed := c.MustDeploy(endpoint, inBasement(rigtest.Create(c.API, ebb.KindModel, "m", m), 1))
	env := c.Ask(endpoint).Env
	read := func(path string) string { return string(rigtest.Must(os.ReadFile(path))(t)) }
	if got := env["TOKEN"] + read(env["EBB_SECRETS_DIR"]+"/key") + read(env["AIP_STORAGE_URI"]+"/weights"); got != firstValue+secondValue+"private" {
		t.Errorf("the server has %q", got)
	}
	values, machine := []string{firstValue, secondValue, artifacttest.Token}, filepath.Dir(agent.DataDir)
	if files := append(rigtest.FilesWith(t, machine, values...), rigtest.FilesWith(t, c.DataDir, values...)...); len(files) != 1 {
		t.Errorf("values are in %v", files)
	}
	rigtest.Must(c.Finish(c.Undeploy(t.Context(), deployed)))(t)
	if files := rigtest.FilesWith(t, machine, values...); len(files) > 0 {
		t.Errorf("values are left in %v", files)
	}
}

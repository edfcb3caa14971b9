package provider_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// asRun returns Terraform with no token, in a folder whose provider block has none either.
func (w world) asRun(config string) rig.Terraform {
	w.t.Helper()
	dir := w.t.TempDir()
	const source = "terraform {\n required_providers {\n ebb = { source = \"ebb-serving/ebb\" }\n }\n}\n"
	if err := os.WriteFile(filepath.Join(dir, "main.tf"), []byte(source+config), 0o600); err != nil {
		w.t.Fatal(err)
	}
	return w.Terraform(dir).With(client.TokenVariable + "=")
}

func TestKeyKeepsItsTokenThroughChangesAndEndsWithItsResource(t *testing.T) {
	w := start(t)
	config := func(lines string) string {
		return model("chat") + endpoint + deployment("chat") + `
resource "ebb_api_key" "app" {
  name     = "app"
  role     = "invoker"
  endpoint = ebb_deployed_model.chat.endpoint
  ` + lines + `
}
output "token" {
  value     = ebb_api_key.app.token
  sensitive = true
}`
	}
	tf := w.Terraform(w.folder(config("")))
	w.apply(tf)
	token := rigtest.Run(t, tf, "output", "-raw", "token")
	w.As(token).Ask(chat)

	w.write(tf.Dir, config(`expire_time = "2999-01-01T00:00:00-05:00"`))
	rigtest.Contains(t, w.apply(tf), "0 added, 1 changed, 0 destroyed")
	w.planIsEmpty(tf)
	rigtest.Contains(t, w.As(rigtest.Run(t, tf, "output", "-raw", "token")).Command("whoami", "--json"), "2999-01-01")
	w.As(token).Ask(chat)

	w.apply(tf, "-destroy")
	_, err := w.As(token).TryAsk(chat)
	rigtest.Contains(t, fmt.Sprint(err), "401")
}

func TestKeyForAllProjectsIsNarrowedWhenItsProjectIsLeftOut(t *testing.T) {
	w := start(t)
	const config = `
resource "ebb_api_key" "app" {
  name = "app"
  role = "viewer"
  %s
}`
	tf := w.Terraform(w.folder(fmt.Sprintf(config, `project = "*"`)))
	w.apply(tf)
	w.write(tf.Dir, fmt.Sprintf(config, ""))
	if err := os.WriteFile(filepath.Join(tf.Dir, "override.tf"), []byte(`provider "ebb" { project = "ml" }`), 0o600); err != nil {
		t.Fatal(err)
	}
	rigtest.Contains(t, w.apply(tf), `"*" -> "ml"`, "1 added, 0 changed, 1 destroyed")
	w.planIsEmpty(tf)
}

func TestTerraformCloudPlansReadOnlyAndAppliesWithNoStoredSecret(t *testing.T) {
	w, issuer := start(t), rigtest.StartIssuer(t)
	rigtest.Create(w.API, ebb.KindTrustRule, "runs", issuer.Rule(ebb.Grant{Role: ebb.RoleDeployer, Project: ebb.DefaultProject}))
	handedOver := filepath.Join(t.TempDir(), "token")
	tf := w.asRun(endpoint + fmt.Sprintf(`
resource "ebb_autoscaling_spec" "s" {
  name          = "s"
  scale_to_zero = { idle_scaledown_period = "10m" }
  min_replica_count = 0
}
resource "ebb_deployed_model" "chat" {
  endpoint         = ebb_endpoint.chat.id
  model            = %q
  autoscaling_spec = ebb_autoscaling_spec.s.revision
}
ephemeral "ebb_api_key" "smoke" {
  role = "invoker"
  ttl  = "10m"
}
resource "terraform_data" "smoke" {
  provisioner "local-exec" {
    command     = "printf %%s \"$TOKEN\" >%s"
    environment = { TOKEN = ephemeral.ebb_api_key.smoke.token }
  }
}`, w.Model("chat").VersionName, handedOver))
	phase := func(name string) rig.Terraform {
		return tf.With(client.TerraformCloudVariable + "=" + issuer.Sign("ebb", time.Hour, rigtest.TerraformRun(name)))
	}

	rigtest.Contains(t, w.fails(tf, "plan"), "Missing token", "TFC_WORKLOAD_IDENTITY_AUDIENCE")
	viewer := tf.With(client.TokenVariable + "=" + w.WithRole(ebb.RoleViewer, ebb.DefaultProject).Token)
	rigtest.Contains(t, rigtest.Run(t, viewer, "plan", "-target=ebb_deployed_model.chat"), "3 to add", "This token could not apply ebb_autoscaling_spec")
	rigtest.Contains(t, w.fails(phase("plan"), "apply", "-auto-approve", "-target=ebb_endpoint.chat"), "is read-only")
	rigtest.Contains(t, rigtest.Run(t, phase("plan"), "plan", "-out=saved"), "4 to add")
	rigtest.Run(t, phase("apply"), "apply", "saved")
	w.planIsEmpty(phase("plan"))
	rigtest.Contains(t, w.Command("audit"), "workspace:serving:run_phase:apply (run-1)")

	token := string(rigtest.Must(os.ReadFile(handedOver))(t))
	w.As(token).Ask(chat)
	rigtest.Contains(t, w.As(token).Command("whoami"), `is invoker of project "default"`, "It expires at")
	if strings.Contains(string(rigtest.Must(os.ReadFile(filepath.Join(tf.Dir, "terraform.tfstate")))(t)), token) {
		t.Error("the ephemeral token is in the state")
	}
	w.apply(phase("apply"), "-destroy")
}

func TestGitHubActionsAppliesFromAPushAndOnlyPlansAPullRequest(t *testing.T) {
	w, issuer := start(t), rigtest.StartIssuer(t)
	w.apply(w.Terraform(w.folder(fmt.Sprintf(`
resource "ebb_trust_rule" "actions" {
  name           = "actions"
  role           = "deployer"
  issuer         = %q
  audience       = %q
  github_actions = { owner_id = "42", repository_id = "7" }
}`, issuer.URL, w.Address))))
	runner := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "Bearer runner" {
			run := ebb.RunClaims{Subject: "repo:acme/serving", OwnerID: "42", RepositoryID: r.FormValue("repository"), Event: r.FormValue("event")}
			fmt.Fprintf(reply, `{"value": %q}`, issuer.Sign(r.FormValue("audience"), 5*time.Minute, run))
		}
	}))
	defer runner.Close()
	tf := w.asRun(endpoint)
	job := func(query string) rig.Terraform {
		return tf.With("ACTIONS_ID_TOKEN_REQUEST_URL="+runner.URL+"?"+query, "ACTIONS_ID_TOKEN_REQUEST_TOKEN=runner")
	}
	rigtest.Contains(t, w.fails(job("repository=8&event=push"), "apply", "-auto-approve"), "no ebb_trust_rule admits")
	rigtest.Contains(t, w.fails(job("repository=7&event=pull_request"), "apply", "-auto-approve"), "is read-only")
	rigtest.Contains(t, w.apply(job("repository=7&event=push")), "1 added")
}

//go:build cluster

package kube_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/kube"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func TestSecretsAreInASecretThatGoesWithThePod(t *testing.T) {
	t.Parallel()
	const variable, file, key = "token-$(HOME)-7f3a", "key-51d2c0de\r\n", "READER:bucket-88b0"
	s := open(t)
	s.settings.ArtifactSecret = bucket(t, map[string]string{"chat/model.safetensors": "weights"})
	spec := running("a", "serve", "$(EBB_SECRETS_DIR)/key.pem")
	spec.Version.ArtifactURI = "s3://models/chat/"
	spec.Version.Container.Secrets = &ebb.SecretUses{
		Env: map[string]ebb.Name{"TOKEN": "token"}, Files: map[string]ebb.Name{"key.pem": "file"}, ImagePull: "login", Download: "bucket",
	}
	spec.Secrets = ebb.SecretValues{"token": variable + "\n", "file": file, "login": "ci:" + password + "\n", "bucket": key}
	status := s.run(spec, pool.Ready)

	reply, pod := call(t, http.MethodPost, status.Address, "/"), string(rigtest.Must(json.Marshal(s.pods()))(t))
	rigtest.Contains(t, reply, `["weights"]`, `"TOKEN=`+variable+`"`, `"serve","/mnt/secrets/key.pem"`)
	rigtest.Contains(t, call(t, http.MethodGet, status.Address, "/read?file=/mnt/secrets/key.pem"), strings.TrimSpace(file))
	for _, value := range []string{variable, strings.TrimSpace(file), key, password} {
		if strings.Contains(pod, value) || (value != variable && strings.Contains(reply, value)) {
			t.Errorf("%q is in the Pod or the server's environment: %s\n%s", value, pod, reply)
		}
	}

	spec.ID, spec.Secrets["bucket"] = "malformed", "no-colon"
	rigtest.Contains(t, s.run(spec, pool.Exited).Message, "ACCESS_KEY_ID:SECRET_ACCESS_KEY")

	secrets := func() string {
		return kubectl(t, "get", "secrets", "--namespace", models, "--selector", kube.InstallationLabel+"="+s.cfg.Installation, "--output=name")
	}
	rigtest.Contains(t, secrets(), "-a", "-malformed")
	for _, id := range []string{"a", "malformed"} {
		rigtest.Must(s.Stop(t.Context(), id, 0))(t)
	}
	rigtest.Eventually(t, func() error {
		if left := secrets(); left != "" {
			return fmt.Errorf("%s is left", left)
		}
		return nil
	})
}

func TestANodesCopyOfAPrivateImageIsNotRunForAModelWithoutTheLogin(t *testing.T) {
	t.Parallel()
	c := rigtest.Start(t)
	rigtest.Create(c.API, ebb.KindPool, "shared", ebb.Pool{Kubernetes: new(settings(t, apiServer))})
	deploy := func(id string, secrets *ebb.SecretUses) (ebb.Name, error) {
		m := rigtest.Create(c.API, ebb.KindModel, id, ebb.Model{Runtime: ebb.Runtime{Container: ebb.Container{Image: privateImage, Secrets: secrets}}})
		return c.Finish(c.Deploy(t.Context(), c.Endpoint(id), ebb.DeployedModel{Settings: ebb.Settings{Model: m.VersionName, Pools: []string{"shared"}}}, 0))
	}
	owner := rigtest.Must(deploy("owner", &ebb.SecretUses{ImagePull: c.Secret("login", "ci:"+password+"\n")}))(t)
	_, err := deploy("stranger", nil)
	rigtest.Contains(t, fmt.Sprint(err), "cannot pull "+privateImage)
	rigtest.Must(c.Finish(c.Undeploy(t.Context(), owner)))(t)
}

func TestControllerMayOnlyCreateSecrets(t *testing.T) {
	t.Parallel()
	for _, verb := range []string{"create", "get", "list", "watch", "update", "patch", "delete"} {
		answer, _ := try("", "auth", "can-i", verb, "secrets", "--namespace", models, "--as=system:serviceaccount:ebb-system:ebb-controller")
		if want := map[bool]string{true: "yes", false: "no"}[verb == "create"]; answer != want {
			t.Errorf("may it %s: %q", verb, answer)
		}
	}
}

func TestAPodWhoseSecretIsRefusedIsNotLeftBehind(t *testing.T) {
	t.Parallel()
	s, spec := open(t), running("a")
	kubectl(t, "create", "secret", "generic", "ebb-"+s.cfg.Installation+"-a", "--namespace", models)
	spec.Version.Container.Secrets, spec.Secrets = &ebb.SecretUses{Env: map[string]ebb.Name{"TOKEN": "token"}}, ebb.SecretValues{"token": "value"}
	rigtest.Contains(t, fmt.Sprint(s.Launch(t.Context(), spec)), "already exists")
	rigtest.Eventually(t, func() error {
		if left := s.pods(); len(left) > 0 {
			return fmt.Errorf("Pod %s is left", left[0].Name)
		}
		return nil
	})
}

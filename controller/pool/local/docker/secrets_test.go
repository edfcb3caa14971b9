//go:build hosts

package docker_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/pooltest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func TestContainerGetsItsSecretsAsAVariableAndAReadOnlyFile(t *testing.T) {
	t.Parallel()
	const token, key = "token-7f3a9c1e", "key-51d2c0de\n"
	h, spec := open(t), running("a", "serve", "$(EBB_SECRETS_DIR)/key")
	spec.Version.Container.Secrets = &ebb.SecretUses{Env: map[string]ebb.Name{"TOKEN": "token"}, Files: map[string]ebb.Name{"key": "key"}}
	spec.Secrets = ebb.SecretValues{"token": token, "key": key}
	status := h.run(spec, pool.Ready)
	rigtest.Contains(t, call(t, status, post, "/"), `"TOKEN=`+token+`"`, `"serve","/mnt/secrets/key"`)
	rigtest.Contains(t, call(t, status, get, "/read?file=/mnt/secrets/key"), key)
	rigtest.Contains(t, call(t, status, get, "/write?file=/mnt/secrets/other"), "read-only file system")
	call(t, status, get, "/log?line=using+"+token)
	h.awaitLog("a", "using [secret]")

	rigtest.Must(h.Stop(t.Context(), "a", time.Minute))(t)
	if files := rigtest.FilesWith(t, h.cfg.Dir, token, key); len(files) > 0 || len(h.containers()) > 0 {
		t.Errorf("values are left in %v and %v", files, h.containers())
	}
}

func TestImageThatASecretPulledRunsOnlyForThoseWhomItsRegistryAccepts(t *testing.T) {
	t.Parallel()
	private := httptest.NewServer(http.HandlerFunc(serveRegistry)) // for which the host has no credentials
	defer private.Close()
	tag := private.Listener.Addr().String() + "/private:1"
	config := rigtest.Must(serverImage().ConfigFile())(t).Config
	config.Labels = map[string]string{"private": "and so with an ID of its own"}
	img := rigtest.Must(mutate.Config(serverImage(), config))(t)
	check(remote.Write(rigtest.Must(name.NewTag(tag))(t), img, remote.WithAuth(&authn.Basic{Username: user, Password: password})))

	h := open(t)
	pulling := func(id, image string, secret ebb.Name, login ebb.Confidential) pool.Spec {
		spec := pooltest.Spec(id, ebb.Container{Image: image, Secrets: &ebb.SecretUses{ImagePull: secret}})
		spec.Secrets = ebb.SecretValues{secret: login}
		return spec
	}
	refused := func(spec pool.Spec, says string) {
		t.Helper()
		if s := h.run(spec, pool.Exited); !s.ImageTime.IsZero() || !strings.Contains(s.Message, says) || strings.Contains(s.Message, "sesame") {
			t.Errorf("%s gave %+v", spec.ID, s)
		}
	}
	const mine, theirs, login = "projects/a/secrets/login", "projects/b/secrets/login", user + ":" + password + "\r\n"
	refused(pulling("malformed", tag, mine, "sesame"), "USER:PASSWORD")
	h.run(pulling("first", tag, mine, login), pool.Ready)

	h.reopen()
	refused(pulling("none", tag, "", ""), "set container.secrets.image_pull")
	refused(pulling("wrong", tag, theirs, user+":sesame"), `the secret "login"`)
	byDigest := strings.TrimSuffix(tag, ":1") + "@" + rigtest.Must(img.Digest())(t).String()
	refused(pulling("digest", byDigest, "", ""), "cannot pull")
	refused(pulling("wrong-digest", byDigest, theirs, user+":sesame"), "cannot pull")
	refused(pulling("id", rigtest.Must(img.ConfigName())(t).String(), "", ""), "")
	if status := pooltest.Await(t, h, "wrong", pool.Exited); !status.Hopeless {
		t.Errorf("a wrong password gave %+v", status)
	}
	h.run(pulling("right", byDigest, theirs, login), pool.Ready)

	private.Close()
	h.run(pulling("wake", tag, mine, user+":rotated"), pool.Ready)
}

//go:build release

package releasetest

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/internal/rig"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// user has an empty home folder outside the checkout, and no Terraform settings.
type user struct {
	t    *testing.T
	home string
	env  []string
}

func newUser(t *testing.T) *user {
	u := &user{t: t, home: t.TempDir()}
	u.env = []string{"HOME=" + u.home, "PATH=" + os.Getenv("PATH"), "CHECKPOINT_DISABLE=1", "TF_INPUT=0", "TF_CLI_ARGS=-no-color"}

	// Calls to loopback go around a proxy, so this one hears only of those that would leave the machine.
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("something tried to reach %s", r.Host)
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(proxy.Close)
	u.env = append(u.env, "HTTPS_PROXY="+proxy.URL, "HTTP_PROXY="+proxy.URL)
	return u
}

func tool(t *testing.T, name string) string {
	cmd := exec.CommandContext(t.Context(), filepath.Join(rigtest.Root(), "internal/tools/get.sh"), name)
	cmd.Stderr = os.Stderr
	return strings.TrimSpace(string(rigtest.Must(cmd.Output())(t)))
}

// clone gives the user a clone, and this machine's Go caches and goreleaser so that building it takes no minutes.
func (u *user) clone() {
	download := exec.CommandContext(u.t.Context(), "go", "list", "-deps", ".", "./controller/cmd/ebb", "./examples/...")
	download.Dir = rigtest.Root()
	rigtest.Must(download.Output())(u.t)
	for _, name := range []string{"GOCACHE", "GOMODCACHE", "GOFLAGS"} {
		u.env = append(u.env, name+"="+strings.TrimSpace(string(rigtest.Must(exec.CommandContext(u.t.Context(), "go", "env", name).Output())(u.t))))
	}
	u.env = append(u.env, "GOPROXY=off", "REPOSITORY=file://"+rigtest.Root(), "PATH="+filepath.Dir(tool(u.t, "goreleaser"))+":"+os.Getenv("PATH"))
	u.sh(`git clone -q "$REPOSITORY" ebb`)
}

func (u *user) try(script string) (string, error) {
	cmd := exec.CommandContext(context.WithoutCancel(u.t.Context()), "sh", "-euc", script)
	cmd.Dir, cmd.Env = u.home, u.env
	output, err := cmd.CombinedOutput()
	return strings.Join(strings.Fields(string(output)), " "), err
}

// sh runs a script in the home folder, and returns its output on one line.
func (u *user) sh(script string) string {
	u.t.Helper()
	output, err := u.try(script)
	if err != nil {
		u.t.Fatalf("%s\n%v: %s", script, err, output)
	}
	return output
}

// serveQuickstart takes the quickstart in a folder from init to a prediction and back, with each CLI.
// The paths are relative to the home folder.
func (u *user) serveQuickstart(ebb, folder string) {
	u.t.Helper()
	ctx, cancel := context.WithTimeout(u.t.Context(), rigtest.Patience)
	defer cancel()
	controller := rigtest.Must(rig.Serve(ctx, filepath.Join(u.home, ebb), filepath.Join(u.home, ".ebb"), nil, "--listen", "127.0.0.1:0"))(u.t)
	defer func() { rigtest.Must(u.t, controller.Stop(os.Interrupt))(u.t) }()

	u.env = append(u.env, "EBB_ADDRESS="+controller.Address)
	for _, cli := range []string{"terraform-only", "tofu"} {
		u.env = append(u.env, "TF="+tool(u.t, cli))
		rigtest.Contains(u.t, u.sh(`
			export EBB_TOKEN=$(cat ~/.ebb/admin-token)
			cd `+folder+` && "$TF" init && "$TF" apply -auto-approve
			curl -sS -H "Authorization: Bearer $EBB_TOKEN" "$("$TF" output -raw url):predict" -d '{"instances": ["La marée descend"]}'
			"$TF" destroy -auto-approve
			rm -r .terraform .terraform.lock.hcl terraform.tfstate*`), "4 added", `"language":"fr"`, "4 destroyed")
	}
}

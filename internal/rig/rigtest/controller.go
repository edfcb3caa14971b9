package rigtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig"
)

// Here is where tests put their resources.
const Here ebb.Name = "projects/default/locations/local"

// API calls a controller on a test's behalf.
type API struct {
	rig.Credentials
	*client.Client
	t testing.TB
}

// Connect returns an API for a controller that is running.
func Connect(t testing.TB, c rig.Credentials) *API {
	t.Helper()
	return &API{c, Must(client.New(c.Address, c.Token))(t), t}
}

// Controller is a real `ebb serve` process whose loop runs fast.
type Controller struct {
	*API
	DataDir string
	// Database is the URL that it gets as EBB_DATABASE_URL unless the test gives another: see SuiteDatabase.
	Database string
	Process  *rig.Process

	env, flags []string
	down       bool // stopped by the test
}

// Start starts a controller, which is stopped with its replicas when the test ends.
func Start(t testing.TB, flags ...string) *Controller {
	t.Helper()
	return StartWithEnv(t, nil, flags...)
}

// StartWithEnv is Start with more environment variables, each as NAME=value.
func StartWithEnv(t testing.TB, env []string, flags ...string) *Controller {
	t.Helper()
	return start(t, filepath.Join(t.TempDir(), "data"), env, flags)
}

// StartPeer starts another controller as this one was started, with a folder and a port of its own.
func (c *Controller) StartPeer() *Controller {
	c.t.Helper()
	dir := c.t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "admin-token"), []byte(c.Token), 0o600); err != nil {
		c.t.Fatal(err)
	}
	peer := start(c.t, dir, c.env, c.flags)
	peer.Database = c.Database
	return peer
}

func start(t testing.TB, dir string, env, flags []string) *Controller {
	t.Helper()
	c := &Controller{
		DataDir: dir, Database: SuiteDatabase(t),
		flags: append([]string{"--scale-tick", "200ms", "--scale-window", "1s", "--min-idle-period", "100ms"}, flags...),
	}
	c.env = append([]string{"EBB_DATABASE_URL=" + c.Database}, env...)
	c.serve(t, "127.0.0.1:0")
	t.Cleanup(func() {
		if c.Process.Stop(os.Interrupt) != nil || c.down {
			// Its replicas have outlived it, and it takes a controller to stop them.
			c.serve(t, "127.0.0.1:0")
			if err := c.Process.Stop(os.Interrupt); err != nil {
				t.Error(err)
			}
		}
		if t.Failed() {
			t.Logf("the controller's log:\n%s", c.Log())
		}
	})
	return c
}

func (c *Controller) serve(t testing.TB, address string) {
	t.Helper()
	ebbPath := Ebb(t)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), Patience)
	defer cancel()
	c.Process = Must(rig.Serve(ctx, ebbPath, c.DataDir, c.env, append([]string{"--listen", address}, c.flags...)...))(t)
	if c.down = false; c.API == nil || c.Credentials != c.Process.Credentials {
		c.API = Connect(t, c.Process.Credentials)
	}
}

// Stop signals the controller and waits for it to exit.
func (c *Controller) Stop(signal os.Signal) {
	c.t.Helper()
	c.down = true
	if err := c.Process.Stop(signal); err != nil && signal != os.Kill {
		c.t.Fatalf("the controller did not exit cleanly: %v", err)
	}
}

// Resume starts a stopped controller again, at the same address.
func (c *Controller) Resume() {
	c.t.Helper()
	c.serve(c.t, strings.TrimPrefix(c.Address, "http://"))
}

// Log returns what the controller has logged.
func (c *Controller) Log() string { return string(Must(os.ReadFile(c.Process.LogFile))(c.t)) }

// Terraform returns a real CLI that is set up for a copy of a configuration folder, and initialised.
func (a *API) Terraform(config string) rig.Terraform {
	a.t.Helper()
	Must(buildExamples())(a.t)
	Must(trainExample())(a.t)
	tf := Must(rig.NewTerraform(Must(TerraformCLI())(a.t), binDir(), config, a.t.TempDir(), a.Credentials))(a.t)
	Run(a.t, tf, "init")
	return tf
}

// Run runs a Terraform command that must succeed, and returns its output with wrapped lines joined.
func Run(t testing.TB, tf rig.Terraform, args ...string) string {
	t.Helper()
	output, err := tf.Command(t.Context(), args...).CombinedOutput()
	if err != nil {
		t.Fatalf("terraform %s: %v\n%s", strings.Join(args, " "), err, output)
	}
	return strings.Join(strings.Fields(string(output)), " ")
}

// Model registers a model that runs the test server with these arguments.
func (a *API) Model(id string, args ...string) ebb.Model {
	a.t.Helper()
	m := ebb.Model{Runtime: ebb.Runtime{Container: ebb.Container{Command: []string{TestServer(a.t)}, Args: args}}}
	return Create(a, ebb.KindModel, id, m)
}

// Endpoint creates a dedicated endpoint.
func (a *API) Endpoint(id string) ebb.Name {
	a.t.Helper()
	return Create(a, ebb.KindEndpoint, id, ebb.Endpoint{}).Name
}

// Create creates a resource, in Here if its kind has a location.
func Create[T any](a *API, kind *ebb.Kind, id string, resource T) T {
	a.t.Helper()
	parent := Here
	if kind.Parent == nil {
		parent = ""
	}
	return Must(client.Do[T](a.t.Context(), a.Client, client.Create(kind, parent, id, resource)))(a.t)
}

// Finish waits for an operation that was just started, and returns its target and how it ended.
func (a *API) Finish(op ebb.Operation, err error) (ebb.Name, error) {
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(a.t.Context(), Patience)
	defer cancel()
	_, err = a.Wait(ctx, op)
	return op.Target, err
}

// MustDeploy deploys and waits for success.
func (a *API) MustDeploy(endpoint ebb.Name, d ebb.DeployedModel) ebb.Name {
	a.t.Helper()
	return Must(a.Finish(a.Deploy(a.t.Context(), endpoint, d, 0)))(a.t)
}

// Deployment returns a deployed model with its status.
func (a *API) Deployment(name ebb.Name) ebb.DeployedModel {
	a.t.Helper()
	return Must(client.Get[ebb.DeployedModel](a.t.Context(), a.Client, name))(a.t)
}

// Replicas returns the records of a deployment's replicas.
func (a *API) Replicas(deployment ebb.Name) []ebb.Replica {
	a.t.Helper()
	return Must(client.List[ebb.Replica](a.t.Context(), a.Client, deployment+"/replicas"))(a.t)
}

// AwaitReplicas waits until a deployment has n ready replicas, wants n, and has no others.
func (a *API) AwaitReplicas(deployment ebb.Name, n int) {
	a.t.Helper()
	Eventually(a.t, func() error {
		status, all := a.Deployment(deployment).Status, len(a.Replicas(deployment))
		if status.AvailableReplicaCount != n || status.TargetReplicaCount != n || all != n {
			return fmt.Errorf("want %d replicas, have %d with status %+v", n, all, status)
		}
		return nil
	})
}

// Reply is a whole HTTP response.
type Reply struct {
	Status int
	Header http.Header
	Body   string
}

// Send makes a request with the admin token. path starts with a slash. It is safe to call from any goroutine.
func (a *API) Send(method, path, body string) (Reply, error) {
	req, err := http.NewRequestWithContext(a.t.Context(), method, a.Address+path, strings.NewReader(body))
	if err != nil {
		return Reply{}, err
	}
	req.Header.Set("Authorization", "Bearer "+a.Token)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return Reply{}, err
	}
	data, err := io.ReadAll(resp.Body)
	return Reply{resp.StatusCode, resp.Header, string(data)}, errors.Join(err, resp.Body.Close())
}

// Predict posts a body to an endpoint's :predict.
func (a *API) Predict(endpoint ebb.Name, body string) (Reply, error) {
	return a.Send(http.MethodPost, "/v1/"+string(endpoint)+":predict", body)
}

package controller_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller"
	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func config(t *testing.T) controller.Config {
	t.Helper()
	return controller.Config{
		DataDir: controller.DataDir(t.TempDir()), PortConfig: controller.PortConfig{Listen: "127.0.0.1:0", KeyTrust: time.Hour},
		GatewayTimeout: time.Minute, Supervisor: []string{rigtest.Ebb(t), "supervise"},
		ScaleTick: 200 * time.Millisecond, ScaleWindow: time.Second, MinIdlePeriod: 100 * time.Millisecond,
		Log: slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
	}
}

// run runs a controller inside the test binary, where the race detector sees it. Its replicas are real processes.
func run(t *testing.T) *rigtest.API {
	t.Helper()
	return runWith(t, config(t))
}

func runWith(t *testing.T, cfg controller.Config) *rigtest.API {
	t.Helper()
	ctx, interrupt := context.WithCancelCause(context.WithoutCancel(t.Context()))
	done := make(chan error, 1)
	go func() {
		done <- controller.Run(ctx, cfg)
		interrupt(nil)
	}()
	t.Cleanup(func() {
		interrupt(controller.ErrInterrupted)
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	return rigtest.Connect(t, rigtest.Must(rig.AwaitCredentials(ctx, string(cfg.DataDir)))(t))
}

func deployment(m ebb.Model, low, high int) ebb.DeployedModel {
	return ebb.DeployedModel{Settings: ebb.Settings{Model: m.VersionName, Scaling: ebb.Scaling{MinReplicaCount: &low, MaxReplicaCount: high}}}
}

// pids returns the processes that answer on an endpoint with n idle replicas.
func pids(api *rigtest.API, endpoint ebb.Name, n int) []int {
	seen := map[int]bool{}
	for range 200 {
		if seen[api.Ask(endpoint).PID] = true; len(seen) == n {
			break
		}
	}
	return slices.Sorted(maps.Keys(seen))
}

func TestReplicaGetsTheContainerContractAndNothingOfTheControllers(t *testing.T) {
	t.Parallel()
	c := rigtest.StartWithEnv(t, []string{"AWS_SECRET_ACCESS_KEY=secret", "EBB_TOKEN=secret"})
	artifact := t.TempDir()
	model := rigtest.Create(c.API, ebb.KindModel, "m", ebb.Model{Runtime: ebb.Runtime{ArtifactURI: "file://" + artifact, Container: ebb.Container{
		Command: []string{rigtest.TestServer(t)}, Args: []string{"$(WEIGHTS)", "$$(WEIGHTS)", "$(HOME)", "a b; echo"},
		Env: ebb.Env{{Name: "WEIGHTS", Value: "$(AIP_STORAGE_URI)/w"}},
	}}})
	endpoint := c.Endpoint("e")
	id := c.MustDeploy(endpoint, deployment(model, 1, 1)).ID()

	got := c.Ask(endpoint)
	route := "/v1/endpoints/e/deployedModels/" + id
	want := map[string]string{
		"AIP_HEALTH_ROUTE": route, "AIP_PREDICT_ROUTE": route + ":predict", "AIP_ENDPOINT_ID": "e", "AIP_MODEL_NAME": "e",
		"AIP_DEPLOYED_MODEL_ID": id, "AIP_VERSION_NAME": id, "AIP_MACHINE_TYPE": "n1-standard-2", "AIP_STORAGE_URI": artifact,
		"AIP_PROJECT_NUMBER": "default", "AIP_FRAMEWORK": "CUSTOM_CONTAINER", "AIP_MODE": "PREDICTION", "AIP_MODE_VERSION": "1.0.0",
		"WEIGHTS": artifact + "/w", "PATH": os.Getenv("PATH"), "HOME": got.Dir,
	}
	for _, varies := range []string{"AIP_HTTP_PORT", "EBB_REPLICA_DIR", "CUDA_VISIBLE_DEVICES"} {
		delete(got.Env, varies)
	}
	if !maps.Equal(got.Env, want) {
		t.Errorf("the environment is\n%v, want\n%v", got.Env, want)
	}
	if want := []string{artifact + "/w", "$(WEIGHTS)", "$(HOME)", "a b; echo"}; !slices.Equal(got.Args, want) {
		t.Errorf("the arguments are %q, want %q", got.Args, want)
	}
}

func TestBusyCPUScalesUpAndIdlenessScalesToZero(t *testing.T) {
	t.Parallel()
	api, busy := run(t), filepath.Join(t.TempDir(), "busy")
	d := deployment(api.Model("m", "-burn-cue", busy), 1, 2)
	d.MachineSpec = &ebb.MachineSpec{MachineType: "e2-micro"}
	endpoint := api.Endpoint("e")
	name := api.MustDeploy(endpoint, d)
	rigtest.Touch(t, busy)
	api.AwaitReplicas(name, 2)
	running := pids(api, endpoint, 2)
	if err := os.Remove(busy); err != nil {
		t.Fatal(err)
	}
	api.AwaitReplicas(name, 1)

	metrics := rigtest.Must(api.Send(http.MethodGet, "/metrics", ""))(t).Body
	label := fmt.Sprintf("deployment=%q", name)
	rigtest.Contains(t, metrics, "ebb_deployment_ready_replicas{"+label, "ebb_deployment_target_replicas{"+label,
		"ebb_deployment_signal{"+label+`,metric="cpu-usage"}`, `ebb_gateway_requests_total{code="200",`+label,
		"ebb_gateway_request_duration_seconds_count{"+label, "ebb_deployment_start_seconds{"+label+`,stage="load"}`)

	idle := ebb.Duration(500 * time.Millisecond)
	d.Scaling = ebb.Scaling{MinReplicaCount: new(0), ScaleToZero: &ebb.ScaleToZero{MinScaleupPeriod: idle, IdleScaledownPeriod: idle}}
	rigtest.Must(api.Finish(api.UpdateDeployment(t.Context(), name, d.Settings, ebb.Mask{"scaling"}, 0)))(t)
	api.AwaitReplicas(name, 0)
	if slices.ContainsFunc(running, rigtest.Alive) {
		t.Error("a process runs at zero")
	}
	if reply := rigtest.Must(api.Predict(endpoint, `{"instances": [1]}`))(t); reply.Status != http.StatusTooManyRequests {
		t.Errorf("at zero: %+v", reply)
	}
	rigtest.Eventually(t, func() error {
		_, err := api.TryAsk(endpoint)
		return err
	})

	rigtest.Must(api.Finish(api.Undeploy(t.Context(), name)))(t)
	rigtest.Eventually(t, func() error {
		if strings.Contains(rigtest.Must(api.Send(http.MethodGet, "/metrics", ""))(t).Body, label) {
			return errors.New("the deployment's metrics outlive it")
		}
		return nil
	})
}

func TestKilledControllerAdoptsTheSameReplicasUnderLoad(t *testing.T) {
	t.Parallel()
	c := rigtest.Start(t)
	endpoint := c.Endpoint("e")
	c.MustDeploy(endpoint, deployment(c.Model("m"), 3, 3))
	before := pids(c.API, endpoint, 3)

	// While the controller is down there is nobody to answer, but every answer that does come must be a good one.
	ctx, stopLoad := context.WithCancel(t.Context())
	loaded := make(chan struct{})
	go func() {
		defer close(loaded)
		for tick := time.Tick(time.Millisecond); ctx.Err() == nil; <-tick {
			if reply, err := c.Predict(endpoint, `{"instances": [1]}`); err == nil && reply.Status != http.StatusOK {
				t.Errorf("got %+v", reply)
			}
		}
	}()
	for _, signal := range []os.Signal{os.Kill, syscall.SIGTERM} {
		c.Stop(signal)
		c.Resume()
		if after := pids(c.API, endpoint, 3); len(before) != 3 || !slices.Equal(before, after) {
			t.Errorf("after %v the replicas are %v, and were %v", signal, after, before)
		}
	}
	stopLoad()
	<-loaded
}

func TestInterruptStopsReplicasAndTheyReturn(t *testing.T) {
	t.Parallel()
	c := rigtest.Start(t)
	endpoint := c.Endpoint("e")
	name := c.MustDeploy(endpoint, deployment(c.Model("m"), 1, 1))
	pid := c.Ask(endpoint).PID
	c.Stop(os.Interrupt)
	if rigtest.Alive(pid) {
		t.Error("the replica outlived Ctrl-C")
	}
	c.Resume()
	c.AwaitReplicas(name, 1)
	if c.Ask(endpoint).PID == pid || c.Deployment(name).Status.LastFailure != nil {
		t.Errorf("got %+v", c.Deployment(name).Status)
	}
}

func TestWaitingClientRidesOutARestart(t *testing.T) {
	t.Parallel()
	c, loaded := rigtest.Start(t), filepath.Join(t.TempDir(), "loaded")
	op := rigtest.Must(c.Deploy(t.Context(), c.Endpoint("e"), deployment(c.Model("m", "-start-cue", loaded), 1, 1), 0))(t)
	done := make(chan error)
	go func() {
		_, err := c.Finish(op, nil)
		done <- err
	}()
	c.Stop(os.Kill)
	rigtest.Touch(t, loaded)
	c.Resume()
	if err := <-done; err != nil {
		t.Fatal(err)
	}
	c.AwaitReplicas(op.Target, 1)
}

func TestKilledReplicaIsReplaced(t *testing.T) {
	t.Parallel()
	api := run(t)
	endpoint := api.Endpoint("e")
	name := api.MustDeploy(endpoint, deployment(api.Model("m"), 1, 1))
	if err := syscall.Kill(api.Ask(endpoint).PID, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	rigtest.Eventually(t, func() error {
		if api.Deployment(name).Status.LastFailure == nil {
			return errors.New("the crash has not been noticed")
		}
		_, err := api.TryAsk(endpoint)
		return err
	})
	rigtest.Contains(t, api.Deployment(name).Status.LastFailure.Message, "SIGKILL")
}

func TestResetTokenTakesEffectOnARunningController(t *testing.T) {
	t.Parallel()
	c := rigtest.Start(t)
	rigtest.Must(exec.Command(rigtest.Ebb(t), "admin", "reset-token", "--data-dir", c.DataDir, "--database-url", c.Database).Output())(t)
	rigtest.Eventually(t, func() error {
		if _, err := client.List[ebb.Pool](t.Context(), c.Client, "pools"); ebb.CodeOf(err) != ebb.Unauthenticated {
			return fmt.Errorf("the old token gives %w", err)
		}
		return nil
	})
	fresh := rigtest.Connect(t, rigtest.Must(rig.AwaitCredentials(t.Context(), c.DataDir))(t))
	fresh.Endpoint("e")

	tokenFile := controller.DataDir(c.DataDir).TokenFile()
	if mode := rigtest.Must(os.Stat(tokenFile))(t).Mode(); mode != 0o600 {
		t.Errorf("the token's mode is %v", mode)
	}
	for _, file := range append(rigtest.Must(filepath.Glob(c.DataDir+"/ebb.db*"))(t), c.Process.LogFile) {
		if text := string(rigtest.Must(os.ReadFile(file))(t)); strings.Contains(text, c.Token) || strings.Contains(text, fresh.Token) {
			t.Errorf("%s holds a token", file)
		}
	}
}

func TestRefusesToStartUnsafely(t *testing.T) {
	t.Parallel()
	cfg := config(t)
	runWith(t, cfg)
	rigtest.Contains(t, fmt.Sprint(controller.Run(t.Context(), cfg)), "another controller is using")

	cfg = config(t)
	cfg.Listen = ":0"
	rigtest.Contains(t, fmt.Sprint(controller.Run(t.Context(), cfg)), "not a loopback address", "--tls-cert")
}

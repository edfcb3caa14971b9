package local

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/gpu"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local/supervisor"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/probe"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// process runs a replica's command on the host itself.
type process struct{ *replica }

func (process) fetch(context.Context, func(string)) error { return nil }

func (r process) check(ctx context.Context, p ebb.Probe) error {
	return probe.Target{Address: r.place.address(), Exec: r.exec}.Check(ctx, p)
}

func (r process) cpuSeconds(context.Context) (float64, error) { return r.folder.CPUSeconds() }

func (r process) sweep(ctx context.Context, justDied bool) error {
	return r.folder.Sweep(ctx, r.marker().Name+"="+r.marker().Value, justDied)
}

// marker is in the environment of each of the replica's processes, so that strays can be found.
// It holds the folder, because an ID could also belong to another controller with a copy of this one's data.
func (r process) marker() ebb.EnvVar {
	return ebb.EnvVar{Name: "EBB_REPLICA_DIR", Value: string(r.folder)}
}

// environ returns the variables that $(VAR) can name, and the whole environment. Nothing else of the controller's
// is passed on: it may hold tokens and cloud credentials.
func (r process) environ() (declared, whole ebb.Env, err error) {
	declared, err = r.declared(r.place.Port, r.artifactPath(), r.folder.SecretsDir())
	base := ebb.Env{
		{Name: "PATH", Value: os.Getenv("PATH")}, {Name: "HOME", Value: r.folder.Home()}, r.marker(),
		{Name: gpu.VisibleDevices, Value: strings.Join(r.place.GPUs, ",")}, // empty hides them all, and unset would not
	}
	return declared, append(base, declared...), err
}

func (r process) job() (supervisor.Job, error) {
	model := r.place.Spec.Version.Container
	declared, env, err := r.environ()
	if err != nil {
		return supervisor.Job{}, err
	}
	args, err := declared.ExpandAll(slices.Concat(model.Command, model.Args))
	if err != nil {
		return supervisor.Job{}, err
	}
	path, err := lookPath(args[0], env)
	return supervisor.Job{Path: path, Args: args, Env: env.Strings()}, err
}

// lookPath finds a program on the replica's PATH, which the model may have set, not on the controller's.
func lookPath(program string, env ebb.Env) (string, error) {
	if filepath.IsAbs(program) {
		path, err := exec.LookPath(program)
		if err != nil {
			return "", fmt.Errorf("command %q cannot be run on the host: %w", program, errors.Unwrap(err))
		}
		return path, nil
	}
	if strings.Contains(program, "/") {
		return "", fmt.Errorf("command %q is a relative path, and a replica starts in an empty folder. Give an absolute one", program)
	}
	dirs, _ := env.Lookup("PATH")
	for _, dir := range filepath.SplitList(dirs) {
		if path, err := exec.LookPath(filepath.Join(dir, program)); err == nil && filepath.IsAbs(path) {
			return path, nil
		}
	}
	return "", fmt.Errorf("command %q was not found on the PATH of the host. Install it or give its absolute path", program)
}

// exec runs a probe's command in the replica's folder and environment.
func (r process) exec(ctx context.Context, command []string) error {
	declared, env, err := r.environ()
	if err != nil {
		return err
	}
	if command, err = declared.ExpandAll(command); err != nil {
		return err
	}
	path, err := lookPath(command[0], env)
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, path, command[1:]...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = r.folder.Home(), env.Strings(), time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd.Run()
}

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
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local/supervisor"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// marker is in the environment of each of the replica's processes, so that strays can be found.
// It holds the folder, because an ID could also belong to another controller with a copy of this one's data.
func (r *replica) marker() ebb.EnvVar {
	return ebb.EnvVar{Name: "EBB_REPLICA_DIR", Value: string(r.folder)}
}

// environ returns the variables that $(VAR) can name, and the whole environment. Nothing else of the controller's
// is passed on: it may hold tokens and cloud credentials.
func (r *replica) environ() (declared, whole ebb.Env, err error) {
	spec := r.place.Spec
	artifact, err := spec.Version.ArtifactPath()
	if err != nil {
		return nil, nil, err
	}
	declared, err = spec.Version.Container.Environ(ebb.Placed{
		Deployment: spec.Deployment, Machine: spec.Machine, Port: r.place.Port, StorageURI: artifact,
	})
	base := ebb.Env{
		{Name: "PATH", Value: os.Getenv("PATH")}, {Name: "HOME", Value: r.folder.Home()}, r.marker(),
		{Name: gpu.VisibleDevices, Value: strings.Join(r.place.GPUs, ",")}, // empty hides them all, and unset would not
	}
	return declared, append(base, declared...), err
}

// job works out what to run. What is wrong here would be wrong for every replica, so it refuses for good.
func (r *replica) job() (supervisor.Job, error) {
	spec := r.place.Spec
	if image := spec.Version.Container.Image; image != "" {
		return supervisor.Job{}, pool.Unfit("it runs processes, not the image %q. Leave image out to run command as a process", image)
	}
	declared, env, err := r.environ()
	if err != nil {
		return supervisor.Job{}, pool.Unfit("%v", err)
	}
	if artifact, _ := declared.Lookup("AIP_STORAGE_URI"); artifact != "" {
		if _, err := os.Stat(artifact); err != nil {
			return supervisor.Job{}, pool.Unfit("artifact_uri cannot be read on the controller's machine: %v", err)
		}
	}
	args, err := declared.ExpandAll(slices.Concat(spec.Version.Container.Command, spec.Version.Container.Args))
	if err != nil {
		return supervisor.Job{}, pool.Unfit("%v", err)
	}
	path, err := lookPath(args[0], env)
	if err != nil {
		return supervisor.Job{}, pool.Unfit("%v", err)
	}
	return supervisor.Job{Path: path, Args: args, Env: env.Strings(), Deadline: spec.Deadline}, nil
}

// lookPath finds a program on the replica's PATH, which the model may have set, not on the controller's.
func lookPath(program string, env ebb.Env) (string, error) {
	if filepath.IsAbs(program) {
		path, err := exec.LookPath(program)
		if err != nil {
			return "", fmt.Errorf("command %q cannot be run on the controller's machine: %w", program, errors.Unwrap(err))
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
	return "", fmt.Errorf("command %q was not found on the PATH of the controller's machine. Install it or give its absolute path", program)
}

// exec runs a probe's command in the replica's folder and environment.
func (r *replica) exec(ctx context.Context, command []string) error {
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

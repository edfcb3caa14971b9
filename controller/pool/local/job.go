package local

import (
	"cmp"
	"context"
	"os"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local/supervisor"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// runner is all that differs between a replica that is a process and one that is a container.
type runner interface {
	// fetch gets what the server needs to run, apart from its artifact.
	fetch(ctx context.Context, progress func(string)) error
	// job works out what the supervisor runs.
	job() (supervisor.Job, error)
	// check runs a probe once.
	check(ctx context.Context, p ebb.Probe) error
	cpuSeconds(ctx context.Context) (float64, error)
	// sweep ends what a supervisor that has ended left running.
	sweep(ctx context.Context, justDied bool) error
}

// job works out what to run. What is wrong here would be wrong for every replica, so it refuses for good.
func (r *replica) job() (supervisor.Job, error) {
	job, err := r.runner.job()
	if err != nil {
		return job, pool.Unfit("%v", err)
	}
	job.Deadline, job.Secrets = r.place.Spec.Deadline, r.secrets()
	return job, nil
}

// checkJob refuses a replica that could never run.
func (r *replica) checkJob() error {
	spec := r.place.Spec
	a, err := spec.Version.ArtifactIn(spec.Pool)
	if err == nil && a.Scheme == ebb.SchemeFile {
		_, err = os.Stat(a.Path)
	}
	if err != nil {
		return pool.Unfit("artifact_uri cannot be read on the host: %v", err)
	}
	_, err = r.job()
	return err
}

// artifactPath returns where the replica's artifact is on the host, or "" if it is not there.
func (r *replica) artifactPath() string {
	if a := r.artifact(); a.Scheme == ebb.SchemeFile {
		return a.Path
	}
	return r.fetched.Artifact
}

func (r *replica) artifact() ebb.Artifact {
	a, _ := r.place.Spec.Version.ArtifactIn(r.place.Spec.Pool) // checkJob has passed it
	return a
}

// declared returns the variables that $(VAR) can name, for a server that sees this port and these paths.
func (r *replica) declared(port int, artifactPath, secretsDir string) (ebb.Env, error) {
	spec := r.place.Spec
	return spec.Version.Container.Environ(ebb.Placed{
		Deployment: spec.Deployment, Machine: spec.Machine, Port: port, StorageURI: cmp.Or(artifactPath, r.artifact().URI), SecretsDir: secretsDir,
	})
}

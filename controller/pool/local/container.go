package local

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"path"
	"strings"
	"syscall"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/gpu"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local/docker"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local/supervisor"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/probe"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const (
	startedPoll = 2 * time.Millisecond
	// hangUpWait is how long the engine's proxy gets to find that nothing listens behind it.
	hangUpWait = 50 * time.Millisecond
)

// container runs a replica from an image.
type container struct {
	*replica
	engine *engine
}

func (c container) model() ebb.Container { return c.place.Spec.Version.Container }
func (c container) name() string         { return c.engine.containerName(c.id) }

func (c container) fetch(ctx context.Context, progress func(string)) error {
	api, err := c.engine.connect()
	if err != nil {
		return err
	}
	if err := api.EnsureNetwork(ctx); err != nil {
		return err
	}
	return c.engine.images.ensure(ctx, api, c.model().Image, c.place.Spec.Secrets.Credential(c.secretUses().ImagePull), progress)
}

// artifactTarget returns where the container sees its artifact. A file keeps its name, by which servers tell its format.
func (c container) artifactTarget() string {
	switch info, err := os.Stat(c.artifactPath()); {
	case c.artifactPath() == "":
		return ""
	case err == nil && !info.IsDir():
		return path.Join(docker.ArtifactDir, info.Name())
	}
	return docker.ArtifactDir
}

func (c container) job() (supervisor.Job, error) {
	model, machine := c.model(), c.place.Spec.Machine
	api, err := c.engine.connect()
	if err != nil {
		return supervisor.Job{}, err
	}
	spec := docker.Spec{
		Host: api.Host(), Name: c.name(), Owner: c.engine.owner, Image: model.Image, Port: model.ImagePort(), HostPort: c.place.Port,
		CPUs: c.cores(), MemoryMB: int64(machine.MemoryGB * 1024), SharedMemoryMB: int64(model.SharedMemorySizeMB), GPUs: c.place.GPUs,
		Artifact: c.artifactPath(), ArtifactTarget: c.artifactTarget(), CloudIdentity: c.place.Spec.Settings.GrantsCloudIdentity(),
	}
	if len(c.secretUses().Files) > 0 {
		spec.Secrets = c.folder.SecretsDir()
	}
	_, nameErr := docker.ImageName(model.Image)
	env, envErr := c.declared(spec.Port, spec.ArtifactTarget, docker.SecretsDir)
	if spec.Command, err = env.ExpandAll(model.Command); err == nil {
		spec.Args, err = env.ExpandAll(model.Args)
	}
	// CUDA's images ask for every GPU, and get them where NVIDIA's runtime is the engine's default.
	gpus := strings.Join(c.place.GPUs, ",")
	spec.Env = append(env.Strings(), "NVIDIA_VISIBLE_DEVICES="+cmp.Or(gpus, "void"), gpu.VisibleDevices+"="+gpus)
	return supervisor.Job{Container: &spec}, cmp.Or(nameErr, envErr, err)
}

// check allows for the engine's proxy, which accepts every connection and hangs up if the container does not.
func (c container) check(ctx context.Context, p ebb.Probe) error {
	// Before that the proxy may be up without a way to the container, and a connection would hang for a second.
	for tick := time.Tick(startedPoll); !c.folder.ContainerStarted(); {
		select {
		case <-tick:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	err := probe.Target{Address: c.place.address(), Exec: c.exec}.Check(ctx, p)
	if err == nil && p.TCPSocket {
		err = awaitHangUp(ctx, c.place.address())
	}
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
		return errors.New("nothing listens on AIP_HTTP_PORT at 0.0.0.0 in its container")
	}
	return err
}

// awaitHangUp returns an error if a new connection is closed at once.
func awaitHangUp(ctx context.Context, address string) error {
	conn, err := (&net.Dialer{Timeout: time.Second}).DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err = conn.SetReadDeadline(time.Now().Add(hangUpWait)); err == nil {
		_, err = conn.Read(make([]byte, 1))
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil
	}
	return err
}

func (c container) exec(ctx context.Context, command []string) error {
	api, err := c.engine.connect()
	if err != nil {
		return err
	}
	env, err := c.declared(c.model().ImagePort(), c.artifactTarget(), docker.SecretsDir)
	if err == nil {
		command, err = env.ExpandAll(command)
	}
	if err != nil {
		return err
	}
	return api.Exec(ctx, c.name(), command)
}

func (c container) cpuSeconds(ctx context.Context) (float64, error) {
	api, err := c.engine.connect()
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, enginePatience)
	defer cancel()
	return api.CPUSeconds(ctx, c.name())
}

func (c container) sweep(ctx context.Context, _ bool) error {
	api, err := c.engine.connect()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, enginePatience)
	defer cancel()
	return api.Remove(ctx, c.name())
}

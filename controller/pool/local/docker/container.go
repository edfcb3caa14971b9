package docker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"strconv"
	"sync"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"
)

const (
	cpuPeriod = 100_000 // microseconds, the kernel's default
	// reconnectPeriod is how often an engine that has gone away is looked for.
	reconnectPeriod = 250 * time.Millisecond
)

// Where a container finds its model's files, and its secret ones.
const (
	ArtifactDir = "/mnt/models"
	SecretsDir  = "/mnt/secrets"
)

// Spec describes a container.
type Spec struct {
	Host  string `json:"host"` // the engine's socket
	Name  string `json:"name"`
	Owner string `json:"owner"`

	Image   string   `json:"image"`
	Command []string `json:"command,omitempty"` // replaces the image's entrypoint, and its arguments too
	Args    []string `json:"args,omitempty"`
	Env     []string `json:"env"`

	Port     int `json:"port"`
	HostPort int `json:"host_port"` // on loopback
	// CloudIdentity leaves the way to the host's metadata service open.
	CloudIdentity bool `json:"cloud_identity,omitempty"`

	CPUs           float64  `json:"cpus"`
	MemoryMB       int64    `json:"memory_mb"`
	SharedMemoryMB int64    `json:"shared_memory_mb,omitempty"`
	GPUs           []string `json:"gpus,omitempty"`

	// Artifact is a file or folder of the host's, which is mounted read-only at ArtifactTarget.
	Artifact       string `json:"artifact,omitempty"`
	ArtifactTarget string `json:"artifact_target,omitempty"`
	// Secrets is a folder of the host's, which is mounted read-only at SecretsDir.
	Secrets string `json:"secrets,omitempty"`
}

func (s Spec) options() client.ContainerCreateOptions {
	port, _ := network.PortFrom(uint16(s.Port), network.TCP) // the protocol is valid
	host := &container.HostConfig{
		PortBindings: network.PortMap{port: {{HostIP: netip.AddrFrom4([4]byte{127, 0, 0, 1}), HostPort: strconv.Itoa(s.HostPort)}}},
		LogConfig:    container.LogConfig{Type: "none"}, // Start's caller keeps the output, within its own bounds
		SecurityOpt:  []string{"no-new-privileges"},
		NetworkMode:  Network,
		CapDrop:      []string{"NET_RAW"}, // with which it could send packets past its routes, to the host's loopback too
		ShmSize:      s.SharedMemoryMB << 20,
		Resources: container.Resources{
			CPUPeriod: cpuPeriod, CPUQuota: int64(s.CPUs * cpuPeriod),
			Memory: s.MemoryMB << 20, MemorySwap: s.MemoryMB << 20, // which leaves it no swap
		},
	}
	if len(s.GPUs) > 0 {
		host.DeviceRequests = []container.DeviceRequest{{DeviceIDs: s.GPUs, Capabilities: [][]string{{"gpu"}}}}
	}
	if s.Artifact != "" {
		host.Mounts = []mount.Mount{{Type: mount.TypeBind, Source: s.Artifact, Target: s.ArtifactTarget, ReadOnly: true}}
	}
	if s.Secrets != "" {
		host.Mounts = append(host.Mounts, mount.Mount{Type: mount.TypeBind, Source: s.Secrets, Target: SecretsDir, ReadOnly: true})
	}
	return client.ContainerCreateOptions{Name: s.Name, HostConfig: host, NetworkingConfig: s.networking(), Config: &container.Config{
		Image: s.Image, Entrypoint: s.Command, Cmd: s.Args, Env: s.Env,
		ExposedPorts: network.PortSet{port: {}}, Labels: map[string]string{ownerLabel: s.Owner},
	}}
}

// Container is a container that was started.
type Container struct {
	engine *Engine
	spec   Spec
	log    io.Writer
	output client.ContainerAttachResult
}

// Start creates and starts a container on Network, whose output Wait copies to log. The caller removes it, after an error too.
func (e *Engine) Start(ctx context.Context, spec Spec, log io.Writer) (*Container, error) {
	c := &Container{engine: e, spec: spec, log: log}
	_, err := e.api.ContainerCreate(ctx, spec.options())
	if err == nil {
		err = c.attach(ctx) // first, or the last words of one that fails at once would be lost
	}
	if err == nil {
		if _, err = e.api.ContainerStart(ctx, spec.Name, client.ContainerStartOptions{}); err == nil {
			return c, nil
		}
		c.output.Close()
	}
	switch {
	case Mentions(err.Error(), "could not select device driver", "failed to discover gpu vendor"):
		return nil, hopeless{fmt.Errorf("the Docker engine cannot give it GPUs. Install the NVIDIA Container Toolkit: %w", err)}
	case errdefs.IsInvalidArgument(err), Mentions(err.Error(), "no command specified"):
		return nil, hopeless{err}
	}
	return nil, err
}

func (c *Container) attach(ctx context.Context) (err error) {
	c.output, err = c.engine.api.ContainerAttach(ctx, c.spec.Name, client.ContainerAttachOptions{Stream: true, Stdout: true, Stderr: true})
	return err
}

// Wait keeps the container's output until it has exited, and says in words how it did.
// It sits out a restart of the engine, which a container may survive.
func (c *Container) Wait(ctx context.Context) string {
	for err := error(nil); ; err = c.attach(ctx) {
		if err == nil {
			if state, err := c.follow(ctx); err == nil {
				return c.describe(state)
			}
		} else if errdefs.IsNotFound(err) {
			return "its container was removed"
		}
		select {
		case <-ctx.Done():
			return "the Docker engine stopped answering"
		case <-time.After(reconnectPeriod):
		}
	}
}

// errStillRunning means that a wait was over for another reason, such as `docker restart`.
var errStillRunning = errors.New("the container still runs")

// follow copies the attached output, and returns the container's state once it has exited.
func (c *Container) follow(ctx context.Context) (*container.State, error) {
	defer c.output.Close()
	var copying sync.WaitGroup
	defer copying.Wait()
	copying.Go(func() { _, _ = stdcopy.StdCopy(c.log, c.log, c.output.Reader) }) // a broken stream breaks the wait too
	// The stream ends with the container, but not if that was before it was attached.
	defer func() { _ = c.output.Conn.SetReadDeadline(time.Now().Add(time.Second)) }()

	wait := c.engine.api.ContainerWait(ctx, c.spec.Name, client.ContainerWaitOptions{Condition: container.WaitConditionNotRunning})
	select {
	case <-wait.Result:
	case err := <-wait.Error:
		return nil, err
	}
	found, err := c.engine.api.ContainerInspect(ctx, c.spec.Name, client.ContainerInspectOptions{})
	if err == nil && found.Container.State.Running {
		err = errStillRunning
	}
	return found.Container.State, err
}

func (c *Container) describe(state *container.State) string {
	if state.OOMKilled && state.ExitCode != 0 {
		return fmt.Sprintf("it ran out of memory at its machine type's %d MB. Choose a larger one", c.spec.MemoryMB)
	}
	return fmt.Sprintf("it exited with status %d", state.ExitCode)
}

// Signal sends a signal such as "SIGTERM" to the container's first process. One that has exited is not an error.
func (c *Container) Signal(ctx context.Context, signal string) error {
	_, err := c.engine.api.ContainerKill(ctx, c.spec.Name, client.ContainerKillOptions{Signal: signal})
	if errdefs.IsNotFound(err) || errdefs.IsConflict(err) {
		return nil
	}
	return err
}

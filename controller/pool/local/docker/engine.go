// Package docker runs containers on the machine's own Docker engine.
package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"
)

// ownerLabel is on every container that Ebb makes, and says which data folder it belongs to.
const ownerLabel = "ebb.owner"

// Engine is a connection to a Docker engine. It is safe for concurrent use.
type Engine struct {
	api *client.Client
}

// Connect prepares to call the engine at a socket, without calling it. Empty takes DOCKER_HOST, or the usual one.
func Connect(host string) (*Engine, error) {
	host = cmp.Or(host, os.Getenv(client.EnvOverrideHost), client.DefaultDockerHost)
	if !strings.HasPrefix(host, "unix://") {
		return nil, errors.New("DOCKER_HOST is not a unix:// socket, and containers need this machine's files, ports and GPUs")
	}
	api, err := client.New(client.WithHost(host))
	if err != nil {
		return nil, fmt.Errorf("DOCKER_HOST: %w", err)
	}
	return &Engine{api}, nil
}

// Host returns the engine's socket, for Connect.
func (e *Engine) Host() string { return e.api.DaemonHost() }

// Close closes idle connections.
func (e *Engine) Close() error { return e.api.Close() }

// Ping returns an error unless the engine answers.
func (e *Engine) Ping(ctx context.Context) error {
	_, err := e.api.Ping(ctx, client.PingOptions{NegotiateAPIVersion: true})
	return err
}

// Owned returns the names of an owner's containers, stopped ones too.
func (e *Engine) Owned(ctx context.Context, owner string) (names []string, err error) {
	list, err := e.api.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: client.Filters{}.Add("label", ownerLabel+"="+owner)})
	for _, c := range list.Items {
		for _, name := range c.Names {
			if name = strings.TrimPrefix(name, "/"); !strings.Contains(name, "/") { // the others are links
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return names, err
}

// Remove kills a container and deletes it with its anonymous volumes. A missing one is not an error.
func (e *Engine) Remove(ctx context.Context, name string) error {
	_, err := e.api.ContainerRemove(ctx, name, client.ContainerRemoveOptions{Force: true, RemoveVolumes: true})
	if errdefs.IsConflict(err) { // it is being removed already
		wait := e.api.ContainerWait(ctx, name, client.ContainerWaitOptions{Condition: "removed"})
		select {
		case <-wait.Result:
			err = nil
		case err = <-wait.Error:
		}
	}
	if err != nil && !errdefs.IsNotFound(err) {
		return fmt.Errorf("remove container %s: %w", name, err)
	}
	return nil
}

// hopeless marks an error that every other try would meet too.
type hopeless struct{ error }

// IsHopeless reports whether err would stop every other try too, such as for want of the image.
func IsHopeless(err error) bool { return errors.As(err, new(hopeless)) }

// Mentions is for the causes that container runtimes tell apart only in words. The phrases are in lower case.
func Mentions(message string, phrases ...string) bool {
	message = strings.ToLower(message)
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(message, phrase) })
}

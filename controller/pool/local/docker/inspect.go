package docker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
)

// CPUSeconds returns the CPU time that a container has used.
func (e *Engine) CPUSeconds(ctx context.Context, name string) (float64, error) {
	reply, err := e.api.ContainerStats(ctx, name, client.ContainerStatsOptions{})
	if err != nil {
		return 0, fmt.Errorf("read the container's stats: %w", err)
	}
	defer reply.Body.Close()
	var stats container.StatsResponse
	if err := json.NewDecoder(reply.Body).Decode(&stats); err != nil {
		return 0, fmt.Errorf("read the container's stats: %w", err)
	}
	if stats.CPUStats.CPUUsage.TotalUsage == 0 { // even starting takes some
		return 0, errors.New("the Docker engine reports no CPU use for the container")
	}
	return time.Duration(stats.CPUStats.CPUUsage.TotalUsage).Seconds(), nil
}

// Exec runs a command in a container, and returns an error unless it exits with 0.
// The engine has no way to end a command that outlasts ctx.
func (e *Engine) Exec(ctx context.Context, name string, command []string) error {
	created, err := e.api.ExecCreate(ctx, name, client.ExecCreateOptions{Cmd: command, AttachStdout: true, AttachStderr: true})
	if err != nil {
		return err
	}
	output, err := e.api.ExecAttach(ctx, created.ID, client.ExecAttachOptions{})
	if err != nil {
		return err
	}
	defer output.Close()
	defer context.AfterFunc(ctx, output.Close)()
	_, _ = io.Copy(io.Discard, output.Reader) // whatever ended it, the engine is asked next

	for tick := time.Tick(10 * time.Millisecond); ; <-tick {
		switch result, err := e.api.ExecInspect(ctx, created.ID, client.ExecInspectOptions{}); {
		case err != nil:
			return err
		case result.Running:
		case result.ExitCode != 0:
			return fmt.Errorf("exit status %d", result.ExitCode)
		default:
			return nil
		}
	}
}

// Package rig runs the real programs for tests, benchmarks and the demo: the controller, model servers and Terraform.
package rig

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// Credentials reach a controller.
type Credentials struct {
	Address, Token string
}

// Process is a running `ebb serve`.
type Process struct {
	Credentials
	LogFile string

	cmd    *exec.Cmd
	exited chan struct{}
	err    error // set before exited is closed
}

// Serve starts `ebb serve` on a data folder, with env added to its environment, and returns once it serves.
func Serve(ctx context.Context, ebb, dataDir string, env []string, flags ...string) (*Process, error) {
	// A controller that was killed leaves its address behind.
	if err := os.Remove(filepath.Join(dataDir, "address")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	log, err := os.OpenFile(dataDir+".log", os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()

	p := &Process{LogFile: log.Name(), exited: make(chan struct{})}
	p.cmd = exec.Command(ebb, append([]string{"serve", "--data-dir", dataDir}, flags...)...)
	p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = append(os.Environ(), env...), log, log
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // so that only Stop signals it
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		p.err = p.cmd.Wait()
		close(p.exited)
		cancel()
	}()

	if p.Credentials, err = AwaitCredentials(ctx, dataDir); err != nil {
		stopErr := p.Stop(os.Interrupt)
		output, _ := os.ReadFile(p.LogFile) // best effort
		return nil, fmt.Errorf("the controller did not start: %w\n%s", errors.Join(err, stopErr), output)
	}
	return p, nil
}

// AwaitCredentials waits until a controller serves from dataDir.
func AwaitCredentials(ctx context.Context, dataDir string) (Credentials, error) {
	for tick := time.Tick(5 * time.Millisecond); ; {
		if address, err := os.ReadFile(filepath.Join(dataDir, "address")); err == nil {
			token, err := os.ReadFile(filepath.Join(dataDir, "admin-token"))
			return Credentials{strings.TrimSpace(string(address)), strings.TrimSpace(string(token))}, err
		}
		select {
		case <-tick:
		case <-ctx.Done():
			return Credentials{}, ctx.Err()
		}
	}
}

// PID returns the controller's process ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Stop sends a signal, unless the controller has exited, and returns how it exited.
func (p *Process) Stop(signal os.Signal) error {
	if err := p.cmd.Process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	<-p.exited
	return p.err
}

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig"
)

// stage is a controller and a Terraform working folder that leave no trace in the repository or the home folder.
type stage struct {
	dir        string
	terraform  rig.Terraform
	controller *rig.Process
	client     *client.Client
	token      string
	link       string // to the dashboard
	shown      int    // ready replicas, as last printed
}

func newStage(terraform string) (*stage, error) {
	dir, err := os.MkdirTemp("", "ebb-demo-")
	return &stage{dir: dir, terraform: rig.Terraform{Path: terraform}, shown: 1}, err
}

func (s *stage) close() error {
	var err error
	if s.controller != nil {
		err = s.controller.Stop(os.Interrupt) // which stops its replicas too
	}
	return errors.Join(err, os.RemoveAll(s.dir))
}

func (s *stage) startController(ctx context.Context) (err error) {
	s.controller, err = rig.Serve(ctx, "bin/ebb", filepath.Join(s.dir, "data"), nil,
		"--listen", "127.0.0.1:0", "--scale-tick", "1s", "--scale-window", "10s", "--min-idle-period", "1s")
	if err != nil {
		return err
	}
	fmt.Println("Listening on", s.controller.Address)
	s.token = s.controller.Token
	if s.client, err = client.New(s.controller.Address, s.token); err != nil {
		return err
	}
	if s.link, err = s.viewerLink(ctx); err != nil {
		return err
	}
	fmt.Printf("Watch it in the dashboard: %s\nThe link lasts as long as the demo; `make demo STAY=1` keeps that going.\n", s.link)
	return nil
}

// viewerLink signs in with a token that can only look, because the link is printed.
func (s *stage) viewerLink(ctx context.Context) (string, error) {
	wanted := ebb.TokenRequest{Role: ebb.RoleViewer, TTL: ebb.Duration(ebb.MaxTokenTTL)}
	token, err := client.Do[ebb.Token](ctx, s.client, client.Call{Method: http.MethodPost, Path: "tokens", Body: wanted})
	if err != nil {
		return "", err
	}
	viewer, err := client.New(s.controller.Address, token.Token)
	if err != nil {
		return "", err
	}
	return viewer.DashboardLink(), nil
}

func (s *stage) apply(ctx context.Context) (err error) {
	s.terraform, err = rig.NewTerraform(s.terraform.Path, "bin", "examples/quickstart", s.dir, s.controller.Credentials)
	if err != nil {
		return err
	}
	if err := s.run(ctx, "init"); err != nil {
		return err
	}
	return s.run(ctx, "apply", "-auto-approve", "-var", "idle_period=15s")
}

func (s *stage) destroy(ctx context.Context) error { return s.run(ctx, "destroy", "-auto-approve") }

// run prints only the lines that say what was done, unless Terraform fails.
func (s *stage) run(ctx context.Context, args ...string) error {
	cmd := s.terraform.Command(ctx, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) } // the provider too
	cmd.WaitDelay = time.Second
	output, err := cmd.CombinedOutput()
	if _, failed := errors.AsType[*exec.ExitError](err); failed {
		return fmt.Errorf("terraform %s: %w\n%s", args[0], err, output)
	}
	for line := range bytes.Lines(output) {
		if text := string(line); strings.Contains(text, " complete") || strings.HasPrefix(text, "url = ") {
			text, _, _ = strings.Cut(strings.TrimSpace(text), " [id=")
			fmt.Println(text)
		}
	}
	return err
}

package rig

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// Terraform runs a real CLI on a copy of a configuration, with the built provider and no way to a registry.
type Terraform struct {
	Path string
	Dir  string // the copy
	env  []string
}

// NewTerraform lays out scratch like the repository, with config as one of its examples and bin beside them.
// bin holds the provider.
func NewTerraform(cli, bin, config, scratch string, controller Credentials) (Terraform, error) {
	t := Terraform{Path: cli, Dir: filepath.Join(scratch, "examples", filepath.Base(config))}
	bin, err := filepath.Abs(bin)
	if err != nil {
		return t, err
	}
	if err := copyConfig(config, t.Dir); err != nil {
		return t, err
	}
	if err := os.Symlink(bin, filepath.Join(scratch, "bin")); err != nil {
		return t, err
	}

	mirror, settings := filepath.Join(scratch, "mirror"), filepath.Join(scratch, "terraformrc")
	for _, host := range []string{"registry.terraform.io", "registry.opentofu.org"} {
		dir := filepath.Join(mirror, host, "ebb-serving/ebb/0.1.0", runtime.GOOS+"_"+runtime.GOARCH)
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return t, err
		}
		if err := os.Symlink(filepath.Join(bin, "terraform-provider-ebb"), filepath.Join(dir, "terraform-provider-ebb")); err != nil {
			return t, err
		}
	}
	t.env = append(os.Environ(), "TF_CLI_CONFIG_FILE="+settings, "CHECKPOINT_DISABLE=1", "TF_INPUT=0", "TF_CLI_ARGS=-no-color",
		"EBB_ADDRESS="+controller.Address, "EBB_TOKEN="+controller.Token)
	return t, os.WriteFile(settings, fmt.Appendf(nil, "provider_installation {\n  filesystem_mirror { path = %q }\n}\n", mirror), 0o600)
}

// copyConfig leaves out the state, lock file and providers of somebody who has tried the example by hand.
func copyConfig(from, to string) error {
	return fs.WalkDir(os.DirFS(from), ".", func(path string, file fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		left := path != "." && (file.Name()[0] == '.' || strings.Contains(file.Name(), ".tfstate"))
		switch {
		case left && file.IsDir():
			return fs.SkipDir
		case left:
			return nil
		case file.IsDir():
			return os.MkdirAll(filepath.Join(to, path), 0o700)
		}
		data, err := os.ReadFile(filepath.Join(from, path))
		if err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(to, path), data, 0o600)
	})
}

// With returns the same Terraform with more environment variables, each as NAME=value.
func (t Terraform) With(env ...string) Terraform {
	t.env = slices.Concat(t.env, env)
	return t
}

// Command returns a Terraform command that has not been started.
func (t Terraform) Command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, t.Path, args...)
	cmd.Dir, cmd.Env = t.Dir, t.env
	return cmd
}

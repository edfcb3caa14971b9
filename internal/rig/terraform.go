package rig

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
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
	if err := os.MkdirAll(t.Dir, 0o700); err != nil {
		return t, err
	}
	// Not the state or lock file of somebody who has tried the example by hand.
	files, err := os.ReadDir(config)
	if err != nil {
		return t, err
	}
	for _, file := range files {
		if state, _ := filepath.Match("*.tfstate*", file.Name()); state || file.IsDir() || file.Name()[0] == '.' {
			continue
		}
		data, err := os.ReadFile(filepath.Join(config, file.Name()))
		if err == nil {
			err = os.WriteFile(filepath.Join(t.Dir, file.Name()), data, 0o600)
		}
		if err != nil {
			return t, err
		}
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

// Command returns a Terraform command that has not been started.
func (t Terraform) Command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, t.Path, args...)
	cmd.Dir, cmd.Env = t.Dir, t.env
	return cmd
}

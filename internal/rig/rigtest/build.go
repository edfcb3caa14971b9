// Package rigtest is the part of the rig that takes a testing.TB: it fails the test on any error, and cleans up.
package rigtest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

// Root returns the repository's root folder.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Clean(filepath.Join(filepath.Dir(file), "../../.."))
}

// once runs a command in the root at most once in this test binary, and never at the same time as another does.
func once(name string, args ...string) func() (string, error) {
	return sync.OnceValues(func() (string, error) {
		if err := os.MkdirAll(binDir(), 0o755); err != nil {
			return "", err
		}
		lock, err := os.Open(binDir())
		if err != nil {
			return "", err
		}
		defer lock.Close()
		if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
			return "", err
		}
		var problems strings.Builder
		cmd := exec.Command(name, args...)
		cmd.Dir, cmd.Stderr = Root(), &problems
		output, err := cmd.Output()
		if err != nil {
			return "", fmt.Errorf("%s: %w\n%s", cmd, err, &problems)
		}
		return strings.TrimSpace(string(output)), nil
	})
}

func binDir() string { return filepath.Join(Root(), ".cache", "test-bin") }

func build(packages ...string) func() (string, error) {
	return once("go", append([]string{"build", "-ldflags=-s -w", "-o", binDir() + "/"}, packages...)...)
}

var (
	buildEbb        = build("./controller/cmd/ebb")
	buildTestServer = build("./internal/rig/testserver")
	buildExamples   = build(".", "./examples/...")
	trainExample    = once(filepath.Join(binDir(), "langid"), "train", "examples/langid/corpus", filepath.Join(binDir(), "langid.json"))
	findTerraform   = once(filepath.Join(Root(), "internal/tools/get.sh"), "terraform")
)

// Ebb returns the path of the ebb command, built from this checkout.
func Ebb(t testing.TB) string {
	t.Helper()
	return Must(BuildEbb())(t)
}

// BuildEbb is Ebb for a TestMain.
func BuildEbb() (string, error) {
	_, err := buildEbb()
	return filepath.Join(binDir(), "ebb"), err
}

// TestServer returns the path of the model server that misbehaves on request.
func TestServer(t testing.TB) string {
	t.Helper()
	Must(buildTestServer())(t)
	return filepath.Join(binDir(), "testserver")
}

// TerraformCLI returns the CLI that TF_ACC_TERRAFORM_PATH names, or else finds or installs one.
func TerraformCLI() (string, error) {
	if path := os.Getenv("TF_ACC_TERRAFORM_PATH"); path != "" {
		return path, nil
	}
	return findTerraform()
}

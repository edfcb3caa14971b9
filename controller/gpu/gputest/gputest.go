// Package gputest builds a stand-in for NVIDIA's library, so that tests take the real cgo path without a GPU.
package gputest

import (
	_ "embed" // for the library's source
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/google/renameio/v2"
)

//go:embed testdata/nvml.c
var source string

// Library is a fake libnvidia-ml and the state of its GPUs.
type Library struct {
	t   testing.TB
	dir string
}

// Build compiles a library with one idle GPU for each model name. It skips the test where there is no cgo path.
func Build(t testing.TB, models ...string) *Library {
	t.Helper()
	if runtime.GOOS != "linux" || os.Getenv("CGO_ENABLED") == "0" {
		t.Skip("GPUs need Linux and cgo")
	}
	if _, err := exec.LookPath("cc"); err != nil {
		t.Skip("GPUs need a C compiler")
	}
	l := &Library{t, t.TempDir()}
	l.Without()
	l.write("count", strconv.Itoa(len(models)))
	for i, model := range models {
		l.write(fmt.Sprintf("%d.name", i), model)
		l.SetBusy(i, 0)
		l.SetMemory(i, 0)
	}
	return l
}

// Without rebuilds the library so that it lacks these functions.
func (l *Library) Without(functions ...string) {
	l.t.Helper()
	cmd := exec.Command("cc", "-shared", "-fPIC", "-o", l.Path(), "-DSTATE="+strconv.Quote(l.dir), "-xc", "-")
	for _, function := range functions {
		cmd.Args = append(cmd.Args, "-D"+function+"=hidden_"+function)
	}
	cmd.Stdin = strings.NewReader(source)
	if output, err := cmd.CombinedOutput(); err != nil {
		l.t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
}

// Path returns the library's file.
func (l *Library) Path() string { return filepath.Join(l.dir, "libnvidia-ml.so.1") }

// Env returns the variables that make a new process load the library and see all of its GPUs.
func (l *Library) Env() []string {
	return []string{"LD_LIBRARY_PATH=" + l.dir, "CUDA_VISIBLE_DEVICES=0,1,2,3,4,5,6,7"}
}

// UUID returns the UUID of the GPU at an index.
func UUID(index int) string { return fmt.Sprintf("GPU-%d0c0ffee", index) }

// SetBusy sets a GPU's utilisation.
func (l *Library) SetBusy(index, percent int) {
	l.write(fmt.Sprintf("%d.busy", index), strconv.Itoa(percent))
}

// SetMemory sets how many bytes of a GPU's memory are in use.
func (l *Library) SetMemory(index int, used uint64) {
	l.write(fmt.Sprintf("%d.memory", index), strconv.FormatUint(used, 10))
}

// Lose makes a GPU fall off the bus.
func (l *Library) Lose(index int) { l.write(fmt.Sprintf("%d.lost", index), "") }

// Unload leaves the library without its kernel module.
func (l *Library) Unload() { l.check(os.Remove(filepath.Join(l.dir, "count"))) }

func (l *Library) write(fact, value string) {
	l.check(renameio.WriteFile(filepath.Join(l.dir, fact), []byte(value), 0o600))
}

func (l *Library) check(err error) {
	if err != nil {
		l.t.Fatal(err)
	}
}

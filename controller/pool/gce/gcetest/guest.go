package gcetest

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"
	"google.golang.org/api/compute/v1"

	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// initScript runs the startup script. If the test dies, standard input closes, and Ctrl-C has the agent stop its replicas.
const initScript = `bash "$0" </dev/null & read -r _; kill $!; kill -INT 0`

// StartupScript returns what a VM runs when it boots.
func StartupScript(instance compute.Instance) string {
	for _, item := range cmp.Or(instance.Metadata, &compute.Metadata{}).Items {
		if item.Key == "startup-script" && item.Value != nil {
			return *item.Value
		}
	}
	return ""
}

// processGuest runs each VM's script under the test's own user. Nothing is isolated but the folder and the port.
func processGuest(t testing.TB) Guest {
	root, boots := t.TempDir(), 0 // a Server boots one VM at a time
	return func(instance compute.Instance, env []string) (func() string, func()) {
		boots++
		dir := filepath.Join(root, fmt.Sprint("vm", boots))
		shell, err := powerOn(dir, instance, env)
		if err != nil {
			t.Errorf("boot %s: %v", instance.Name, err)
			return nil, nil
		}
		return func() string { return readSerial(dir) }, func() {
			killUnder(dir)
			_ = shell.Wait() // it was killed
			if t.Failed() {
				t.Logf("the console of %s:\n%s", instance.Name, readSerial(dir))
			}
			_ = os.RemoveAll(dir) // only to save room; the test's own clean-up reports what is left
		}
	}
}

func powerOn(dir string, instance compute.Instance, env []string) (*exec.Cmd, error) {
	script, bin := filepath.Join(dir, "startup-script"), filepath.Join(dir, "bin")
	driver := "#!/bin/sh\nexit 9\n"
	if hasGPUs(instance) {
		driver = "#!/bin/sh\n"
	}
	err := errors.Join(os.MkdirAll(bin, 0o700), os.WriteFile(script, []byte(StartupScript(instance)), 0o600),
		os.WriteFile(filepath.Join(bin, "nvidia-smi"), []byte(driver), 0o700))
	if err != nil {
		return nil, err
	}
	serial, err := os.Create(filepath.Join(dir, "serial"))
	if err != nil {
		return nil, err
	}
	defer serial.Close()

	shell := exec.Command("sh", "-c", initScript, script)
	shell.Dir, shell.Stdout, shell.Stderr = dir, serial, serial
	shell.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	shell.Env = append([]string{
		"PATH=" + bin + ":" + os.Getenv("PATH"), "HOME=" + dir, "TMPDIR=" + dir, "CUDA_VISIBLE_DEVICES=",
		"EBB_AGENT_DIR=" + filepath.Join(dir, "agent"), "EBB_AGENT_LISTEN=127.0.0.1:0", "DOCKER_HOST=" + rigtest.NoDocker,
	}, env...)
	if _, err := shell.StdinPipe(); err != nil {
		return nil, err
	}
	return shell, shell.Start()
}

// readSerial marks each line as Google's guest agent does.
func readSerial(dir string) string {
	output, _ := os.ReadFile(filepath.Join(dir, "serial")) // a VM that is gone has none
	var console strings.Builder
	console.WriteString("[    0.000000] Linux is booting\r\n")
	for line := range strings.Lines(string(output)) {
		fmt.Fprintf(&console, "google_metadata_script_runner: startup-script: %s\r\n", strings.TrimSuffix(line, "\n"))
	}
	return console.String()
}

// killUnder kills every process of a VM. Replicas leave its session, but each process names the VM's own
// temporary folder in its arguments or its environment.
func killUnder(dir string) {
	names := func(s string) bool { return strings.Contains(s, dir+"/") }
	// A process shows neither while it is between two programs, so it takes two clean looks.
	for clean, tick := 0, time.Tick(5*time.Millisecond); clean < 2; <-tick {
		clean++
		pids, _ := process.Pids() // with no list there is nothing to be done
		for _, pid := range pids {
			p := &process.Process{Pid: pid}
			args, _ := p.CmdlineSlice() // one that has ended, or is another user's, shows nothing
			env, _ := p.Environ()
			if slices.ContainsFunc(args, names) || slices.ContainsFunc(env, names) {
				_, clean = syscall.Kill(int(pid), syscall.SIGKILL), 0
			}
		}
	}
}

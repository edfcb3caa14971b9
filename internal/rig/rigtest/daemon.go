package rigtest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

// daemon is an agent's or a gateway's process, which a test can stop and start again.
type daemon struct {
	t            testing.TB
	command, env []string
	logFile      string

	cmd    *exec.Cmd
	exited chan struct{}
}

// Resume starts the process, and returns once it serves or has given up.
func (d *daemon) Resume() {
	d.t.Helper()
	log := Must(os.OpenFile(d.logFile, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600))(d.t)
	defer log.Close()
	starts := func() int { return strings.Count(d.Log(), "msg=serving") }
	before, cmd, exited := starts(), exec.Command(d.command[0], d.command[1:]...), make(chan struct{})
	cmd.Env = append(os.Environ(), d.env...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		d.t.Fatal(err)
	}
	d.cmd, d.exited = cmd, exited
	go func() {
		defer close(exited)
		_ = cmd.Wait() // the log says how it ended
	}()
	Eventually(d.t, func() error {
		if starts() == before && d.Running() {
			return fmt.Errorf("the process has not started:\n%s", d.Log())
		}
		return nil
	})
}

// Running reports whether the process is there.
func (d *daemon) Running() bool {
	select {
	case <-d.exited:
		return false
	default:
		return true
	}
}

// Stop signals the process and waits for it to exit.
func (d *daemon) Stop(signal os.Signal) {
	d.t.Helper()
	if err := d.cmd.Process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		d.t.Fatal(err)
	}
	<-d.exited
}

// Log returns what the process has logged.
func (d *daemon) Log() string { return string(Must(os.ReadFile(d.logFile))(d.t)) }

// AddFlags changes the command for the next Resume.
func (d *daemon) AddFlags(flags ...string) { d.command = append(d.command, flags...) }

package supervisor

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// The signals that a supervisor obeys.
const (
	Terminate = unix.SIGTERM // pass SIGTERM on to the job
	Kill      = unix.SIGUSR1 // kill all of the job, then exit
)

// Start runs job under a new supervisor. command must call Main with the folder that is appended to it.
// The caller waits for the returned process.
func (f Folder) Start(command []string, job Job) (*exec.Cmd, error) {
	if err := os.MkdirAll(f.Home(), 0o700); err != nil {
		return nil, err
	}
	job.HasSecrets = len(job.Secrets.Env)+len(job.Secrets.Files) > 0
	if err := Save(f, jobFile, job); err != nil {
		return nil, err
	}
	// The lock is taken here and inherited, so there is no moment at which a live supervisor looks dead.
	lock, err := os.OpenFile(f.Path(lockFile), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		return nil, fmt.Errorf("lock %s: %w", lock.Name(), err)
	}

	cmd := &exec.Cmd{
		Path: command[0], Args: append([]string{"ebb"}, append(command[1:len(command):len(command)], string(f))...),
		Env:         []string{"GOMAXPROCS=1", "GOGC=off"}, // and none of the controller's, which the job could read from /proc
		Dir:         "/",
		ExtraFiles:  []*os.File{lock},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true}, // out of reach of the controller's terminal
	}
	if job.HasSecrets {
		secrets, _ := json.Marshal(job.Secrets) // strings always encode
		cmd.Stdin = bytes.NewReader(secrets)
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start supervisor: %w", err)
	}
	return cmd, nil
}

// Signal sends Terminate or Kill, and reports whether there is no need to send it again.
// A supervisor that is about to start, or has only just started, cannot be reached yet.
func (f Folder) Signal(sig unix.Signal) (bool, error) {
	pid, err := f.pid()
	if !f.Running() {
		return err == nil, nil
	}
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err == nil {
		err = unix.Kill(pid, sig)
	}
	if errors.Is(err, unix.ESRCH) {
		return true, nil
	}
	return err == nil, err
}

func (f Folder) pid() (int, error) {
	text, err := os.Readlink(f.Path(pidFile))
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(text)
}

// announce publishes this process's ID. A symbolic link appears whole, and needs no room on a full disk.
func (f Folder) announce() error { return os.Symlink(strconv.Itoa(os.Getpid()), f.Path(pidFile)) }

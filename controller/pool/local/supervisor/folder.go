// Package supervisor is the small process that stands between the controller and each local replica.
//
// It lets a replica outlive the controller: it rotates the log, ends the replica at its deadline, keeps the whole
// process tree beneath itself so that none of it is lost, or stays attached to the container, and records how it
// ended. The two sides talk only through the replica's Folder and signals.
package supervisor

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local/docker"
)

// Folder holds one replica's files.
type Folder string

const (
	jobFile     = "job.json"
	pidFile     = "pid"
	exitFile    = "exit.json"
	lockFile    = "lock"    // held for as long as the supervisor lives, and touched as its heartbeat
	startedFile = "started" // exists once a container has been started
	quietFile   = "quiet"
	logFile     = "output.log"
)

// Job is what a supervisor runs.
type Job struct {
	Path string   `json:"path"`
	Args []string `json:"args"` // the program's name first
	Env  []string `json:"env"`
	// Container is run instead, if it is set.
	Container *docker.Spec `json:"container,omitempty"`
	Deadline  time.Time    `json:"deadline,omitzero"` // zero is never

	Secrets    Secrets `json:"-"`
	HasSecrets bool    `json:"has_secrets,omitempty"` // set by Start
}

// Exit is how a job ended.
type Exit struct {
	Time        time.Time `json:"time"`
	Message     string    `json:"message"`
	Unstartable bool      `json:"unstartable,omitempty"`
}

// Path returns the path of a file in the folder.
func (f Folder) Path(name string) string { return filepath.Join(string(f), name) }

// Home returns the replica's home and working folder.
func (f Folder) Home() string { return f.Path("home") }

// Save writes a file as JSON, whole or not at all.
func Save[T any](f Folder, name string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return renameio.WriteFile(f.Path(name), data, 0o600, renameio.WithTempDir(string(f)))
}

// Load reads a file that Save wrote.
func Load[T any](f Folder, name string) (value T, err error) {
	data, err := os.ReadFile(f.Path(name))
	if err == nil {
		err = json.Unmarshal(data, &value)
	}
	return value, err
}

// Job returns what the supervisor was asked to run.
func (f Folder) Job() (Job, error) { return Load[Job](f, jobFile) }

// Running reports whether the supervisor is alive. A lock, unlike a process ID, cannot be mistaken after a reboot.
func (f Folder) Running() bool {
	lock, err := os.Open(f.Path(lockFile))
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist) // out of file descriptors, say: that is no proof of death
	}
	defer lock.Close()
	return unix.Flock(int(lock.Fd()), unix.LOCK_SH|unix.LOCK_NB) != nil
}

// Begun reports whether a supervisor has ever run here.
func (f Folder) Begun() bool { return f.Running() || f.has(pidFile) }

// Ended reports whether the job's exit has been saved.
func (f Folder) Ended() bool { return f.has(exitFile) }

func (f Folder) has(name string) bool {
	_, err := os.Lstat(f.Path(name))
	return err == nil
}

// SaveExit records how the job ended, or why it never began.
func (f Folder) SaveExit(exit Exit) error { return Save(f, exitFile, exit) }

// Exit returns how the job ended, once the supervisor has. If it left no word, its last heartbeat is the time.
func (f Folder) Exit() Exit {
	exit, err := Load[Exit](f, exitFile)
	if err == nil {
		return exit
	}
	exit = Exit{Time: time.Now(), Message: "its supervisor was killed"}
	if info, err := os.Stat(f.Path(lockFile)); err == nil {
		exit.Time = info.ModTime()
	}
	return exit
}

// SetLogging says whether the job's output is kept from now on.
func (f Folder) SetLogging(on bool) error {
	if !on {
		return os.WriteFile(f.Path(quietFile), nil, 0o600)
	}
	if err := os.Remove(f.Path(quietFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("turn on logging: %w", err)
	}
	return nil
}

package supervisor

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Command is the argument that makes `ebb` a supervisor. A folder follows it.
const Command = "supervise"

const (
	lockDescriptor = 3 // the first of exec.Cmd.ExtraFiles
	heartbeat      = time.Second
)

// ErrDeadline is why a job ends at its deadline.
var ErrDeadline = errors.New("it reached its deadline")

// Main is the supervisor process. It returns when nothing of the job is left.
func Main(f Folder) error {
	// Start turns collection off: during the packages' initialisation it adds 5 ms to a wake. So would one right now.
	time.AfterFunc(time.Second, func() { debug.SetGCPercent(100) })
	unix.CloseOnExec(lockDescriptor)
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, Terminate, Kill)
	if err := errors.Join(adoptOrphans(), f.announce(), f.bearWitness()); err != nil {
		return err
	}
	defer f.EraseSecrets() //nolint:errcheck // the controller tries too
	job, err := f.receive(os.Stdin)
	if err != nil {
		return err
	}
	run := f.runProcess
	if job.Container != nil {
		run = f.runContainer
	}
	exit := run(job, signals)
	exit.Time = time.Now()
	return f.SaveExit(exit)
}

func (f Folder) runProcess(job Job, signals <-chan os.Signal) Exit {
	output, input, err := os.Pipe()
	if err != nil {
		return Exit{Message: err.Error()}
	}
	cmd := &exec.Cmd{
		Path: job.Path, Args: job.Args, Env: job.Env, Dir: f.Home(),
		Stdout: input, Stderr: input, SysProcAttr: jobAttributes(),
	}
	runtime.LockOSThread() // the job is killed when the thread that started it ends
	if err := errors.Join(cmd.Start(), input.Close()); err != nil {
		hopeless := errors.Is(err, unix.ENOEXEC) || errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EACCES) || errors.Is(err, unix.E2BIG)
		return Exit{Message: "it cannot be run: " + err.Error(), Unstartable: hopeless}
	}
	logged := make(chan struct{})
	go func() {
		defer close(logged)
		log := newRedactor(newLog(f), job.Secrets)
		defer log.flush(0)
		_, _ = io.Copy(log, output) // the log never fails, and the pipe ends when the job does
	}()

	leader := cmd.Process.Pid
	result, ended := reap(leader)
	message := f.supervise(job, signals, running{result, ended, func() { terminateTree(leader) }, func() { killTree(leader) }})
	_ = unix.Kill(-leader, unix.SIGKILL) // where orphans are not adopted, this is all that can be done
	select {
	case <-logged:
	case <-time.After(time.Second): // something outside the tree was handed the pipe
	}
	return Exit{Message: message}
}

// running is a job that has started.
type running struct {
	result          <-chan string   // how its first process ended; sent once, before ended is closed
	ended           <-chan struct{} // closed when nothing of it is left
	terminate, kill func()
}

// supervise waits for the whole job to end, and returns how its first process did.
func (f Folder) supervise(job Job, signals <-chan os.Signal, r running) (message string) {
	beat := time.NewTicker(heartbeat)
	defer beat.Stop()
	var deadline, again <-chan time.Time
	if !job.Deadline.IsZero() {
		deadline = time.After(time.Until(job.Deadline))
	}
	// A tree can fork while it is being killed, so killing repeats until no child is left.
	kill := func() {
		r.kill()
		again = time.After(20 * time.Millisecond)
	}

	for terminating := false; ; {
		select {
		case <-r.ended:
			if message == "" {
				message = <-r.result
			}
			return message
		case result := <-r.result:
			message = cmp.Or(message, result)
			// A shell dies of SIGTERM at once, but the server under it is still owed its grace period.
			if !terminating {
				kill()
			}
		case sig := <-signals:
			if sig == Kill {
				kill()
			} else if !terminating {
				terminating = true
				r.terminate()
			}
		case now := <-beat.C:
			_ = os.Chtimes(f.Path(lockFile), now, now) // only the usage record depends on it
			// Timers stand still while the machine sleeps, and the deadline does not.
			if deadline != nil && now.After(job.Deadline) {
				deadline = time.After(0)
			}
		case <-deadline:
			message, deadline = ErrDeadline.Error(), nil
			kill()
		case <-again:
			kill()
		}
	}
}

// reap waits for every child, adopted ones included.
func reap(leader int) (leaderEnded <-chan string, allEnded <-chan struct{}) {
	status, done := make(chan string, 1), make(chan struct{})
	go func() {
		defer close(done)
		for {
			var ws syscall.WaitStatus
			pid, err := syscall.Wait4(-1, &ws, 0, nil)
			if pid == leader {
				status <- describe(ws)
			} else if err != nil && !errors.Is(err, syscall.EINTR) {
				return
			}
		}
	}()
	return status, done
}

func describe(ws syscall.WaitStatus) string {
	if ws.Signaled() {
		return "it was ended by " + unix.SignalName(ws.Signal())
	}
	return fmt.Sprintf("it exited with status %d", ws.ExitStatus())
}

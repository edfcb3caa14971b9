package supervisor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/shirou/gopsutil/v4/process"
	"golang.org/x/sys/unix"
)

func descendants(root int) []int {
	pids := children(root)
	for i := 0; i < len(pids); i++ {
		pids = append(pids, children(pids[i])...)
	}
	return pids
}

// terminateTree sends each process one SIGTERM; many servers take a second one as an order to quit at once.
// Errors are dropped here and in killTree: they mean that the process has ended already.
func terminateTree(leader int) {
	tree := descendants(os.Getpid())
	_ = unix.Kill(-leader, unix.SIGTERM)
	for _, pid := range tree {
		if group, err := unix.Getpgid(pid); err == nil && group != leader {
			_ = unix.Kill(pid, unix.SIGTERM)
		}
	}
}

func killTree(leader int) {
	tree := descendants(os.Getpid())
	_ = unix.Kill(-leader, unix.SIGKILL)
	for _, pid := range tree {
		_ = unix.Kill(pid, unix.SIGKILL)
	}
}

// CPUSeconds returns the CPU time that the job has used, in all its processes past and present.
func (f Folder) CPUSeconds() (float64, error) {
	root, err := f.pid()
	if err != nil {
		return 0, fmt.Errorf("find supervisor: %w", err)
	}
	tree := descendants(root)
	if len(tree) == 0 {
		return 0, errors.New("no process of the replica was found")
	}
	total := reapedCPU(root)
	for _, pid := range tree {
		total += ProcessCPUSeconds(pid)
	}
	return total, nil
}

// ProcessCPUSeconds returns the CPU time of a process and of the children that it has waited for.
func ProcessCPUSeconds(pid int) float64 {
	times, err := (&process.Process{Pid: int32(pid)}).Times()
	if err != nil {
		return 0 // it has just ended, and is counted through its parent next time
	}
	return times.User + times.System + reapedCPU(pid)
}

// Sweep kills what is left of a job whose supervisor could not, and returns when none of it runs.
//
// It knows the job's processes by marker, an entry of their environment. Servers that retitle their workers
// overwrite that, so if the supervisor was alive a moment ago, its session counts too. Later it must not: by then
// the session's number may belong to a stranger.
func (f Folder) Sweep(ctx context.Context, marker string, justDied bool) error {
	if f.Ended() && keepsOrphans {
		return nil
	}
	session, err := f.pid()
	if err != nil {
		return nil //nolint:nilerr // the supervisor never got as far as starting the job
	}
	for {
		all, err := process.PidsWithContext(ctx)
		if err != nil {
			return fmt.Errorf("list processes: %w", err)
		}
		found := false
		for _, pid := range all {
			p := &process.Process{Pid: pid}
			env, _ := p.EnvironWithContext(ctx) // another user's process is not ours
			sid, _ := unix.Getsid(int(pid))
			if !slices.Contains(env, marker) && (!justDied || sid != session) {
				continue
			}
			if state, err := p.StatusWithContext(ctx); err == nil && !slices.Contains(state, process.Zombie) {
				for _, pid := range append(descendants(int(pid)), int(pid)) {
					found = unix.Kill(pid, unix.SIGKILL) == nil || found
				}
			}
		}
		if !found {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(20 * time.Millisecond):
		}
	}
}

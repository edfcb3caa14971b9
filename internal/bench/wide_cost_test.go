package bench

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// cost is how long a job took, and what it took of the process that did it.
type cost struct {
	wall, cpu time.Duration
	memory    uint64 // the most bytes that were resident
}

// measure returns what a process that runs already spends during a job.
func measure(b *testing.B, pid int, do func()) cost {
	const resetPeak = "5" // see proc_pid_clear_refs(5)
	if err := os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", pid), []byte(resetPeak), 0); err != nil {
		b.Fatal(err)
	}
	used, began := processTime(b, pid), time.Now()
	do()
	return cost{time.Since(began), processTime(b, pid) - used, peakMemory(pid)}
}

// measureCommand returns the cost and the output of an ebb command that does its own work.
func measureCommand(b *testing.B, args ...string) (c cost, output string) {
	var printed strings.Builder
	cmd, began := exec.CommandContext(b.Context(), rigtest.Ebb(b), args...), time.Now()
	cmd.Stdout, cmd.Stderr = &printed, &printed
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	ended := make(chan error)
	go func() { ended <- cmd.Wait() }()
	// The peak that the kernel reports at an exit is never below the parent's, so it is read while the command runs.
	for tick := time.Tick(2 * time.Millisecond); ; {
		select {
		case <-tick:
			c.memory = max(c.memory, peakMemory(cmd.Process.Pid))
		case err := <-ended:
			if err != nil {
				b.Fatalf("%s: %v\n%s", cmd, err, &printed)
			}
			c.wall, c.cpu = time.Since(began), cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()
			return c, printed.String()
		}
	}
}

// medianCost returns the run of three that took the median time.
func medianCost(run func() cost) cost {
	costs := []cost{run(), run(), run()}
	slices.SortFunc(costs, func(a, b cost) int { return cmp.Compare(a.wall, b.wall) })
	return costs[len(costs)/2]
}

// processTime reads the clock that clock_getcpuclockid(3) names, as /proc counts only in steps of 10 ms.
func processTime(b *testing.B, pid int) time.Duration {
	var t unix.Timespec
	if err := unix.ClockGettime(int32(^pid<<3|2), &t); err != nil {
		b.Fatal(err)
	}
	return time.Duration(t.Nano())
}

// peakMemory is zero for a process that has ended.
func peakMemory(pid int) (bytes uint64) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	_, _ = fmt.Sscan(peak, &bytes)
	return bytes << 10
}

package supervisor

import (
	"os"
	"syscall"

	"github.com/shirou/gopsutil/v4/process"
)

const keepsOrphans = false

// adoptOrphans does nothing, because macOS cannot. Sweep finds a process that daemonised.
func adoptOrphans() error { return nil }

func jobAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func children(pid int) (pids []int) {
	found, _ := (&process.Process{Pid: int32(pid)}).Children() // a process that has just ended has none
	for _, child := range found {
		pids = append(pids, int(child.Pid))
	}
	return pids
}

// reapedCPU is not available on macOS.
func reapedCPU(int) float64 { return 0 }

// birthTime is in nanoseconds.
func birthTime(_ *os.File, info os.FileInfo) int64 {
	return info.Sys().(*syscall.Stat_t).Birthtimespec.Nano()
}

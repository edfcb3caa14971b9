package supervisor

import (
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// keepsOrphans says that a supervisor which exits in good order has left nothing behind.
const keepsOrphans = true

// adoptOrphans makes a process that daemonises a child of this one, not of init.
func adoptOrphans() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

func jobAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// children reads the kernel's own lists, where a library would read every process on the machine for each parent.
func children(pid int) (pids []int) {
	tasks := "/proc/" + strconv.Itoa(pid) + "/task/"
	threads, _ := os.ReadDir(tasks) // a glob would also list each thread's folder, which takes several times as long
	for _, thread := range threads {
		text, _ := os.ReadFile(tasks + thread.Name() + "/children") // a thread that has just ended has no children
		for field := range strings.FieldsSeq(string(text)) {
			if child, err := strconv.Atoi(field); err == nil {
				pids = append(pids, child)
			}
		}
	}
	return pids
}

// reapedCPU returns the CPU seconds of the children that a process has waited for.
func reapedCPU(pid int) float64 {
	const ticksPerSecond, cutime = 100, 13 // the index among the fields after the name
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	if len(fields) < cutime+2 {
		return 0
	}
	user, _ := strconv.ParseFloat(fields[cutime], 64)
	system, _ := strconv.ParseFloat(fields[cutime+1], 64)
	return (user + system) / ticksPerSecond
}

// birthTime is in nanoseconds, and zero on a file system that keeps none.
func birthTime(file *os.File, _ os.FileInfo) int64 {
	var stat unix.Statx_t
	if unix.Statx(int(file.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_BTIME, &stat) != nil || stat.Mask&unix.STATX_BTIME == 0 {
		return 0
	}
	return stat.Btime.Sec*1e9 + int64(stat.Btime.Nsec)
}

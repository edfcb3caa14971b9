package faulttest

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v4/process"
	"golang.org/x/sys/unix"

	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// fault is over when deal returns. dice picks its victim.
type fault struct {
	title        string
	deal         func(c *campaign, dice int)
	hitsReplicas bool
}

// faults has the controller's death more than once, as it has the most steps to die between.
func faults() []fault {
	controller := fault{title: "kill the controller", deal: (*campaign).killController}
	return []fault{
		controller, controller, controller,
		{title: "kill the agent", deal: (*campaign).killAgent},
		{title: "kill a server", deal: func(c *campaign, dice int) { c.killOne(server, dice) }, hitsReplicas: true},
		{title: "kill a supervisor", deal: func(c *campaign, dice int) { c.killOne(supervisor, dice) }, hitsReplicas: true},
		{title: "kill the controller, then a server", deal: (*campaign).killUnwatched, hitsReplicas: true},
		{title: "kill everything", deal: (*campaign).killEverything, hitsReplicas: true},
		{title: "fill the disk", deal: (*campaign).fillDisk},
		{title: "hang a server", deal: (*campaign).hang, hitsReplicas: true},
		{title: "flood a log", deal: (*campaign).floodLog},
		{title: "serve endless metrics", deal: (*campaign).serveEndlessMetrics},
	}
}

func (c *campaign) killController(int) {
	c.Stop(os.Kill)
	c.Resume()
}

func (c *campaign) killAgent(int) {
	c.agent.Stop(os.Kill)
	c.agent.Resume()
}

func (c *campaign) killOne(r role, dice int) {
	victims := only(r, c.processes())
	c.signal(victims[dice%len(victims)], unix.SIGKILL)
}

func (c *campaign) killUnwatched(dice int) {
	c.Stop(os.Kill)
	c.killOne(server, dice)
	c.Resume()
}

// killEverything is a power cut, but for the kernel's unwritten pages.
func (c *campaign) killEverything(int) {
	c.Stop(os.Kill)
	c.agent.Stop(os.Kill)
	for _, p := range c.processes() {
		c.signal(p, unix.SIGKILL)
	}
	c.Resume()
	c.agent.Resume()
}

func (c *campaign) signal(p proc, signal unix.Signal) {
	if err := unix.Kill(p.pid, signal); err != nil && !errors.Is(err, unix.ESRCH) {
		c.t.Fatal(err)
	}
}

// hang picks a server that has been ready. One that hangs while it loads is rightly given until the deploy's deadline.
func (c *campaign) hang(dice int) {
	victims := slices.DeleteFunc(only(server, c.processes()), func(p proc) bool { return p.managed || !slices.Contains(c.settled, p) })
	victim := victims[dice%len(victims)]
	c.signal(victim, unix.SIGSTOP)
	rigtest.Eventually(c.t, func() error {
		if rigtest.Alive(victim.pid) {
			return fmt.Errorf("%+v hangs, and has not been ended", victim)
		}
		return nil
	})
}

// fillDisk makes every write to a file fail, by a limit on file size, which needs no root and touches nobody else.
func (c *campaign) fillDisk(dice int) {
	c.limitFiles(0)
	defer c.limitFiles(unix.RLIM_INFINITY)
	if reply := rigtest.Must(c.write("refused"))(c.t); reply.Status != http.StatusServiceUnavailable || !strings.Contains(reply.Body, "disk") {
		c.t.Errorf("a write got %d %s", reply.Status, reply.Body)
	}
	for end := time.Now().Add(time.Duration(dice) % time.Second); ; <-time.After(20 * time.Millisecond) {
		c.Deployment(c.steady)
		if c.Ask(c.steady.Parent()); time.Now().After(end) {
			return
		}
	}
}

// limitFiles goes round until it finds nothing to change, since a new process inherits its parent's limit.
func (c *campaign) limitFiles(bytes uint64) {
	for changed := true; changed; {
		changed = false
		for _, p := range c.processes() {
			var old unix.Rlimit
			err := unix.Prlimit(p.pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: bytes, Max: unix.RLIM_INFINITY}, &old)
			if err != nil && !errors.Is(err, unix.ESRCH) {
				c.t.Fatal(err)
			}
			changed = changed || err == nil && old.Cur != bytes
		}
	}
}

func (c *campaign) floodLog(int) {
	const flood, kept = 40, 21 << 20 // two files of 10 MiB
	body := fmt.Sprintf(`{"instances": [], "parameters": {"flood": %d}}`, flood)
	if reply := rigtest.Must(c.Predict(c.steady.Parent(), body))(c.t); reply.Status != http.StatusOK {
		c.t.Errorf("a prediction got %d %s", reply.Status, reply.Body)
	}
	folder := filepath.Dir(c.Ask(c.steady.Parent()).Dir)
	rigtest.Eventually(c.t, func() error {
		size := int64(0)
		err := filepath.Walk(folder, func(_ string, info fs.FileInfo, err error) error {
			if err == nil {
				size += info.Size()
			}
			return err
		})
		if size < 1<<20 || size > kept {
			return fmt.Errorf("the replica's folder has %d bytes after %d MiB of log", size, flood)
		}
		return err
	})
	if logs := rigtest.Must(c.Send(http.MethodGet, "/ebb/v1/"+string(c.steady)+"/logs", ""))(c.t); logs.Status != http.StatusOK || len(logs.Body) > 2<<20 {
		c.t.Errorf("its log is %d bytes, with status %d", len(logs.Body), logs.Status)
	}
}

func (c *campaign) serveEndlessMetrics(int) {
	noted := func(want bool) {
		rigtest.Eventually(c.t, func() error {
			if notes := strings.Join(c.Deployment(c.steady).Status.Notes, " "); (notes != "") != want {
				return fmt.Errorf("the notes are %q", notes)
			}
			return nil
		})
	}
	noted(false)
	rigtest.Touch(c.t, c.metricsCue)
	noted(true)
	if memory := rigtest.Must((&process.Process{Pid: int32(c.Process.PID())}).MemoryInfo())(c.t); memory.RSS > 512<<20 {
		c.t.Errorf("the controller has grown to %d MiB", memory.RSS>>20)
	}
	if err := os.Remove(c.metricsCue); err != nil {
		c.t.Fatal(err)
	}
	noted(false)
}

package cli_test

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// onTerminal runs a command on a pseudo-terminal of 100 by 8, and returns what it has written once that matches a pattern.
func (s shell) onTerminal(pattern string, args ...string) string {
	t := s.t
	t.Helper()
	screen := rigtest.Must(os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0))(t)
	fd := int(screen.Fd())
	for _, err := range []error{unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0), unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 8, Col: 100})} {
		if err != nil {
			t.Fatal(err)
		}
	}
	terminal := rigtest.Must(os.OpenFile(fmt.Sprint("/dev/pts/", rigtest.Must(unix.IoctlGetInt(fd, unix.TIOCGPTN))(t)), os.O_RDWR|unix.O_NOCTTY, 0))(t)
	defer terminal.Close()

	r := running{Cmd: s.command(args...), t: t, stdout: filepath.Join(t.TempDir(), "screen")}
	record := rigtest.Must(os.Create(r.stdout))(t)
	if r.Stdout, r.Stderr = terminal, terminal; r.Start() != nil {
		t.Fatal("it did not start")
	}
	t.Cleanup(func() { _ = r.Wait() }) // the end of the test kills it
	go func() {
		defer screen.Close()
		defer record.Close()
		_, _ = io.Copy(record, screen) // it ends with an error when the command does
	}()
	return r.await(r.stdout, pattern)
}

func TestOnlyEbbsOwnEscapeSequencesReachATerminal(t *testing.T) {
	const text = "a\x1b]0;title\a\u009b2J\x1b[5mz"
	s := newShell(t)
	chat := s.deploy("chat", ebb.Settings{DisplayName: text})
	s.say(chat, text)
	s.await([]string{"logs", "chat"}, `title`)

	own := regexp.MustCompile("\x1b\\[(0|1|2|3[1-6])m")
	for _, args := range [][]string{
		{"status"}, {"status", "--json"}, {"describe", "chat"}, {"explain", "chat"}, {"logs", "chat"}, {"logs", "chat", "--json"}, {"wake", "chat"},
		{"predict", "chat", "-i", text}, {"describe", "no" + text}, {"status", "--" + text}, {"__complete", "logs", ""},
	} {
		if got := own.ReplaceAllString(s.onTerminal(`title.*2J`, args...), ""); strings.ContainsAny(got, "\x1b\a\u009b") {
			t.Errorf("ebb %q wrote %q to a terminal", args, got)
		}
	}
}

func TestThereIsColourOnlyOnATerminalThatWantsIt(t *testing.T) {
	s := newShell(t)
	s.deploy("chat", ebb.Settings{})
	s.onTerminal("\x1b\\[32mserving\x1b\\[0m", "status")
	for _, plain := range []string{s.run(0, "status"), s.with("NO_COLOR=1").onTerminal("POOL", "status"), s.with("TERM=dumb").onTerminal("POOL", "status")} {
		if strings.Contains(plain, "\x1b") {
			t.Errorf("%q has colour", plain)
		}
	}

	frames := strings.Split(s.onTerminal(`(?s)(\x1b\[J.*){2}`, "status", "--watch", "--interval", "100ms"), "\x1b[H")
	if lines := strings.Count(frames[1], "\n"); lines > 7 || !strings.Contains(frames[1], "chat@1") {
		t.Errorf("a screen of 8 lines got %d: %q", lines, frames[1])
	}
}

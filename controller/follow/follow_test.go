package follow_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/controller/follow"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local/supervisor"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// log is a replica's, and is read as a pool reads it.
type log struct {
	t         *testing.T
	dir       string
	rotations int
	linesRead int
	mark      follow.Mark
}

func newLog(t *testing.T) *log { return &log{t: t, dir: t.TempDir()} }

func (l *log) file() string { return filepath.Join(l.dir, "output.log") }

func (l *log) tail(n int) (ebb.LogTail, error) {
	all, err := supervisor.Folder(l.dir).Tail(n)
	l.linesRead += len(all)
	return all, err
}

func (l *log) add(text string) {
	file := rigtest.Must(os.OpenFile(l.file(), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600))(l.t)
	defer file.Close()
	rigtest.Must(file.WriteString(text))(l.t)
}

func (l *log) rotate() {
	l.add("")
	l.rotations++
	rigtest.Must(0, os.Rename(l.file(), filepath.Join(l.dir, fmt.Sprintf("output-%03d.log", l.rotations))))(l.t)
}

func (l *log) write(count int, line func() string) (lines []string) {
	var text strings.Builder
	for range count {
		lines = append(lines, line())
		text.WriteString(lines[len(lines)-1] + "\n")
	}
	l.add(text.String())
	return lines
}

func (l *log) news() (lines []string, gap bool) {
	lines, l.mark, gap, _ = follow.Since(l.tail, l.mark)
	return lines, gap
}

func counting(format string) func() string {
	n := 0
	return func() string { n++; return fmt.Sprintf(format, n) }
}

func TestEveryLineComesOnce(t *testing.T) {
	random, turn := rand.New(rand.NewPCG(1, 2)), 0
	for name, tc := range map[string]struct {
		line  func() string
		burst int
	}{
		"all different":    {counting("request %d"), 3000},
		"all the same":     {func() string { return "GET /health 200" }, 3000},
		"all empty":        {func() string { return "" }, 250},
		"a repeated trace": {func() string { turn++; return fmt.Sprint("  at frame ", turn%150) }, 3000},
		"a few kinds":      {func() string { return fmt.Sprint(random.IntN(3)) }, 3000},
		"long":             {counting("%020000d"), 20},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLog(t)
			for step := range 30 {
				if step%7 == 6 {
					l.rotate()
				}
				want := l.write(random.IntN(1+[]int{0, 3, tc.burst}[step%3]), tc.line)
				if got, gap := l.news(); gap || !slices.Equal(got, want) {
					t.Fatalf("step %d: got %d lines and gap %v, want the %d that were written", step, len(got), gap, len(want))
				}
			}
		})
	}
}

func TestAnUnfinishedLineIsContinued(t *testing.T) {
	l := newLog(t)
	for _, step := range []struct {
		text string
		want []string
	}{
		{"load", []string{"load"}}, {"ing\ncaf\xc3", []string{"ing", "caf\uFFFD"}}, {"", nil}, {"\xa9", []string{"é"}}, {"\n", nil}, {"up\n", []string{"up"}},
	} {
		l.add(step.text)
		if got, gap := l.news(); gap || !slices.Equal(got, step.want) {
			t.Fatalf("after %q: got %q and gap %v, want %q", step.text, got, gap, step.want)
		}
	}
}

func TestAFloodIsReportedAsAGap(t *testing.T) {
	l, line := newLog(t), counting("%d")
	l.write(500, line)
	l.news()
	written := l.write(2*follow.MaxLines, line)
	if got, gap := l.news(); !gap || !slices.Equal(got, written[follow.MaxLines:]) {
		t.Fatalf("got %d lines and gap %v", len(got), gap)
	}
	want := l.write(1, line)
	if got, gap := l.news(); gap || !slices.Equal(got, want) {
		t.Fatalf("afterwards: got %d lines and gap %v", len(got), gap)
	}
}

func TestAFloodThatRepeatsItselfOrComesFirstIsReportedToo(t *testing.T) {
	l := newLog(t)
	same := func() string { return strings.Repeat("x", 999) }
	for _, when := range []string{"at the start", "later"} {
		l.write(2000, same)
		if got, gap := l.news(); !gap {
			t.Errorf("%s: got %d of 2000 lines, and no gap", when, len(got))
		}
	}
	l.rotate()
	l.write(4000, same) // as long as the last file
	if got, gap := l.news(); !gap {
		t.Errorf("after a rotation: got %d of 4000 lines, and no gap", len(got))
	}
}

func TestEndlessRepeatsAreShownExactlyOnce(t *testing.T) {
	l := newLog(t)
	l.write(3*follow.MaxLines, func() string { return "ok" })
	_, l.mark, _ = follow.Last(l.tail, 10)
	if got, _ := l.news(); len(got) > 0 {
		t.Fatalf("got %d lines of a log that has not grown", len(got))
	}
	l.add("ok\nok\n")
	if got, _ := l.news(); !slices.Equal(got, []string{"ok", "ok"}) {
		t.Fatalf("got %d lines", len(got))
	}
}

func TestAnIdleLogIsReadOnlyAtItsEnd(t *testing.T) {
	l := newLog(t)
	written := l.write(50_000, counting("%d"))
	last, mark, _ := follow.Last(l.tail, 3)
	if !slices.Equal(last, written[len(written)-3:]) {
		t.Fatalf("the last lines are %q", last)
	}
	l.mark, l.linesRead = mark, 0
	if got, _ := l.news(); len(got) > 0 || l.linesRead > 250 {
		t.Fatalf("got %d lines, and read %d", len(got), l.linesRead)
	}
}

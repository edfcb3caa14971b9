package follow_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/controller/follow"
)

// log is read as a pool reads one: by lines, from its last mebibyte.
type log struct {
	strings.Builder
	linesRead int
	mark      follow.Mark
}

func (l *log) tail(n int) ([]string, error) {
	text := l.String()
	if text == "" {
		return nil, nil
	}
	all := strings.Split(strings.TrimSuffix(strings.ToValidUTF8(text[max(len(text)-1<<20, 0):], "\uFFFD"), "\n"), "\n")
	all = all[max(len(all)-n, 0):]
	l.linesRead += len(all)
	return all, nil
}

func (l *log) write(count int, line func() string) (lines []string) {
	for range count {
		lines = append(lines, line())
		l.WriteString(lines[len(lines)-1] + "\n")
	}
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
		"all the same":     {func() string { return "GET /health 200" }, 250},
		"all empty":        {func() string { return "" }, 250},
		"a repeated trace": {func() string { turn++; return fmt.Sprint("  at frame ", turn%40) }, 250},
		"a few kinds":      {func() string { return fmt.Sprint(random.IntN(3)) }, 3000},
		"long":             {counting("%020000d"), 20},
	} {
		t.Run(name, func(t *testing.T) {
			l := new(log)
			for step := range 30 {
				want := l.write(random.IntN(1+[]int{0, 3, tc.burst}[step%3]), tc.line)
				if got, gap := l.news(); gap || !slices.Equal(got, want) {
					t.Fatalf("step %d: got %d lines and gap %v, want the %d that were written", step, len(got), gap, len(want))
				}
			}
		})
	}
}

func TestAnUnfinishedLineIsContinued(t *testing.T) {
	l := new(log)
	for _, step := range []struct {
		text string
		want []string
	}{
		{"load", []string{"load"}}, {"ing\ncaf\xc3", []string{"ing", "caf\uFFFD"}}, {"", nil}, {"\xa9", []string{"é"}}, {"\n", nil}, {"up\n", []string{"up"}},
	} {
		l.WriteString(step.text)
		if got, gap := l.news(); gap || !slices.Equal(got, step.want) {
			t.Fatalf("after %q: got %q and gap %v, want %q", step.text, got, gap, step.want)
		}
	}
}

func TestAFloodIsReportedAsAGap(t *testing.T) {
	l, line := new(log), counting("%d")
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

func TestEndlessRepeatsAreNeverShownTwice(t *testing.T) {
	l := new(log)
	l.write(3*follow.MaxLines, func() string { return "ok" })
	_, l.mark, _ = follow.Last(l.tail, 10)
	if got, _ := l.news(); len(got) > 0 {
		t.Fatalf("got %d lines of a log that has not grown", len(got))
	}
	l.WriteString("error\nok\n")
	if got, _ := l.news(); !slices.Equal(got, []string{"error", "ok"}) {
		t.Fatalf("got %d lines", len(got))
	}
}

func TestAnIdleLogIsReadOnlyAtItsEnd(t *testing.T) {
	l := new(log)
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

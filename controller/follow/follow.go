// Package follow finds the new lines of a log of which only the end can be read.
//
// A Mark is the stamp of the line that was last seen, which the next read looks for. The reader carries it, so that
// following keeps nothing on the controller or in a pool, and goes on across a restart of either.
package follow

import (
	"strings"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// MaxLines is the most that is read at once. Of a log that grows by more between two reads, the start is missed.
const MaxLines = 10_000

const (
	// firstRead is how many new lines the first, cheap read allows for.
	firstRead = 100
	// wholeBytes is the most text that is sure to be a whole log. Pools stop at a mebibyte, which may include stamps.
	wholeBytes = 512 << 10
)

// Tail returns the last lines of a log.
type Tail func(lines int) (ebb.LogTail, error)

// Mark is a place in a log. The zero Mark is its start.
type Mark struct {
	Set   bool
	Stamp uint64 // of the last line
	Bytes uint32 // how long that was
}

// Last returns the last lines of a log, and the place after them.
func Last(tail Tail, lines int) ([]string, Mark, error) {
	all, err := tail(min(lines, MaxLines))
	return all.Lines(), markEnd(all), err
}

// Since returns the lines after a mark, and the place after them. If the marked line has grown, its rest comes first.
// With gap, the mark was not found, and the lines are all that could be read.
func Since(tail Tail, m Mark) (lines []string, next Mark, gap bool, err error) {
	for n := firstRead; ; n = min(10*n, MaxLines) {
		all, err := tail(n)
		if err != nil || len(all) == 0 { // a host that is away has no log for now
			return nil, m, false, err
		}
		if last := m.find(all); last >= 0 {
			lines = all[last+1:].Lines()
			if rest := all[last].Text[m.Bytes:]; rest != "" && rest != cutRune {
				lines = append([]string{strings.ToValidUTF8(rest, cutRune)}, lines...)
			}
			return lines, markEnd(all), false, nil
		}
		if len(all) < n || n == MaxLines {
			return all.Lines(), markEnd(all), m.Set || len(all) == n || size(all) > wholeBytes, nil
		}
	}
}

// cutRune is what a pool shows for a character of which only some bytes have been written.
const cutRune = "\uFFFD"

func markEnd(all ebb.LogTail) Mark {
	if len(all) == 0 {
		return Mark{}
	}
	last := all[len(all)-1]
	return Mark{Set: true, Stamp: last.Stamp, Bytes: uint32(len(strings.TrimSuffix(last.Text, cutRune)))}
}

// find returns the index of the marked line, or -1. Of lines that were written together, it is the last.
func (m Mark) find(all ebb.LogTail) int {
	for i := len(all) - 1; m.Set && i >= 0; i-- {
		if all[i].Stamp == m.Stamp && len(all[i].Text) >= int(m.Bytes) {
			return i
		}
	}
	return -1
}

func size(all ebb.LogTail) (bytes int) {
	for _, line := range all {
		bytes += len(line.Text) + 1
	}
	return bytes
}

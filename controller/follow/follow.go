// Package follow finds the new lines of a log of which only the end can be read.
//
// A Mark is a checksum of the lines that were last seen, which the next read looks for. The reader carries it, so that
// following keeps nothing on the controller or in a pool, and goes on across a restart of either.
package follow

import (
	"hash/crc64"
	"strings"
	"sync"
)

// MaxLines is the most that is read at once. Of a log that grows by more between two reads, the start is missed.
const MaxLines = 10_000

const (
	// A mark goes back until it covers this many different lines, so that output which repeats is not taken for it.
	distinctLines = 100
	// It stays well within what a pool returns, or a few more lines would push its start out of reach.
	maxMarkLines = MaxLines / 2
	maxMarkBytes = 256 << 10
	// slack is how many new lines the first, cheap read allows for.
	slack = 100
)

// Tail returns the last lines of a log, oldest first. The very last may be unfinished.
type Tail func(lines int) ([]string, error)

// Mark is a place in a log. The zero Mark is its start.
type Mark struct {
	Lines uint16 // how many it covers, the last included
	Top   bool   // they are the whole log
	Bytes uint32 // how long the last one was
	Sum   uint64
}

// Last returns the last lines of a log, and the place after them.
func Last(tail Tail, lines int) ([]string, Mark, error) {
	all, err := tail(MaxLines)
	return all[max(len(all)-lines, 0):], markEnd(all), err
}

// Since returns the lines after a mark, and the place after them. If the marked line has grown, its rest comes first.
// With gap, the mark was not found, and the lines are all that could be read.
func Since(tail Tail, m Mark) (lines []string, next Mark, gap bool, err error) {
	for n := min(int(m.Lines)+slack, MaxLines); ; n = min(8*n, MaxLines) {
		all, err := tail(n)
		if err != nil || len(all) == 0 { // a host that is away has no log for now
			return nil, m, false, err
		}
		whole := len(all) < n
		if last, found := m.find(all, whole); found {
			lines = all[last+1:]
			if rest := all[last][m.Bytes:]; rest != "" && rest != cutRune {
				lines = append([]string{strings.ToValidUTF8(rest, cutRune)}, lines...)
			}
			return lines, markEnd(all), false, nil
		}
		if whole || n == MaxLines {
			return all, markEnd(all), m != Mark{} || !whole, nil
		}
	}
}

// cutRune is what a pool shows for a character of which only some bytes have been written.
const cutRune = "\uFFFD"

func markEnd(all []string) Mark {
	if len(all) == 0 {
		return Mark{}
	}
	last := len(all) - 1
	first, size, seen := last, 0, map[string]bool{}
	for first > 0 && len(seen) < distinctLines && last-first < maxMarkLines && size+len(all[first-1]) <= maxMarkBytes {
		first--
		size += len(all[first])
		seen[all[first]] = true
	}
	end := strings.TrimSuffix(all[last], cutRune)
	return Mark{
		Lines: uint16(last - first + 1), Top: first == 0 && len(seen) < distinctLines, Bytes: uint32(len(end)),
		Sum: runningSums(all[first:last])[last-first]*base + checksum(end),
	}
}

// find returns the index of the marked line. Where the marked lines occur twice, it is better to skip a repeat than to
// show old lines again, so the later place wins; unless they are known to be at the top.
func (m Mark) find(all []string, whole bool) (int, bool) {
	before := int(m.Lines) - 1
	if before < 0 || before >= len(all) {
		return 0, false
	}
	sums, shift := runningSums(all), uint64(1)
	for range before {
		shift *= base
	}
	isAt := func(i int) bool {
		return len(all[i]) >= int(m.Bytes) && (sums[i]-sums[i-before]*shift)*base+checksum(all[i][:m.Bytes]) == m.Sum
	}
	if m.Top && whole && isAt(before) {
		return before, true
	}
	if m.Top && !whole && len(all) < MaxLines {
		return 0, false // the top is further back
	}
	for i := len(all) - 1; i >= before; i-- {
		if isAt(i) {
			return i, true
		}
	}
	return 0, false
}

// base is that of the polynomial hash by which any run of lines is compared in one step.
const base = 0x100000001b3

func runningSums(lines []string) []uint64 {
	sums := make([]uint64, len(lines)+1)
	for i, line := range lines {
		sums[i+1] = sums[i]*base + checksum(line)
	}
	return sums
}

var table = sync.OnceValue(func() *crc64.Table { return crc64.MakeTable(crc64.ECMA) })

// checksum is not zero for an empty line, so that such lines count.
func checksum(line string) uint64 { return crc64.Checksum([]byte(line), table()) + 1 }

package gateway

import (
	"hash/maphash"
	"math"
	"slices"

	"github.com/tidwall/gjson"
)

const (
	// A prompt is marked every minStride bytes at first, and then each time that it has grown by an eighth. So a
	// shared prefix is measured to within an eighth, and a prompt of a megabyte takes only about 75 marks.
	minStride = 64
	// prefixSlots makes a table of 128 KiB, which spans a replica's last several hundred long prompts: more than
	// a KV cache holds.
	prefixSlots = 1 << 15
	// maxLoad is how far above the mean a replica may be loaded for the sake of its cache.
	maxLoad = 1.25
)

// mark is a hash of a prompt from its start up to some length.
type mark uint64

// The seed is random, so that no caller can craft prompts that displace another's marks.
var markSeed = maphash.MakeSeed()

// markPrompt marks the text of one field of a JSON body, shortest prefix first. It needs no tokenizer, because a
// client that continues a conversation sends the earlier turns byte for byte.
func markPrompt(body []byte, field string) (marks []mark) {
	prompt := gjson.GetBytes(body, field).Raw
	var hash maphash.Hash
	hash.SetSeed(markSeed)
	for from, to := 0, minStride; to < len(prompt); from, to = to, to+max(minStride, to/8) {
		_, _ = hash.WriteString(prompt[from:to]) // it never fails
		marks = append(marks, mark(hash.Sum64()))
	}
	return marks
}

// prefixTable remembers the marks of the prompts that a replica was sent. A new mark overwrites whichever had its
// slot, so old ones fade and the size is fixed.
type prefixTable [prefixSlots]uint32

func (m mark) slot() int   { return int(m % prefixSlots) }
func (m mark) tag() uint32 { return uint32(m >> 32) }

// longest returns how many of a prompt's marks lie within a prefix that the replica has seen.
func (t *prefixTable) longest(marks []mark) int {
	if t == nil {
		return 0
	}
	for i, m := range slices.Backward(marks) {
		if t[m.slot()] == m.tag() {
			return i + 1
		}
	}
	return 0
}

func (s *server) remember(marks []mark) {
	for _, m := range marks {
		if s.prefixes == nil {
			s.prefixes = new(prefixTable)
		}
		s.prefixes[m.slot()] = m.tag()
	}
}

// loadBound returns the most requests that a replica may have, the next included, if it is chosen for its cache.
// It rounds up, as in consistent hashing with bounded loads, so some replica is always below it.
func loadBound(servers []*server) int {
	total := 1
	for _, s := range servers {
		total += s.inFlight
	}
	return int(math.Ceil(maxLoad * float64(total) / float64(max(len(servers), 1))))
}

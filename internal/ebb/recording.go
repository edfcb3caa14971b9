package ebb

import (
	"encoding/binary"
	"slices"
	"time"
)

// The shape of a recording. Service times are kept more coarsely than arrivals, as they would take most of the room.
const (
	RecordingSpan  = 7 * 24 * time.Hour
	PageSeconds    = 600
	ServiceSeconds = 30
)

// Recording is a deployment's traffic over the last week, for a replay.
type Recording struct {
	Pages []RecordingPage `json:"pages"` // oldest first; there is none for a time without traffic
	End   time.Time       `json:"end"`
}

// RecordingPage is ten minutes of a deployment's traffic.
type RecordingPage struct {
	Start time.Time `json:"start"`
	// Arrivals has each second's count as a varint, but for seconds with none: a run of those is a 0 and then its length.
	Arrivals []byte `json:"arrivals"`
	// ServiceMicros has, for each half minute, the mean service time of the requests that ended in it, or 0 if none did.
	ServiceMicros []int64 `json:"service_micros"`
	Misses        uint64  `json:"misses,omitempty"`
}

// SetCounts stores each second's arrivals.
func (p *RecordingPage) SetCounts(counts *[PageSeconds]uint32) {
	p.Arrivals = []byte{}
	var silence uint64
	for _, n := range counts {
		if n == 0 {
			silence++
			continue
		}
		if silence > 0 {
			p.Arrivals, silence = binary.AppendUvarint(append(p.Arrivals, 0), silence), 0
		}
		p.Arrivals = binary.AppendUvarint(p.Arrivals, uint64(n))
	}
}

// Counts returns each second's arrivals.
func (p RecordingPage) Counts() (counts [PageSeconds]uint32) {
	rest := p.Arrivals
	next := func() uint64 {
		n, size := binary.Uvarint(rest)
		rest = rest[max(size, min(len(rest), 1)):]
		return n
	}
	for second := uint64(0); second < PageSeconds && len(rest) > 0; {
		if counts[second] = uint32(next()); counts[second] > 0 {
			second++
		} else {
			second += min(next(), PageSeconds)
		}
	}
	return counts
}

// ServiceUntil returns the mean service time, in seconds, of the half minute that ends with this second, if there is one.
func (p RecordingPage) ServiceUntil(second int) (seconds float64, ok bool) {
	i := second / ServiceSeconds
	if (second+1)%ServiceSeconds != 0 || i >= len(p.ServiceMicros) || p.ServiceMicros[i] <= 0 {
		return 0, false
	}
	return float64(p.ServiceMicros[i]) / 1e6, true
}

// Totals returns how many requests arrived, and how many of them missed.
func (r Recording) Totals() (requests, misses uint64) {
	for _, page := range r.Pages {
		for _, n := range page.Counts() {
			requests += uint64(n)
		}
		misses += page.Misses
	}
	return requests, misses
}

// Last returns the pages that hold some of the time before the end.
func (r Recording) Last(d time.Duration) Recording {
	r.Pages = slices.DeleteFunc(slices.Clone(r.Pages), func(p RecordingPage) bool {
		return p.Start.After(r.End) || r.End.Sub(p.Start) >= d+PageSeconds*time.Second
	})
	return r
}

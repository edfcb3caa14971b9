package history

import (
	"slices"
	"time"
	"unique"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// series is a history at one resolution.
type series struct {
	step  time.Duration
	ticks int // in a step
	limit int // of steps

	runs    []run // the steps that have ended, oldest first
	steps   int   // in those runs
	dropped bool  // it has reached its limit, and let go of a step

	// The step that is open. It ends at the tick after its last, when that one's signals have come.
	from, to mark
	seen     int // ticks
	open     ebb.Point
	readings []int // how many of each of open.Signals have been summed
}

// run is an ebb.Point in half the space. It stands for several steps if they were alike, so a sleeping deployment needs one.
type run struct {
	end                         int64 // in Unix milliseconds
	signals                     []signal
	steps                       int16
	unknown                     bool
	ready, target, open, queued int32
	figures                     [10]float32
}

type signal struct {
	kind  unique.Handle[ebb.Signal] // with no value
	value float32
}

func figures(l *ebb.Load) [10]*float64 {
	return [...]*float64{
		&l.Requests, &l.Errors, &l.Refusals, &l.Service,
		&l.Latency.P50, &l.Latency.P95, &l.Latency.P99, &l.Wait.P50, &l.Wait.P95, &l.Wait.P99,
	}
}

func (s *series) record(t Tick, now mark) {
	if s.seen == s.ticks {
		s.keep(s.pack())
		s.from, s.seen, s.open, s.readings = s.to, 0, ebb.Point{Signals: s.open.Signals[:0]}, s.readings[:0]
	}
	p := &s.open
	p.Time, p.Ready, p.Target = t.Time, max(p.Ready, t.Ready), max(p.Target, t.Target)
	p.Open, p.Queued, p.Unknown = max(p.Open, t.Demand.Open), max(p.Queued, t.Demand.Queued), p.Unknown || t.Demand.Unknown
	s.to = now
	s.seen++
}

func (s *series) observe(signals []ebb.Signal) {
	for _, next := range signals {
		i := slices.IndexFunc(s.open.Signals, func(sum ebb.Signal) bool { return sum.Metric == next.Metric })
		if i < 0 {
			s.open.Signals, s.readings = append(s.open.Signals, next), append(s.readings, 1)
			continue
		}
		next.Value += s.open.Signals[i].Value
		s.open.Signals[i] = next
		s.readings[i]++
	}
}

// pack returns the open step as it stands.
func (s *series) pack() run {
	p := s.open
	r := run{
		end: p.Time.UnixMilli(), steps: 1, unknown: p.Unknown,
		ready: int32(p.Ready), target: int32(p.Target), open: int32(p.Open), queued: int32(p.Queued),
	}
	load := between(s.from, s.to, s.step/time.Duration(s.ticks))
	for i, figure := range figures(&load) {
		r.figures[i] = float32(*figure)
	}
	for i, kind := range p.Signals {
		mean := kind.Value / float64(s.readings[i])
		kind.Value = 0
		r.signals = append(r.signals, signal{unique.Make(kind), float32(mean)})
	}
	return r
}

func (r run) unpack() ebb.Point {
	p := ebb.Point{
		Time: time.UnixMilli(r.end).UTC(), Ready: int(r.ready), Target: int(r.target),
		Load: ebb.Load{Open: int(r.open), Queued: int(r.queued), Unknown: r.unknown},
	}
	for i, figure := range figures(&p.Load) {
		*figure = round(float64(r.figures[i]))
	}
	for _, packed := range r.signals {
		s := packed.kind.Value()
		s.Value = round(float64(packed.value))
		p.Signals = append(p.Signals, s)
	}
	return p
}

func (r run) like(other run) bool {
	return r.ready == other.ready && r.target == other.target && r.open == other.open && r.queued == other.queued &&
		r.unknown == other.unknown && r.figures == other.figures && slices.Equal(r.signals, other.signals)
}

// keep adds a step that has ended, and lets go of the oldest. The open step counts toward the limit.
func (s *series) keep(next run) {
	if s.steps++; s.steps == s.limit {
		s.steps, s.dropped = s.steps-1, true
		if s.runs[0].steps--; s.runs[0].steps == 0 {
			s.runs = slices.Delete(s.runs, 0, 1)
		}
	}
	if n := len(s.runs); n > 0 && s.runs[n-1].like(next) {
		s.runs[n-1].end = next.end
		s.runs[n-1].steps++
	} else {
		s.runs = append(s.runs, next)
	}
}

// latest returns up to n steps, oldest first, and the open one among them.
func (s *series) latest(n int) []ebb.Point {
	points := make([]ebb.Point, 0, min(n, s.limit))
	if s.seen > 0 {
		points = append(points, s.pack().unpack())
	}
	for i := len(s.runs) - 1; i >= 0 && len(points) < n; i-- {
		p := s.runs[i].unpack()
		for range min(int(s.runs[i].steps), n-len(points)) {
			points = append(points, p)
			p.Time = p.Time.Add(-s.step)
		}
	}
	slices.Reverse(points)
	return points
}

// Package scaling decides how many replicas a deployment should have.
//
// It is pure: it is handed the time, the settings and what was observed, and returns a count with its reason.
package scaling

import (
	"fmt"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Vertex AI's timing.
const (
	DefaultTick   = 15 * time.Second
	DefaultWindow = 5 * time.Minute
	// RateTicks is how many ticks the request rate is taken over: a minute, at the default tick.
	RateTicks = 4
)

const unknownTraffic = "a gateway's report is missing, which blocks scale-down"

// Traffic is the gateways' own count of a deployment's requests.
type Traffic struct {
	Arrivals       uint64  // ever, held and refused ones included
	Served         uint64  // ever: those that had a slot, and have ended
	ServiceSeconds float64 // how long those had their slots, in all
	Misses         uint64  // ever: those that waited too long for a slot, or were refused one

	Open     int       // in flight or held now
	Queued   int       // those of the open ones that wait for a slot
	LastSeen time.Time // when a request last arrived or ended
	Unknown  bool      // the counts may be too low
}

// Memory is what a Scaler needs to carry on after a restart.
type Memory struct {
	Target    int
	WakeTime  time.Time // zero until the deploy has succeeded
	ZeroSince time.Time // zero unless scaled to zero
}

// Scaler follows one deployment. It is not safe for concurrent use.
type Scaler struct {
	memory   Memory
	window   window
	watch    watch
	latest   recommendation
	arrivals uint64    // as last seen, to tell a new request from an old one
	busyTime time.Time // when there was last traffic, or reason to suspect some
	slept    string    // why it last went to zero
	backlog  bool      // messages were waiting at the last tick
	unknown  bool      // the traffic was, when last seen

	span      time.Duration // of the window, under Vertex AI's rule
	starts    starts
	timetable timetable
	demand    *demand // nil under Vertex AI's rule
}

// New returns a Scaler that starts from what was remembered, or from a first deploy if memory is empty.
func New(now time.Time, span time.Duration, memory Memory, settings ebb.Scaling) *Scaler {
	s := &Scaler{memory: memory, span: span, window: window{span: span}, busyTime: now}
	switch {
	case !memory.ZeroSince.IsZero():
	case memory.Target > 0:
		// History is lost in a restart, so the last target stands for a whole window.
		s.recommend(now, recommendation{count: memory.Target, reason: "this was the target when the controller restarted"})
	default:
		s.recommend(now, recommendation{count: settings.Initial(), reason: fmt.Sprintf("a deploy starts %d", settings.Initial())})
	}
	return s
}

// Memory returns what to store.
func (s *Scaler) Memory() Memory { return s.memory }

// Notes returns what is wrong with the signals now.
func (s *Scaler) Notes() []string {
	if s.unknown {
		return append([]string{unknownTraffic}, s.watch.notes...)
	}
	return s.watch.notes
}

// SetStartTime tells how long the latest replica took to become ready. It may be told the same one again.
func (s *Scaler) SetStartTime(latest time.Duration) { s.starts.add(latest) }

// Started records that the deployment was deployed or given a minimum, which holds off scaling to zero as a wake does.
func (s *Scaler) Started(now time.Time) {
	s.memory.WakeTime, s.memory.ZeroSince, s.busyTime = now, time.Time{}, now
}

// Observe takes one tick's readings. The demand policy has no use for them.
func (s *Scaler) Observe(now time.Time, readings []Reading) {
	if s.demand != nil {
		return
	}
	s.watch.observe(now, s.window.span, readings)
	s.backlog = false
	for _, r := range readings {
		if r.Metric.Name != ebb.MetricBacklog {
			continue
		}
		s.backlog = r.sum() > 0
		// Without the backlog there is no telling whether a worker is idle.
		if s.backlog || r.unknown() {
			s.busyTime = now
		}
	}

	rec := recommend(readings)
	// Unknown is not zero: what was wanted a moment ago is wanted still.
	if held := min(s.window.highest(s.latest.time).count, s.memory.Target); rec.unknown && held > rec.count {
		rec.count, rec.reason = held, "a signal is unknown, which blocks scale-down"
	}
	s.recommend(now, rec)
}

// Sample takes the gateway's counts under the demand policy. It is due every SamplePeriod, unless the target is zero.
func (s *Scaler) Sample(now time.Time, settings ebb.Scaling, traffic Traffic, ready int) {
	s.adopt(now, settings, traffic)
	start := s.starts.time()
	if !s.demand.observe(now, traffic, settings, start) {
		return
	}
	size := s.demand.size(settings.Demand.WithDefaults(), ready, start)
	rec := recommendation{count: size.wants(), sizing: &size}
	if traffic.Unknown && rec.count < s.memory.Target {
		rec = recommendation{count: s.memory.Target, reason: unknownTraffic}
	}
	s.recommend(now, rec)
}

// adopt takes up the policy that the settings name.
func (s *Scaler) adopt(now time.Time, settings ebb.Scaling, traffic Traffic) {
	if settings.Demand == nil {
		s.demand, s.window.span = nil, s.span
		return
	}
	if s.demand == nil {
		s.demand, s.watch, s.backlog = &demand{seen: traffic, seenTime: now}, watch{}, false
		// It knows nothing yet, so what was wanted before stands for one hold.
		s.recommend(now, s.window.highest(now))
	}
	s.window.span = s.demand.hold(s.starts.time())
}

func (s *Scaler) recommend(now time.Time, rec recommendation) {
	rec.time = now
	s.latest = rec
	s.window.add(rec)
}

// Decide returns the target for now. It is cheap, and meant to be called on every event as well as every tick.
func (s *Scaler) Decide(now time.Time, settings ebb.Scaling, traffic Traffic) ebb.Decision {
	d := ebb.Decision{Time: now, From: s.memory.Target}
	d.To, d.Limit = s.Target(now, settings, traffic)
	d.Reason, d.Inputs = s.latest.explain()
	d.Notes = s.Notes()

	peak := s.window.highest(now)
	switch {
	case d.To == 0:
		d.Reason = s.slept
	case peak.count == 0:
		d.Reason = "no signal has been read yet"
	case s.unknown && d.To > peak.count && d.Limit == "":
		d.Reason = unknownTraffic
	case peak.count > s.latest.count:
		d.Reason += fmt.Sprintf("; but the highest target of the last %s applies, which was %d", ebb.Duration(s.window.span), peak.count)
	}
	switch d.Limit {
	case ebb.LimitMaximum, ebb.LimitMinimum:
		d.Reason += fmt.Sprintf("; the %s is %d", d.Limit, d.To)
	case ebb.LimitSchedule:
		d.Reason += fmt.Sprintf("; the schedule %s keeps %d", s.timetable.current, d.To)
	}
	return d
}

// Target is Decide without the words.
func (s *Scaler) Target(now time.Time, settings ebb.Scaling, traffic Traffic) (target int, limit ebb.Limit) {
	s.adopt(now, settings, traffic)
	// A schedule may go unnoticed for a tick, and its replicas must be ready when it begins.
	s.timetable.update(now, s.starts.time()+DefaultTick, settings.Schedules)
	s.wakeOrSleep(now, settings, traffic)
	if settings.Min() > 0 || s.memory.ZeroSince.IsZero() {
		target, limit = s.bound(now, settings)
	}
	s.memory.Target = target
	return target, limit
}

// bound applies the window and then the bounds.
func (s *Scaler) bound(now time.Time, settings ebb.Scaling) (int, ebb.Limit) {
	count, limit := max(s.window.highest(now).count, 1), ebb.Limit("")
	if count > max(s.latest.count, 1) {
		limit = ebb.LimitWindow
	}
	if s.unknown {
		count = max(count, s.memory.Target)
	}
	switch scheduled := s.timetable.minimum(); {
	case count > settings.Max():
		return settings.Max(), ebb.LimitMaximum
	case count < scheduled && scheduled > settings.Min():
		return scheduled, ebb.LimitSchedule
	case count < settings.Min():
		return settings.Min(), ebb.LimitMinimum
	}
	return count, limit
}

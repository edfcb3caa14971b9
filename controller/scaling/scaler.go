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
)

// Traffic is the gateway's own count of a deployment's requests.
type Traffic struct {
	Arrivals uint64    // ever, held and refused ones included
	Open     int       // in flight or held now
	LastSeen time.Time // when a request last arrived or ended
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
}

// New returns a Scaler that starts from what was remembered, or from a first deploy if memory is empty.
func New(now time.Time, span time.Duration, memory Memory, settings ebb.Scaling) *Scaler {
	s := &Scaler{memory: memory, window: window{span: span}, busyTime: now}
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
func (s *Scaler) Notes() []string { return s.watch.notes }

// Started records that the deployment was deployed or given a minimum, which holds off scaling to zero as a wake does.
func (s *Scaler) Started(now time.Time) {
	s.memory.WakeTime, s.memory.ZeroSince, s.busyTime = now, time.Time{}, now
}

// Observe takes one tick's readings.
func (s *Scaler) Observe(now time.Time, readings []Reading) {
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

func (s *Scaler) recommend(now time.Time, rec recommendation) {
	rec.time = now
	s.latest = rec
	s.window.add(rec)
}

// Decide returns the target for now. It is cheap, and meant to be called on every event as well as every tick.
func (s *Scaler) Decide(now time.Time, settings ebb.Scaling, traffic Traffic) ebb.Decision {
	requested := s.count(now, traffic)
	if !s.memory.ZeroSince.IsZero() && (requested || s.backlog) {
		cause := "a request arrived"
		if !requested {
			cause = "messages are waiting"
		}
		s.Started(now)
		s.window.clear()
		s.recommend(now, recommendation{count: settings.Initial(), reason: fmt.Sprintf("%s, and a wake starts %d", cause, settings.Initial())})
	}
	if at := s.SleepTime(settings); !at.IsZero() && !now.Before(at) && traffic.Open == 0 && !s.backlog {
		s.sleep(now, fmt.Sprintf("there was no traffic for %s", settings.Zero().IdleScaledownPeriod))
	}

	d := ebb.Decision{Time: now, From: s.memory.Target, Inputs: s.latest.inputs, Notes: s.watch.notes}
	if settings.Min() == 0 && !s.memory.ZeroSince.IsZero() {
		d.Reason = s.slept
	} else {
		d.To, d.Reason, d.Limit = s.bound(now, settings)
	}
	s.memory.Target = d.To
	return d
}

// count takes the gateway's figures, and reports whether a request has come or is open.
func (s *Scaler) count(now time.Time, traffic Traffic) bool {
	requested := traffic.Arrivals != s.arrivals || traffic.Open > 0
	s.arrivals = traffic.Arrivals
	if traffic.Open > 0 {
		s.busyTime = now
	} else if traffic.LastSeen.After(s.busyTime) {
		s.busyTime = traffic.LastSeen
	}
	return requested
}

func (s *Scaler) sleep(now time.Time, reason string) {
	s.memory.ZeroSince, s.slept, s.watch = now, reason, watch{}
}

// IdleSince returns when there was last traffic, or zero if messages are waiting.
func (s *Scaler) IdleSince() time.Time {
	if s.backlog {
		return time.Time{}
	}
	return s.busyTime
}

// Evict goes to zero ahead of time if there has been no traffic for idle, and reports whether it did.
func (s *Scaler) Evict(now time.Time, traffic Traffic, idle time.Duration, reason string) bool {
	if s.count(now, traffic); s.backlog || now.Sub(s.busyTime) < idle {
		return false
	}
	s.sleep(now, reason)
	return true
}

// bound applies the window and then the bounds.
func (s *Scaler) bound(now time.Time, settings ebb.Scaling) (int, string, ebb.Limit) {
	peak := s.window.highest(now)
	count, reason, limit := max(peak.count, 1), peak.reason, ebb.Limit("")
	switch {
	case peak.count == 0:
		reason = "no signal has been read yet"
	case peak.count > s.latest.count:
		limit = ebb.LimitWindow
		reason = fmt.Sprintf("%s; but the highest target of the last %s applies, which was %d",
			s.latest.reason, ebb.Duration(s.window.span), peak.count)
	}
	switch {
	case count > settings.Max():
		return settings.Max(), fmt.Sprintf("%s; the maximum is %d", reason, settings.Max()), ebb.LimitMaximum
	case count < settings.Min():
		return settings.Min(), fmt.Sprintf("%s; the minimum is %d", reason, settings.Min()), ebb.LimitMinimum
	}
	return count, reason, limit
}

// SleepTime returns when the deployment goes to zero if no traffic comes first. It is zero if it will not.
func (s *Scaler) SleepTime(settings ebb.Scaling) time.Time {
	if settings.Min() > 0 || s.memory.WakeTime.IsZero() || !s.memory.ZeroSince.IsZero() {
		return time.Time{}
	}
	z := settings.Zero()
	idle, protected := s.busyTime.Add(z.IdleScaledownPeriod.Std()), s.memory.WakeTime.Add(z.MinScaleupPeriod.Std())
	if idle.After(protected) {
		return idle
	}
	return protected
}

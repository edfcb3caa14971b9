package scaling

import (
	"fmt"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

func (s *Scaler) wakeOrSleep(now time.Time, settings ebb.Scaling, traffic Traffic) {
	requested := s.count(now, traffic)
	switch {
	case s.memory.ZeroSince.IsZero():
	case requested:
		s.wake(now, settings, "a request arrived")
	case s.backlog:
		s.wake(now, settings, "messages are waiting")
	case s.timetable.minimum() > 0:
		s.wake(now, settings, "a schedule is due")
	}
	if at := s.SleepTime(settings); !at.IsZero() && !now.Before(at) && traffic.Open == 0 && !s.needed() {
		s.sleep(now, fmt.Sprintf("there was no traffic for %s", ebb.Duration(s.idlePeriod(settings))))
	}
}

// count takes the gateway's figures, and reports whether a request has come or is open.
func (s *Scaler) count(now time.Time, traffic Traffic) bool {
	requested := traffic.Arrivals > s.arrivals || traffic.Open > 0
	s.arrivals, s.unknown = traffic.Arrivals, traffic.Unknown
	if traffic.Open > 0 || traffic.Unknown {
		s.busyTime = now
	} else if traffic.LastSeen.After(s.busyTime) {
		s.busyTime = traffic.LastSeen
	}
	return requested
}

// needed reports whether something other than requests keeps the deployment awake.
func (s *Scaler) needed() bool { return s.backlog || s.unknown || s.timetable.minimum() > 0 }

// Wake is an operator's call for the deployment to be up. It counts as traffic, but not toward any rate.
func (s *Scaler) Wake(now time.Time, settings ebb.Scaling) {
	if s.busyTime = now; !s.memory.ZeroSince.IsZero() {
		s.wake(now, settings, "an operator called for it")
	}
}

func (s *Scaler) wake(now time.Time, settings ebb.Scaling, cause string) {
	if s.demand != nil {
		s.demand.rest(now, settings, s.starts.time())
	}
	s.Started(now)
	s.window.clear()
	s.recommend(now, recommendation{count: settings.Initial(), reason: fmt.Sprintf("%s, and a wake starts %d", cause, settings.Initial())})
}

func (s *Scaler) sleep(now time.Time, reason string) {
	s.memory.ZeroSince, s.slept, s.watch = now, reason, watch{}
}

// IdleSince returns when there was last traffic, or zero if the deployment is needed all the same.
func (s *Scaler) IdleSince() time.Time {
	if s.needed() {
		return time.Time{}
	}
	return s.busyTime
}

// Evict goes to zero ahead of time if there has been no traffic for idle, and reports whether it did.
func (s *Scaler) Evict(now time.Time, traffic Traffic, idle time.Duration, reason string) bool {
	if s.count(now, traffic); s.needed() || now.Sub(s.busyTime) < idle {
		return false
	}
	s.sleep(now, reason)
	return true
}

// SleepTime returns when the deployment goes to zero if no traffic comes first. It is zero if it will not.
func (s *Scaler) SleepTime(settings ebb.Scaling) time.Time {
	if settings.Min() > 0 || s.timetable.minimum() > 0 || s.memory.WakeTime.IsZero() || !s.memory.ZeroSince.IsZero() {
		return time.Time{}
	}
	period := s.idlePeriod(settings)
	// The demand policy needs no protection after a wake beyond the idle period, and so chooses the least.
	idle, protected := s.busyTime.Add(period), s.memory.WakeTime.Add(settings.Zero().MinScaleupPeriod.Or(min(period, ebb.MinIdlePeriod)))
	if idle.After(protected) {
		return idle
	}
	return protected
}

func (s *Scaler) idlePeriod(settings ebb.Scaling) time.Duration {
	period := settings.Zero().IdleScaledownPeriod
	if period > 0 || s.demand == nil {
		return period.Or(ebb.MinIdlePeriod)
	}
	return s.demand.silences.idlePeriod(settings.Demand.WithDefaults().MissBudget, exposure(settings, s.starts.time()))
}

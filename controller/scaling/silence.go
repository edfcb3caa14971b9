package scaling

import (
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// silenceSpan is how many seconds of the past the choice of an idle period rests on: a week.
const silenceSpan = 7 * 24 * 3600

// silences chooses the idle period. It tries the shortest allowed and its doublings, and counts for each how many
// requests would have met a wake, whether the deployment slept or not.
type silences struct {
	rate  mean    // arrivals a second
	quiet float64 // seconds without traffic, up to now
	// The latest silence that was long enough to sleep in, and for how many more seconds a wake after it would go on.
	last, waking float64
	// queueing is set from a wake that should be over within max_wait until its queue has gone. Its requests may miss all
	// the same, as they also wait for each other, and only the gateway's count can tell.
	queueing bool

	count  float64    // of such silences
	misses [7]float64 // for 5, 10, 20... 320 minutes
}

// exposure returns for how many seconds of a wake an arriving request misses.
func exposure(settings ebb.Scaling, start time.Duration) float64 {
	if settings.Zero().HoldTimeout.Std() >= start {
		start -= settings.MaxWait()
	}
	return max(start.Seconds(), 0)
}

func (s *silences) learn(in interval, exposure float64) {
	keep := fade(in.seconds, silenceSpan)
	s.rate.add(keep, in.arrivals, in.seconds)
	s.count *= keep
	if in.arrivals > 0 && s.quiet >= ebb.MinIdlePeriod.Seconds() {
		s.last, s.waking, s.queueing = s.quiet, exposure, exposure == 0
		s.count++
	}
	var missed float64
	if s.waking > 0 {
		missed = in.arrivals
	} else if s.queueing {
		missed = in.misses
	}
	for i := range s.misses {
		if s.misses[i] *= keep; s.last >= (ebb.MinIdlePeriod << i).Seconds() {
			s.misses[i] += missed
		}
	}
	s.waking, s.queueing = s.waking-in.seconds, s.queueing && in.queued > 0
	if s.quiet += in.seconds; in.arrivals > 0 || in.open > 0 {
		s.quiet = 0
	}
}

// idlePeriod returns the shortest period at which the past wakes, and one more, would have fitted the budget.
func (s *silences) idlePeriod(budget, exposure float64) time.Duration {
	next := s.rate.value() * exposure
	if s.count > 0 {
		next = s.misses[0] / s.count
	}
	for i, past := range s.misses {
		if past+next <= budget*s.rate.sum {
			return ebb.MinIdlePeriod << i
		}
	}
	return ebb.MaxIdlePeriod
}

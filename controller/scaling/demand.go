package scaling

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// SamplePeriod is how often the demand policy is shown the gateway's counts.
const SamplePeriod = time.Second

const (
	// settling is added to the start time wherever the policy looks ahead: a replica is of use only if the load outlasts its start.
	settling = 30 * time.Second
	// missSpan is how many seconds of the past count against the budget.
	missSpan = 3600
)

// interval is what happened between two samples.
type interval struct {
	seconds                           float64
	arrivals, served, service, misses float64
	open, queued                      float64 // at its end
}

// between returns false if the counts cannot be compared: the clock or a counter went back, or a gateway was heard from again.
func between(before, after Traffic, elapsed time.Duration) (interval, bool) {
	in := interval{
		seconds:  elapsed.Seconds(),
		arrivals: float64(after.Arrivals) - float64(before.Arrivals),
		served:   float64(after.Served) - float64(before.Served),
		service:  max(after.ServiceSeconds-before.ServiceSeconds, 0),
		misses:   float64(after.Misses) - float64(before.Misses),
		open:     float64(after.Open), queued: float64(after.Queued),
	}
	return in, in.seconds > 0 && min(in.arrivals, in.served, in.misses) >= 0 && (after.Unknown || !before.Unknown)
}

// demand is the policy that sizes a deployment for the work that is offered to it.
type demand struct {
	seen     Traffic
	seenTime time.Time
	untimed  interval // what has arrived while no request has ever ended, so that its work is not known yet
	stalled  float64  // seconds for which requests have waited while none of those in flight ended

	forecast forecast
	misses   mean // as a share of arrivals
	silences silences
}

// observe takes a sample, and returns false if it could not be used.
func (d *demand) observe(now time.Time, traffic Traffic, settings ebb.Scaling, start time.Duration) bool {
	in, ok := between(d.seen, traffic, now.Sub(d.seenTime))
	d.seen, d.seenTime = traffic, now
	if !ok {
		return false
	}
	d.misses.add(fade(in.seconds, missSpan), in.misses, in.arrivals)
	d.silences.learn(in, exposure(settings, start))
	if d.stalled += in.seconds; in.served > 0 || in.queued == 0 || in.open == in.queued {
		d.stalled = 0
	}
	if !d.forecast.timed() {
		in.seconds, in.arrivals = in.seconds+d.untimed.seconds, in.arrivals+d.untimed.arrivals
		if in.served == 0 {
			if in.arrivals > 0 {
				d.untimed = in
			}
			return true
		}
	}
	d.forecast.learn(in, (start + settling).Seconds())
	return true
}

// rest accounts for a sleep, during which nothing was sampled because nothing arrived.
func (d *demand) rest(now time.Time, settings ebb.Scaling, start time.Duration) {
	quiet := d.seen
	quiet.Open, quiet.Queued = 0, 0
	d.observe(now, quiet, settings, start)
}

// size works out how many slots are needed.
func (d *demand) size(settings ebb.Demand, ready int, start time.Duration) sizing {
	f := &d.forecast
	s := sizing{concurrency: settings.Concurrency, queued: d.seen.Queued}
	switch {
	case !f.timed():
		s.load = float64(d.seen.Open - d.seen.Queued)
	case s.queued > 0 && f.surging():
		s.load, s.source = f.instant.value(), surge
	default:
		s.load, s.source, s.span = f.load(), average, f.span()
	}
	if f.timed() {
		caution, factor := square(math.Erfcinv(2*min(settings.MissBudget, 0.5))), d.overspent(settings.MissBudget)
		s.headroom = headroom(s.load, f.burstiness(), settings.MaxWait.Std().Seconds()/f.serviceTime(), caution*factor)
		s.overBudget = factor > 1.05
	}

	// A queue is worth a replica only if it would outlast the replica's start.
	capacity, startup := float64(ready*settings.Concurrency), max(start, SamplePeriod).Seconds()
	left := float64(s.queued)*max(f.service.value(), d.stalled) - max(capacity-s.load, 0)*startup
	if left > 0 {
		s.backlog = max(max(s.load, capacity)+left/(2*startup)-s.load-s.headroom, 0)
	}
	return s
}

// headroom returns the spare slots h that keep long waits rare. A request waits too long if the load first rises by h,
// which has a chance of about exp(-h² ÷ 2 × variance), and the spare slots then fail to reach it in time, which has one of
// about exp(-h × patience ÷ burstiness). This solves for the product being exp(-caution). Patience is in service times.
func headroom(load, burstiness, patience, caution float64) float64 {
	slack := load * patience
	h := math.Sqrt(square(slack)+2*caution*burstiness*load) - slack
	// A count of a few requests strays further up than a bell curve says, which matters where a replica has one slot.
	return h + min(caution/6, h)
}

// overspent returns by how much to raise the caution, because more requests missed lately than the budget allows.
// It stops at double: some misses, such as those of a wake, no headroom prevents.
func (d *demand) overspent(budget float64) float64 {
	const chance = 50 // so many misses prove little
	return min(max(1+math.Log((d.misses.sum+chance)/(budget*d.misses.weight+chance))/5, 1), 2)
}

// hold returns for how long a count stands. A replica that is wanted back sooner would cost about as much in starting,
// and while a long average forecasts best, a dip says little.
func (d *demand) hold(start time.Duration) time.Duration {
	return max(2*start+settling, d.forecast.span()/2).Round(time.Second)
}

// starts are the latest start times, newest last.
type starts struct {
	times   []time.Duration
	typical time.Duration
}

// add takes the latest start time, which may be one that it has had already.
func (s *starts) add(latest time.Duration) {
	const kept = 5
	if latest <= 0 || (len(s.times) > 0 && s.times[len(s.times)-1] == latest) {
		return
	}
	s.times = append(s.times[max(len(s.times)+1-kept, 0):], latest)
	// The median, so that one long wait for a machine does not set the policy's pace for hours.
	s.typical = slices.Sorted(slices.Values(s.times))[(len(s.times)-1)/2]
}

func (s *starts) time() time.Duration { return cmp.Or(s.typical, time.Minute) }

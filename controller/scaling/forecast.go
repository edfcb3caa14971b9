package scaling

import (
	"math"
	"time"
)

// Spans here are in seconds. Load is work offered in a second, which is the number of slots that it would keep busy.
const (
	serviceSpan    = 30   // the mean service time follows this much of the past,
	serviceSamples = 100  // or longer if that is what it takes to see this many requests
	learningSpan   = 7200 // how long it takes to forget which average was best, and how bursty the load was
)

// spans are those of the moving averages that compete to be the forecast.
var spans = [...]float64{30, 120, 480}

// mean is a weighted mean whose older values fade.
type mean struct{ sum, weight float64 }

// add keeps a share of the past, and adds values that total sum.
func (m *mean) add(keep, sum, weight float64) { m.sum, m.weight = keep*m.sum+sum, keep*m.weight+weight }

// follow makes m a moving average over span, and adds a value that held for some seconds.
func (m *mean) follow(span, value, seconds float64) {
	keep := fade(seconds, span)
	weight := span * (1 - keep)
	m.add(keep, weight*value, weight)
}

func (m mean) value() float64 {
	if m.weight < 1e-12 {
		return 0
	}
	return m.sum / m.weight
}

func fade(seconds, span float64) float64 { return math.Exp(-seconds / span) }

// forecast estimates the load that a replica would meet if it were started now.
type forecast struct {
	age     float64 // seconds seen
	service mean    // seconds that a request holds its slot

	averages [len(spans)]mean
	errors   [len(spans)]float64 // how wrong each has been, lately
	best     int
	pending  []guess // oldest first

	// The instant load is about what would be in flight if nothing had to wait. How far it strays from the recent load
	// shows how bursty requests are.
	instant, recent, scatter mean
}

// guess is what the averages said at one age.
type guess struct {
	age   float64
	loads [len(spans)]float64
}

func (f *forecast) timed() bool { return f.service.weight > 0 }

// learn takes one interval. The averages are judged on how well they foretell the load that comes lead seconds later.
func (f *forecast) learn(in interval, lead float64) {
	if in.served > 0 {
		f.service.add(max(fade(in.seconds, serviceSpan), 1-in.served/serviceSamples), in.service, in.served)
	}
	f.age += in.seconds
	service := f.serviceTime()
	load, keep := in.arrivals*service/in.seconds, fade(in.seconds, learningSpan)

	short := service + 1 // nothing shorter than a second can be seen
	long := 3*short + 20
	f.instant.follow(short, load, in.seconds)
	f.recent.follow(long, load, in.seconds)
	instant, recent := f.instant.value(), f.recent.value()
	// If requests arrived independently, the square of the two averages' difference would be this share of the load.
	independent := service * square(long-short) / (2 * short * long * (short + long))
	f.scatter.add(keep, square(instant-recent)/independent, (instant+recent)/2)

	f.judge(instant, lead, keep)
	now := guess{age: f.age}
	for i, span := range spans {
		// A span no longer than the age soon forgets the first moments, when only the quickest requests had ended.
		f.averages[i].follow(min(span, f.age), load, in.seconds)
		now.loads[i] = f.averages[i].value()
	}
	f.pending = append(f.pending, now)
}

// judge scores the guesses that are due, and picks the average with the least error. The longest wins a tie.
func (f *forecast) judge(actual, lead, keep float64) {
	for i := range f.errors {
		f.errors[i] *= keep
	}
	for ; len(f.pending) > 0 && f.pending[0].age+lead <= f.age; f.pending = f.pending[1:] {
		if g := f.pending[0]; g.age > lead { // before that, the averages had too little to go on
			for i, load := range g.loads {
				// Relative to the load, or the busiest minute would outvote the rest of the day.
				f.errors[i] += square(actual-load) / (g.loads[0] + g.loads[1] + 1)
			}
		}
	}
	f.best = 0
	for i, e := range f.errors {
		if e <= f.errors[f.best] {
			f.best = i
		}
	}
}

func (f *forecast) serviceTime() float64 { return max(f.service.value(), 1e-6) }

// span returns that of the best average.
func (f *forecast) span() time.Duration { return time.Duration(spans[f.best]) * time.Second }

func (f *forecast) load() float64 { return f.averages[f.best].value() }

// burstiness is the load's variance over its mean: 1 if requests come independently, and more if they come in bunches.
func (f *forecast) burstiness() float64 { return max(f.scatter.value(), 0.5) }

// surging reports whether the instant load is further above the forecast than this traffic's usual bursts take it.
func (f *forecast) surging() bool {
	return f.instant.value() > f.load()+2.5*max(f.burstiness(), 1)*math.Sqrt(f.load()+1)
}

func square(x float64) float64 { return x * x }

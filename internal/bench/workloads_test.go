package bench

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/simulate"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

const hour = 3600

// shape gives the requests a second at each time. It is asked in order of time.
type shape func(t float64) float64

func generatedWorkloads(b *testing.B) (workloads []workload) {
	b.Helper()
	random := rand.New(rand.NewPCG(2027, 1))
	// lognormal has a mean of 1.
	lognormal := func(sigma float64) float64 { return math.Exp(sigma*random.NormFloat64() - sigma*sigma/2) }
	daily := func(mean float64) shape {
		return func(t float64) float64 { return mean * (1 - 0.8*math.Cos(2*math.Pi*t/(24*hour))) }
	}
	// spells alternates between a base rate and spells of a higher one, all of random length.
	spells := func(base, high, on, off float64) shape {
		var until, rate float64
		return func(t float64) float64 {
			if t >= until && rate > base {
				until, rate = t+off*lognormal(1), base
			} else if t >= until {
				until, rate = t+on*lognormal(0.7), base+high*lognormal(0.5)
			}
			return rate
		}
	}
	for _, w := range []struct {
		name                  string
		slots, bunch          int // bunch is the most requests that arrive together
		hours, serviceSeconds float64
		rate                  shape
	}{
		{"daily", 8, 1, 24, 7, daily(4)},
		{"daily-bunched", 8, 12, 24, 7, daily(0.5)},
		{"short-bursts", 8, 1, 6, 2, spells(0.5, 15, 15, 60)},
		{"flash-crowds", 8, 1, 12, 5, spells(4, 10, 600, 5000)},
		{"sparse-sessions", 8, 1, 72, 6, spells(0, 1, 900, 3*hour)},
		{"daily-one-slot", 1, 1, 24, 20, daily(0.4)},
		{"bursts-one-slot", 1, 3, 12, 4, spells(0.1, 0.8, 90, 300)},
		{"sparse-one-slot", 1, 1, 72, 15, spells(0.0002, 0.05, 1200, 2*hour)},
	} {
		var requests []simulate.Request
		for t := 0.0; t < w.hours*hour; t++ {
			rate := w.rate(t)
			for within := random.ExpFloat64() / rate; within < 1; within += random.ExpFloat64() / rate {
				for range 1 + random.IntN(w.bunch) {
					requests = append(requests, simulate.Request{Time: t + within, Service: w.serviceSeconds * lognormal(0.7)})
				}
			}
		}
		trace := rigtest.Must(simulate.NewTrace(time.Unix(0, 0), requests))(b)
		trace.Seconds = w.hours * hour
		workloads = append(workloads, workload{name: w.name, slots: w.slots, trace: trace})
	}
	return workloads
}

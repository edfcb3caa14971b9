package scaling

import (
	"fmt"
	"math"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// sizing is the demand policy's arithmetic at one sample, in slots. It is put into words only when someone asks.
type sizing struct {
	load, headroom, backlog float64
	source                  source
	span                    time.Duration // of the average
	overBudget              bool
	queued, concurrency     int
}

// source is where the figure for the load came from.
type source int

const (
	inFlight source = iota // no request has ended yet, so there is nothing better
	average
	surge
)

func (s sizing) slots() float64 { return s.load + s.headroom + s.backlog }

func (s sizing) wants() int {
	return int(min(max(math.Ceil(round(s.slots())/float64(s.concurrency)), 1), math.MaxInt32))
}

func (s sizing) explain() string {
	text := fmt.Sprintf("requests in flight fill %v slots", s.load)
	switch s.source {
	case average:
		text = fmt.Sprintf("the load over %s is %v slots", ebb.Duration(s.span), round(s.load))
	case surge:
		text = fmt.Sprintf("the load has surged to %v slots", round(s.load))
	}
	if s.source != inFlight {
		text += fmt.Sprintf(", plus %v of headroom", round(s.headroom))
	}
	if s.overBudget {
		text += " (raised, as misses are over budget)"
	}
	if s.backlog > 0 {
		text += fmt.Sprintf(", plus %v to clear a queue of %d", round(s.backlog), s.queued)
	}
	return fmt.Sprintf("%s: ceil(%v ÷ %d) gives %d", text, round(s.slots()), s.concurrency, s.wants())
}

func (s sizing) input() ebb.Input {
	return ebb.Input{Metric: "demand", Target: float64(s.concurrency), Value: round(s.slots()), Wants: s.wants()}
}

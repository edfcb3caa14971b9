package signals

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"sync"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const (
	// PeriodVariable overrides how often the Monitoring API is asked about a subscription.
	PeriodVariable = "EBB_MONITORING_PERIOD"
	// defaultPeriod is half of Google's sampling period. Asking more often would only fetch the same point.
	defaultPeriod = 30 * time.Second
	askTimeout    = 20 * time.Second
	// staleAfter is well above the three minutes that Google documents, because it is often later than that.
	staleAfter = 10 * time.Minute

	undelivered = "pubsub.googleapis.com/subscription/num_undelivered_messages"
	delivered   = "pubsub.googleapis.com/subscription/sent_message_count"
)

// subscription is what one question to the Monitoring API is about.
type subscription struct {
	project, id string
	served      bool // workers are running, so deliveries count too
}

// answer is the latest word on a subscription. Its other fields are set before done is closed.
type answer struct {
	asked time.Time
	done  chan struct{}
	result
	lastDelivery time.Time
}

// backlogs asks about each subscription once a period, however many ticks and deployments want to know.
type backlogs struct {
	api monitor

	mu      sync.Mutex
	answers map[subscription]*answer
}

func (b *backlogs) read(ctx context.Context, labels ebb.Labels, served bool) result {
	period := defaultPeriod
	if text := os.Getenv(PeriodVariable); text != "" {
		var err error
		if period, err = time.ParseDuration(text); err != nil || period <= 0 {
			return result{err: fmt.Errorf("%s is %.40q, not a duration such as 30s", PeriodVariable, text)}
		}
	}
	a := b.latest(ctx, subscription{labels[ebb.LabelProjectID], labels[ebb.LabelSubscriptionID], served}, period)
	select {
	case <-a.done:
		return a.result
	case <-ctx.Done():
		return result{err: errors.New("the Monitoring API did not answer in time")}
	}
}

// latest returns the answer for this period, which may still be on its way.
func (b *backlogs) latest(ctx context.Context, sub subscription, period time.Duration) *answer {
	b.mu.Lock()
	defer b.mu.Unlock()
	var lastDelivery time.Time
	if a := b.answers[sub]; a != nil {
		select {
		case <-a.done:
			lastDelivery = a.lastDelivery
		default:
			return a
		}
		// A little early will do, or ticks that divide the period would miss it half of the time.
		if time.Since(a.asked) < period-period/20 {
			return a
		}
	}

	if b.answers == nil {
		b.answers = map[subscription]*answer{}
	}
	maps.DeleteFunc(b.answers, func(_ subscription, a *answer) bool { return time.Since(a.asked) > period+staleAfter })
	a := &answer{asked: time.Now(), done: make(chan struct{}), lastDelivery: lastDelivery}
	b.answers[sub] = a
	go func() {
		defer close(a.done)
		// It outlives a tick that cannot wait, so that a slow answer still serves the next one.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), askTimeout)
		defer cancel()
		a.value, a.err = b.ask(ctx, sub, a)
	}()
	return a
}

func (b *backlogs) ask(ctx context.Context, sub subscription, a *answer) (float64, error) {
	since := a.asked.Add(-staleAfter)
	points, err := b.api.points(ctx, undelivered, sub, since)
	if err != nil {
		return 0, err
	}
	if len(points) == 0 {
		return 0, fmt.Errorf("the Monitoring API has no figure for subscription %q from the last %s", sub.id, ebb.Duration(staleAfter))
	}
	if backlog := points[0].value; backlog > 0 || !sub.served {
		return float64(backlog), nil
	}

	// Workers that keep up leave nothing waiting when Google looks, and would be taken for idle. So deliveries
	// that are new since the last look count as one message: enough to be traffic, too little to scale up.
	if points, err = b.api.points(ctx, delivered, sub, since); err != nil {
		return 0, err
	}
	for _, p := range points {
		if p.value > 0 && p.time.After(a.lastDelivery) {
			a.lastDelivery = p.time
			return 1, nil
		}
	}
	return 0, nil
}

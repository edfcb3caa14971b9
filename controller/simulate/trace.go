package simulate

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// The limits of a trace.
const (
	MaxRequests = 50_000_000
	MaxSpan     = 366 * day
	MaxService  = day
)

const (
	day = 24 * time.Hour
	// night is the silence from which a trace is taken to be one of whole days.
	night = 6 * time.Hour
)

// Request is one row of a trace, in seconds.
type Request struct {
	Time    float64 // of its arrival, from the trace's start
	Service float64 // how long it holds a slot
}

// Trace is at least one request, in order of arrival.
type Trace struct {
	Start    time.Time // which matters only to schedules
	Seconds  float64   // how long it lasts, which may be past its last request
	Requests []Request

	// Where a file's service times came from: the title of their column, or else its token counts. Neither is set if they were given.
	ServiceColumn string
	FromTokens    bool
}

// NewTrace sorts requests into a Trace, which takes them over.
//
// A list of requests cannot show the silence at its end. So a trace ends with its last request, unless it lasts over a day
// and has silent nights: it then ends with its last day, because a night at zero is much of what a policy can save.
func NewTrace(start time.Time, requests []Request) (Trace, error) {
	if len(requests) == 0 {
		return Trace{}, errors.New("it has no requests")
	}
	slices.SortStableFunc(requests, func(a, b Request) int { return cmp.Compare(a.Time, b.Time) })
	t := Trace{Start: start, Seconds: math.Floor(requests[len(requests)-1].Time) + 1, Requests: requests}
	if t.Seconds > MaxSpan.Seconds() {
		return t, fmt.Errorf("it spans %.0f days, and the limit is %d. If its times are in milliseconds, name their column timestamp_ms",
			t.Seconds/day.Seconds(), MaxSpan/day)
	}
	for i := 1; i < len(requests) && t.Seconds > day.Seconds(); i++ {
		if requests[i].Time-requests[i-1].Time >= night.Seconds() {
			t.Seconds = math.Ceil(t.Seconds/day.Seconds()) * day.Seconds()
			break
		}
	}
	return t, nil
}

// LastArrival returns the time of the last request.
func (t Trace) LastArrival() float64 { return t.Requests[len(t.Requests)-1].Time }

// MeanService returns for how many seconds a request holds its slot, on average.
func (t Trace) MeanService() (mean float64) {
	for _, r := range t.Requests {
		mean += r.Service
	}
	return mean / float64(len(t.Requests))
}

// Lasting returns the trace cut off, or drawn out with silence, to a length.
func (t Trace) Lasting(d time.Duration) (Trace, error) {
	kept, _ := slices.BinarySearchFunc(t.Requests, d.Seconds(), func(r Request, end float64) int { return cmp.Compare(r.Time, end) })
	if kept == 0 {
		return t, fmt.Errorf("no request arrives in the first %s", ebb.Duration(d))
	}
	t.Seconds, t.Requests = d.Seconds(), t.Requests[:kept]
	return t, nil
}

// FromRecording makes up requests that fit a recording: each arrives at a random moment of its second, and takes the mean
// service time of the next requests to end.
func FromRecording(recording ebb.Recording) (Trace, error) {
	if n, _ := recording.Totals(); n > MaxRequests {
		return Trace{}, fmt.Errorf("it has %d requests, and the limit is %d. Replay less of it with --duration", n, MaxRequests)
	}
	var start time.Time
	var requests []Request
	timed, latest := 0, 0.0 // the requests before timed have their service time
	random := rand.New(rand.NewPCG(1, 1))
	for _, page := range recording.Pages {
		for second, arrivals := range page.Counts() {
			at := page.Start.Add(time.Duration(second) * time.Second)
			if start.IsZero() && arrivals > 0 {
				start = at
			}
			for range arrivals {
				requests = append(requests, Request{Time: at.Sub(start).Seconds() + random.Float64()})
			}
			if service, ok := page.ServiceUntil(second); ok {
				for latest = service; timed < len(requests); timed++ {
					requests[timed].Service = service
				}
			}
		}
	}
	if timed == 0 {
		return Trace{}, errors.New("it has served no request in the time that is recorded")
	}
	for ; timed < len(requests); timed++ {
		requests[timed].Service = latest
	}
	t, err := NewTrace(start, requests)
	t.Seconds = max(recording.End.Sub(start).Seconds(), requests[len(requests)-1].Time)
	return t, err
}

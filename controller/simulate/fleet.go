package simulate

import (
	"cmp"
	"container/heap"
	"math"
	"slices"

	"github.com/ebb-serving/terraform-provider-ebb/controller/scaling"
)

// fleet models the gateway and the replicas: one queue, in order of arrival, feeds the least busy ready replica.
type fleet struct {
	slots         int
	maxWait, hold float64
	score         *score

	// Requests before head have left the queue, and those from next on have yet to arrive.
	requests   []Request
	head, next int
	running    running

	active   []*replica // the ready ones first, then those that start, oldest first
	ready    int
	draining []*replica

	now, lastSeen float64
	counts        scaling.Traffic
	busy          int     // slots in use on the ready replicas
	busySeconds   float64 // their sum over time
}

type replica struct {
	readyTime float64
	busy      int
	draining  bool
}

func newFleet(requests []Request, cfg Config, s *score) *fleet {
	return &fleet{
		slots: cfg.Slots, maxWait: cfg.Scaling.MaxWait().Seconds(), hold: cfg.Scaling.Zero().HoldTimeout.Std().Seconds(),
		score: s, requests: requests,
	}
}

func (f *fleet) size() int      { return len(f.active) + len(f.draining) }
func (f *fleet) unstarted() int { return len(f.requests) - f.head }
func (f *fleet) queued() int    { return f.next - f.head }
func (f *fleet) waking() bool   { return f.ready == 0 && len(f.active) > 0 }

// traffic returns what a gateway would report.
func (f *fleet) traffic() scaling.Traffic {
	t := f.counts
	t.Arrivals, t.Queued, t.Open = uint64(f.next), f.queued(), f.queued()+len(f.running)
	return t
}

// advance plays the events before until, in order.
func (f *fleet) advance(until float64) {
	for {
		end, start, arrival := math.Inf(1), math.Inf(1), math.Inf(1)
		if len(f.running) > 0 {
			end = f.running[0].end
		}
		if f.ready < len(f.active) {
			start = f.active[f.ready].readyTime
		}
		if f.next < len(f.requests) {
			arrival = f.requests[f.next].Time
		}
		at := min(end, start, arrival, until)
		f.busySeconds += float64(f.busy) * (at - f.now)
		f.now = at
		if f.ready == 0 {
			f.refuse(at - f.hold)
		}
		switch at {
		case start:
			f.ready++
		case until:
			return
		case end:
			f.finish(heap.Pop(&f.running).(*job))
		default:
			f.next, f.lastSeen = f.next+1, at
		}
		f.dispatch()
	}
}

func (f *fleet) finish(j *job) {
	f.counts.Served++
	f.counts.ServiceSeconds += j.service
	f.lastSeen = f.now
	if j.on.busy--; !j.on.draining {
		f.busy--
	}
}

func (f *fleet) dispatch() {
	for ; f.head < f.next && f.busy < f.ready*f.slots; f.head++ {
		request, on := f.requests[f.head], f.active[f.leastBusy()]
		on.busy++
		f.busy++
		heap.Push(&f.running, &job{end: f.now + request.Service, service: request.Service, on: on})
		f.leaveQueue(request, f.now-request.Time)
	}
}

func (f *fleet) leastBusy() (least int) {
	for i, r := range f.active[:f.ready] {
		if r.busy == 0 {
			return i
		}
		if r.busy < f.active[least].busy {
			least = i
		}
	}
	return least
}

// refuse turns away the waiting requests that arrived by then.
func (f *fleet) refuse(then float64) {
	for ; f.head < f.next && f.requests[f.head].Time <= then; f.head++ {
		f.leaveQueue(f.requests[f.head], math.Inf(1))
	}
}

func (f *fleet) leaveQueue(r Request, wait float64) {
	if wait > f.maxWait {
		f.counts.Misses++
	}
	f.score.request(r, wait)
}

// resize starts replicas, or else cancels the newest that start and then drains the least busy.
func (f *fleet) resize(target int, readyTime float64) {
	for len(f.active) < target {
		f.active = append(f.active, &replica{readyTime: readyTime})
	}
	f.active = f.active[:max(target, f.ready)]
	if surplus := f.ready - target; surplus > 0 {
		slices.SortStableFunc(f.active, func(a, b *replica) int { return cmp.Compare(b.busy, a.busy) })
		for _, r := range f.active[target:] {
			r.draining, f.busy = true, f.busy-r.busy
		}
		f.draining = append(f.draining, f.active[target:]...)
		f.active, f.ready = f.active[:target], target
	}
	f.draining = slices.DeleteFunc(f.draining, func(r *replica) bool { return r.busy == 0 })
}

// job is a request in flight.
type job struct {
	end, service float64
	on           *replica
}

// running is a heap of jobs, the first to end on top.
type running []*job

func (h running) Len() int           { return len(h) }
func (h running) Less(i, j int) bool { return h[i].end < h[j].end }
func (h running) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *running) Push(j any)        { *h = append(*h, j.(*job)) }

func (h *running) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

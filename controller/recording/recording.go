// Package recording keeps a week of each deployment's traffic, for ebb simulate to replay.
//
// One goroutine reads the gateways' counts each second. Every ten minutes it writes, in one transaction, a page for each
// deployment that had traffic. A page takes the place of the one from a week before, so nothing grows or needs pruning.
package recording

import (
	"context"
	"fmt"
	"iter"
	"log/slog"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/gateway"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const (
	pageSpan = ebb.PageSeconds * time.Second
	// restAfter is how long no deployment at all may have had traffic before the counts are read less often.
	restAfter = time.Hour
)

// Recorder is safe for concurrent use.
type Recorder struct {
	Store  *store.Store
	Counts iter.Seq2[ebb.Name, gateway.Demand] // of every deployment, now
	Rest   time.Duration                       // between readings, on a controller that has long been idle
	Now    func() time.Time
	Log    *slog.Logger

	mu     sync.Mutex // guards what follows, and is held while it is written, so that a reader sees each request once
	tapes  map[ebb.Name]*tape
	start  time.Time // of the pages in hand
	second int       // the latest of them that was read
}

// tape follows one deployment.
type tape struct {
	seen gateway.Demand
	read bool   // since the pages in hand began, so the deployment still exists
	page *draft // nil while it has had no traffic
}

type draft struct {
	arrivals [ebb.PageSeconds]uint32
	service  [ebb.PageSeconds / ebb.ServiceSeconds]struct{ served, seconds float64 }
	misses   uint64
}

// Run records until ctx ends, and then writes what it has.
func (r *Recorder) Run(ctx context.Context) {
	seconds, rests, busy := time.Tick(time.Second), time.Tick(r.Rest), time.Now()
	for ctx.Err() == nil {
		tick := seconds
		if r.sample(ctx) {
			busy = time.Now()
		} else if time.Since(busy) > restAfter {
			tick = rests
		}
		select {
		case <-tick:
		case <-ctx.Done():
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.flush(ctx)
}

// sample reads the counts, and reports whether the pages in hand hold any traffic.
func (r *Recorder) sample(ctx context.Context) (traffic bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.tapes == nil {
		r.tapes = map[ebb.Name]*tape{}
	}
	at := r.Now().Add(-time.Second).UTC() // what is counted now arrived in the second before
	if start := at.Truncate(pageSpan); !start.Equal(r.start) {
		r.flush(ctx)
		r.start, r.second = start, -1
	}
	// A reading that is late covers several seconds, and must not pass for a burst.
	last := int(at.Sub(r.start) / time.Second)
	first := min(r.second+1, last)
	r.second = last
	for name, counts := range r.Counts {
		t := r.tapes[name]
		if t == nil {
			t = &tape{seen: counts}
			r.tapes[name] = t
		}
		t.add(counts, first, last)
		traffic = traffic || t.page != nil
	}
	return traffic
}

func (t *tape) add(counts gateway.Demand, first, last int) {
	before := t.seen
	t.seen, t.read = counts, true
	fell := counts.Arrivals < before.Arrivals || counts.Served < before.Served || counts.Misses < before.Misses
	arrivals, served, misses := counts.Arrivals-before.Arrivals, counts.Served-before.Served, counts.Misses-before.Misses
	// What a gateway counted while it was not heard from cannot be placed in time.
	if fell || arrivals+served+misses == 0 || (before.Unknown && !counts.Unknown) {
		return
	}
	if t.page == nil {
		t.page = new(draft)
	}
	for second := first; second <= last; second++ {
		share := arrivals / uint64(last-second+1)
		t.page.arrivals[second] += uint32(share)
		arrivals -= share
	}
	service := &t.page.service[last/ebb.ServiceSeconds]
	service.served += float64(served)
	service.seconds += counts.ServiceSeconds - before.ServiceSeconds
	t.page.misses += misses
}

// flush writes the pages in hand. Those that cannot be written are dropped, as a recording is not worth a backlog.
func (r *Recorder) flush(ctx context.Context) {
	drafts := map[ebb.Name]*draft{}
	for name, t := range r.tapes {
		if t.page != nil {
			drafts[name] = t.page
		}
		if !t.read {
			delete(r.tapes, name)
		}
		t.read, t.page = false, nil
	}
	if len(drafts) == 0 {
		return
	}
	err := r.Store.Write(context.WithoutCancel(ctx), func(tx *store.Tx) error {
		for name, d := range drafts {
			if err := r.save(tx, name, d); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		r.Log.Warn("up to ten minutes of recorded traffic are lost", "error", err)
	}
}

func (r *Recorder) save(tx *store.Tx, deployment ebb.Name, d *draft) error {
	if _, found, err := store.Deployments.Find(tx, deployment); err != nil || !found {
		return err
	}
	place := r.start.Unix() / ebb.PageSeconds % int64(ebb.RecordingSpan/pageSpan)
	name := deployment + ebb.Name(fmt.Sprintf("/recording/%04d", place))
	page, _, err := store.RecordingPages.Find(tx, name)
	if err != nil {
		return err
	}
	if !page.Start.Equal(r.start) { // else it is what an earlier controller had of the same ten minutes
		page = ebb.RecordingPage{Start: r.start}
	}
	return store.RecordingPages.Put(tx, name, d.onto(page))
}

// onto returns the page with the draft added.
func (d *draft) onto(page ebb.RecordingPage) ebb.RecordingPage {
	counts, micros := page.Counts(), make([]int64, len(d.service))
	for second, n := range d.arrivals {
		counts[second] += n
	}
	copy(micros, page.ServiceMicros)
	for i, s := range d.service {
		if s.served > 0 {
			micros[i] = max(int64(math.Round(1e6*s.seconds/s.served)), 1)
		}
	}
	page.SetCounts(&counts)
	page.ServiceMicros, page.Misses = micros, page.Misses+d.misses
	return page
}

// Week returns a deployment's recording, up to the last second.
func (r *Recorder) Week(ctx context.Context, deployment ebb.Name) (ebb.Recording, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	pages, err := store.View(ctx, r.Store, func(tx *store.Tx) ([]ebb.RecordingPage, error) {
		if _, err := store.Deployments.Get(tx, deployment); err != nil {
			return nil, err
		}
		return store.RecordingPages.List(tx, deployment+"/")
	})
	if err != nil {
		return ebb.Recording{}, err
	}
	if t := r.tapes[deployment]; t != nil && t.page != nil {
		i := slices.IndexFunc(pages, func(p ebb.RecordingPage) bool { return p.Start.Equal(r.start) })
		if i < 0 {
			i, pages = len(pages), append(pages, ebb.RecordingPage{Start: r.start})
		}
		pages[i] = t.page.onto(pages[i])
	}
	slices.SortFunc(pages, func(a, b ebb.RecordingPage) int { return a.Start.Compare(b.Start) })
	return ebb.Recording{Pages: pages, End: r.Now().UTC()}.Last(ebb.RecordingSpan), nil
}

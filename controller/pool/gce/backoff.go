package gce

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// backoffs remembers what was refused, so that it is not asked for again at once.
type backoffs struct {
	shortest, longest time.Duration

	mu      sync.Mutex
	entries map[subject]backoff
}

// subject is what a refusal is about. It has the pool's settings, so that a corrected pool is tried at once.
type subject struct {
	settings     string
	machine      ebb.Machine
	provisioning ebb.Provisioning

	// One of these is set: a zone refuses VMs, and a VM refuses a version.
	zone    string
	version ebb.Name
}

type backoff struct {
	pool.Refusal
	wait  time.Duration
	until time.Time
}

func (o order) subject(zone string, version ebb.Name) subject {
	settings, _ := json.Marshal(o.settings()) // strings and numbers always encode
	return subject{string(settings), o.Machine, o.provisioning(), zone, version}
}

func (o order) inZone(zone string) subject { return o.subject(zone, "") }
func (o order) onAnyVM() subject           { return o.subject("", o.Version.Name) }

// refuse doubles the wait. Replicas that were refused together count once.
func (b *backoffs) refuse(s subject, refusal pool.Refusal) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(b.entries, func(_ subject, e backoff) bool { return now.Sub(e.until) > b.longest+ebb.MaxFlexVMWait })
	e := b.entries[s]
	if e.Refusal = refusal; !now.Before(e.until) {
		e.wait = min(max(2*e.wait, b.shortest), b.longest)
		if s.zone == "" {
			e.wait = b.longest // asking again costs a VM
		}
		e.until = now.Add(e.wait)
	}
	if b.entries == nil {
		b.entries = map[subject]backoff{}
	}
	b.entries[s] = e
}

func (b *backoffs) accept(s subject) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.entries, s)
}

// last returns the latest refusal, if there is one, and whether it is still in force.
func (b *backoffs) last(s subject) (refusal pool.Refusal, holds bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	e := b.entries[s]
	return e.Refusal, time.Now().Before(e.until)
}

// refusal returns nil if the order is worth trying in some zone.
func (b *backoffs) refusal(o order) error {
	if refusal, holds := b.last(o.onAnyVM()); holds {
		return &refusal
	}
	never := true
	for _, zone := range o.zones() {
		refusal, holds := b.last(o.inZone(zone))
		if !holds {
			return nil
		}
		never = never && refusal.Never
	}
	return &pool.Refusal{Reason: b.reasons(o, o.zones()), Never: never}
}

// reasons says why these zones last gave no VM. What they have in common is said once.
func (b *backoffs) reasons(o order, zones []string) string {
	var reasons []string
	for _, zone := range zones {
		if refusal, _ := b.last(o.inZone(zone)); refusal.Reason != "" && !slices.Contains(reasons, refusal.Reason) {
			reasons = append(reasons, refusal.Reason)
		}
	}
	return strings.Join(reasons, "; ")
}

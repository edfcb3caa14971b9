package relay

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/gateway"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/controller/wakeup"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// member is one run of a gateway. The Hub's lock guards it.
type member struct {
	store.Gateway
	session  string
	heard    time.Time
	sequence uint64 // of its latest report; zero if this leader has had none
	missing  bool   // it has been silent, as the last tick saw it

	applied uint64
	latest  uint64              // the revision that it has to reach
	owed    map[ebb.Name]uint64 // entries that it has yet to confirm, with the revision of each
	changed wakeup.Bell         // ends its polls, of which one may be left over from a lost connection

	uses        map[ebb.Name]*use
	unconfirmed map[ebb.Name]uint64 // the revision of its latest grant of slots, until it has applied that
}

func newMember(record store.Gateway) *member {
	return &member{
		Gateway: record, session: rand.Text(), heard: time.Now(),
		owed: map[ebb.Name]uint64{}, uses: map[ebb.Name]*use{}, unconfirmed: map[ebb.Name]uint64{},
	}
}

func (m *member) live() bool { return m.sequence > 0 && !m.missing }

// expected reports whether it is known only from the last leader, and may report at any moment.
func (m *member) expected() bool { return m.sequence == 0 && !m.missing }

func (m *member) owe(name ebb.Name, revision uint64) {
	m.owed[name], m.latest = revision, revision
	m.changed.Ring()
}

func (m *member) inFlight(deployment ebb.Name, replica string) int {
	if u := m.uses[deployment]; u != nil {
		return u.InFlight[replica]
	}
	return 0
}

// everyone yields the leader's own gateway and then the others.
func (h *Hub) everyone(yield func(*member) bool) {
	if yield(h.self) {
		slices.Values(h.members)(yield)
	}
}

func (h *Hub) find(boot string) *member {
	if i := slices.IndexFunc(h.members, func(m *member) bool { return m.Boot == boot }); i >= 0 {
		return h.members[i]
	}
	return nil
}

// recall loads the gateways that may still hold an earlier leader's routes.
func (h *Hub) recall(ctx context.Context) error {
	records, err := store.View(ctx, h.cfg.Store, func(tx *store.Tx) ([]store.Gateway, error) { return store.Gateways.List(tx, "") })
	if err != nil {
		return err
	}
	for _, record := range records {
		switch {
		case record.Name != h.self.Name:
			h.admit(newMember(record))
		case record.Boot != h.self.Boot:
			err = cmp.Or(err, h.forget(ctx, record.Boot))
		}
	}
	return err
}

// enrol records a gateway before it gets a route, so that the next leader's drains wait for it too. Where that could
// be another controller, the same goes for the leader's own.
func (h *Hub) enrol(ctx context.Context, record store.Gateway) error {
	return h.cfg.Store.Write(ctx, func(tx *store.Tx) error {
		if record.Standby {
			if err := store.Gateways.Put(tx, ebb.Name(h.self.Boot), h.self.Gateway); err != nil {
				return err
			}
		}
		return store.Gateways.Put(tx, ebb.Name(record.Boot), record)
	})
}

// HasStandby reports whether another controller is ready to take over.
func (h *Hub) HasStandby() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.ContainsFunc(h.members, func(m *member) bool { return m.Standby && m.live() })
}

func (h *Hub) admit(m *member) {
	h.members = append(h.members, m)
	if len(h.members) == 1 {
		h.absorbOwn(true)
		wakeup.Nudge(h.joined)
	}
}

// receive takes in a report.
func (h *Hub) receive(ctx context.Context, r report) error {
	if r.Boot == h.self.Boot {
		return errNotLeading // it was sent while this controller stood by, and has come round
	}
	if r.Leaving {
		return h.forget(ctx, r.Boot)
	}
	h.mu.Lock()
	m := h.find(r.Boot)
	h.mu.Unlock()
	if r.Whole && (m == nil || r.Standby) {
		if err := h.enrol(ctx, r.Gateway); err != nil {
			return err
		}
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	m = h.find(r.Boot)
	if !r.Whole && (m == nil || !m.live()) {
		return ebb.Errorf(ebb.FailedPrecondition, "the leader needs a whole report")
	}
	if m == nil {
		m = newMember(r.Gateway)
		h.admit(m)
	}
	if r.Sequence <= m.sequence {
		return nil // it was given up for lost, and a later one has come
	}
	if !m.live() {
		h.cfg.Log.Info("a gateway is reporting", "gateway", m.Name, "version", r.Version)
	}
	m.heard, m.sequence, m.missing = time.Now(), r.Sequence, false
	if r.At.Session == m.session {
		m.applied = r.At.Revision
	}
	h.count(m, r.Uses)
	h.absorb(m, r.Uses, r.Whole)
	h.heard.Ring()
	return nil
}

// count adds another gateway's requests to the totals.
func (h *Hub) count(m *member, uses map[ebb.Name]gateway.Use) {
	for name, u := range uses {
		r := h.routes[name]
		if r == nil {
			continue
		}
		if u.Wanted {
			u.Demand.Arrivals = max(u.Demand.Arrivals, 1) // the report that counted it was lost
		}
		if before := m.uses[name]; u.Demand.Arrivals > 0 || u.Demand.Open > 0 || (before != nil && before.Demand.Open > 0) {
			r.counted, r.lastSeen = r.counted.Plus(u.Demand), time.Now()
		}
		if u.Wanted {
			h.cfg.Gateway.Wake(name)
		}
	}
}

// forget stops waiting for a gateway.
func (h *Hub) forget(ctx context.Context, boot string) error {
	if err := h.cfg.Store.Write(ctx, func(tx *store.Tx) error { return store.Gateways.Delete(tx, ebb.Name(boot)) }); err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if m := h.find(boot); m != nil {
		h.members = slices.DeleteFunc(h.members, func(other *member) bool { return other == m })
		m.changed.Ring()
		h.shareAll()
		h.heard.Ring()
	}
	return nil
}

// run follows the leader's own gateway and notices silent ones, for as long as there are others.
func (h *Hub) run(ctx context.Context) {
	defer close(h.done)
	for {
		select {
		case <-ctx.Done():
			return
		case <-h.joined:
		}
		for others := true; others && pace(ctx, h.cfg.Gateway.Urgent(), nil); {
			var gone []*member
			gone, others = h.tick()
			for _, m := range gone {
				if h.forget(ctx, m.Boot) == nil { // or else at the next tick
					h.cfg.Log.Warn("a gateway is given up", "gateway", m.Name)
				}
			}
		}
	}
}

// tick returns the gateways to give up, and whether there are any at all.
func (h *Hub) tick() (gone []*member, others bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.absorbOwn(false)
	for _, m := range h.members {
		if !h.complete || time.Since(m.heard) < silence {
			continue
		}
		if !m.missing {
			h.cfg.Log.Warn("a gateway is silent, so nothing scales down", "gateway", m.Name, "given_up_after", h.cfg.Timeout)
			m.missing = true
			h.shareAll()
			h.heard.Ring()
		}
		// Two cannot listen on one socket, so a later run of the same gateway shows that this one has ended.
		restarted := slices.ContainsFunc(h.members, func(other *member) bool {
			return other.Name == m.Name && other.Socket == m.Socket && other.live()
		})
		if restarted || time.Since(m.heard) > h.cfg.Timeout {
			gone = append(gone, m)
		}
	}
	return gone, len(h.members) > 0
}

// Gateways describes the other gateways.
func (h *Hub) Gateways() []ebb.Gateway {
	h.mu.Lock()
	defer h.mu.Unlock()
	all := []ebb.Gateway{}
	for _, m := range h.members {
		all = append(all, ebb.Gateway{Name: m.Name, Version: m.Version, Standby: m.Standby, Reporting: m.live(), SeenTime: m.heard.UTC()})
	}
	return all
}

// pace waits until the next report is due, and reports whether ctx lasted.
func pace(ctx context.Context, urgent, applied <-chan struct{}) bool {
	if !wakeup.Sleep(ctx, reportSpacing) {
		return false
	}
	select {
	case <-ctx.Done():
	case <-urgent:
	case <-applied:
	case <-time.After(reportPeriod - reportSpacing):
	}
	return ctx.Err() == nil
}

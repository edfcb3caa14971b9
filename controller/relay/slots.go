package relay

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/gateway"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// A replica with a concurrency limit has that many slots. Each is granted to one gateway, and they move to where
// requests queue. A slot is granted anew only when its last holder has confirmed that it is given up and idle.

// turnLength is how long a plan stands while there are too few slots for all.
const turnLength = 100 * time.Millisecond

// use is a gateway's last word on a deployment, and the slots that it is meant to have, by replica.
type use struct {
	gateway.Use
	granted map[string]int
	unsure  map[string]int // the most that it has been granted since it last confirmed a grant
}

// holds returns how many of a replica's slots the gateway may be using.
func (u *use) holds(replica string) int {
	return max(u.granted[replica], u.unsure[replica], u.Slots[replica], u.InFlight[replica])
}

// plan is how many of a deployment's slots each gateway should have.
type plan struct {
	parties []*member
	targets []int
	total   int
	made    time.Time
	scarce  bool    // there are too few slots for all
	turn    float64 // in [0, 1): decides who gets the slots that do not divide evenly
}

func (m *member) use(deployment ebb.Name) *use {
	if m.uses[deployment] == nil {
		m.uses[deployment] = new(use)
	}
	return m.uses[deployment]
}

// absorbOwn is absorb for the leader's gateway, which has every change as soon as it is made.
func (h *Hub) absorbOwn(whole bool) {
	h.self.applied = h.revision
	h.absorb(h.self, h.cfg.Gateway.TakeUses(whole), whole)
}

// absorb notes what a gateway uses. A whole report is believed about its slots too, which it may have from another
// leader, or from standing alone.
func (h *Hub) absorb(m *member, uses map[ebb.Name]gateway.Use, whole bool) {
	affected := map[ebb.Name]bool{}
	for name, reported := range uses {
		if h.routes[name] != nil || whole {
			m.use(name).Use, affected[name] = reported, true
		}
	}
	for name, revision := range m.unconfirmed {
		if revision <= m.applied {
			delete(m.unconfirmed, name)
			m.use(name).unsure, affected[name] = nil, true
		}
	}
	if whole {
		for name, reported := range uses {
			if len(reported.Slots)+len(m.use(name).granted) > 0 {
				h.grant(name, m, reported.Slots)
			}
		}
		h.shareAll()
		return
	}
	for name := range affected {
		if r := h.routes[name]; r != nil {
			h.reshare(r)
		}
	}
}

func (h *Hub) shareAll() {
	for _, r := range h.routes {
		h.reshare(r)
	}
}

// reshare is share for a route that the leader's gateway has already.
func (h *Hub) reshare(r *route) {
	if r.MaxConcurrency > 0 && (h.share(r) || len(h.members) == 0) {
		h.cfg.Gateway.SetDeployment(h.view(r, h.self))
	}
}

// view returns a deployment as one gateway is told of it.
func (h *Hub) view(r *route, m *member) gateway.Deployment {
	d := r.Deployment
	if d.MaxConcurrency > 0 && len(h.members) > 0 {
		if d.Slots = m.use(d.Name).granted; d.Slots == nil {
			d.Slots = map[string]int{} // none, where nil would be all
		}
	}
	return d
}

// share moves a deployment's slots toward its plan, and reports whether the leader's own have changed.
func (h *Hub) share(r *route) (own bool) {
	if r.MaxConcurrency == 0 || len(h.members) == 0 || slices.ContainsFunc(h.members, (*member).expected) {
		return false
	}
	var parties []*member
	var uses []*use
	for m := range h.everyone {
		if m == h.self || m.live() {
			parties, uses = append(parties, m), append(uses, m.use(r.Name))
		}
	}
	r.plan.revise(parties, uses, r.MaxConcurrency*len(r.Replicas))
	for i, slots := range allot(r.Deployment, uses, r.plan.nextStep(uses)) {
		if !maps.Equal(slots, uses[i].granted) {
			h.grant(r.Name, parties[i], slots)
			own = own || parties[i] == h.self
		}
	}
	return own
}

// grant changes a gateway's slots. The map is never written again, so an update can be encoded without the lock.
func (h *Hub) grant(deployment ebb.Name, m *member, slots map[string]int) {
	u := m.use(deployment)
	if u.unsure == nil {
		u.unsure = map[string]int{}
	}
	for replica, n := range u.granted {
		u.unsure[replica] = max(u.unsure[replica], n)
	}
	h.revision++
	u.granted, m.unconfirmed[deployment] = slots, h.revision
	if m == h.self {
		h.cfg.Gateway.Hurry()
	} else {
		m.owe(deployment, h.revision)
	}
}

// revise makes a new plan if the old one no longer fits, or leaves requests waiting. Otherwise nothing moves.
func (p *plan) revise(parties []*member, uses []*use, total int) {
	fits := total == p.total && slices.Equal(parties, p.parties)
	needs, need, queued, unserved := make([]int, len(uses)), 0, false, false
	for i, u := range uses {
		needs[i] = u.Demand.Open
		need, queued = need+needs[i], queued || u.Demand.Queued > 0
		unserved = unserved || (fits && p.starves(i, u))
	}
	if due := queued && (need <= total || (!unserved && time.Since(p.made) >= turnLength)); fits && !due {
		return
	}
	if p.scarce = need > total; p.scarce {
		// Steps of the golden ratio spread evenly, so over time each gateway gets its exact fraction of a slot.
		_, p.turn = math.Modf(p.turn + math.Phi)
	}
	p.parties, p.targets, p.total, p.made = parties, apportion(total, needs, p.turn), total, time.Now()
}

// starves reports whether a gateway has requests waiting, none running, and none of the slots that are due to it.
func (p *plan) starves(i int, u *use) bool {
	return p.targets[i] > 0 && u.Demand.Queued > 0 && len(u.granted) == 0 && len(u.InFlight) == 0
}

// nextStep returns the targets to move toward now. A gateway that starves while every slot is busy gets the first
// that comes free, and not one chosen beforehand, whose request may last for minutes.
func (p *plan) nextStep(uses []*use) []int {
	for i, u := range uses {
		if p.scarce && p.starves(i, u) {
			only := make([]int, len(uses))
			only[i] = 1
			return only
		}
	}
	return p.targets
}

// apportion divides slots in proportion to need. If there are enough, each gets what it needs, and a part of the rest.
func apportion(total int, needs []int, turn float64) []int {
	targets, weights, weight := slices.Clone(needs), slices.Clone(needs), 0
	for _, need := range needs {
		weight += need
	}
	if weight > total {
		clear(targets)
	} else {
		total, weight = total-weight, weight+len(needs)
		for i := range weights {
			weights[i]++
		}
	}
	// Rounding the running sum keeps the total exact: 1 slot over needs of 3 and 1 goes to the first for 3 turns in 4.
	sum, given := 0, 0
	for i, w := range weights {
		sum += w
		upTo := min(int(float64(total)*float64(sum)/float64(weight)+turn), total)
		targets[i], given = targets[i]+upTo-given, upTo
	}
	return targets
}

// allot returns each gateway's slots by replica, as near to its target as is safe now.
func allot(d gateway.Deployment, uses []*use, targets []int) []map[string]int {
	slots, surplus := make([]map[string]int, len(uses)), make([]int, len(uses))
	for i := range uses {
		slots[i], surplus[i] = map[string]int{}, -targets[i]
	}
	free := map[string]int{}
	for _, r := range d.Replicas {
		left := d.MaxConcurrency
		free[r.ID] = left
		for i, u := range uses {
			if n := min(u.granted[r.ID], left); n > 0 {
				slots[i][r.ID], left, surplus[i] = n, left-n, surplus[i]+n
			}
			free[r.ID] -= u.holds(r.ID)
		}
	}

	for i, u := range uses {
		own := slots[i]
		giveUp := func(replica string, keep int) bool {
			if own[replica] <= keep {
				return false
			}
			if own[replica]--; own[replica] == 0 {
				delete(own, replica)
			}
			return true
		}
		// Idle slots go first, as they can be handed on at once.
		left := deal(d.Replicas, surplus[i], func(replica string) bool { return giveUp(replica, u.InFlight[replica]) })
		deal(d.Replicas, left, func(replica string) bool { return giveUp(replica, 0) })

		deal(d.Replicas, -surplus[i], func(replica string) bool {
			switch {
			case own[replica] < u.holds(replica) && free[replica] >= 0: // one that it has not given up yet
			case free[replica] > 0:
				free[replica]--
			default:
				return false
			}
			own[replica]++
			return true
		})
	}
	return slots
}

// deal goes round the replicas until move has worked n times or works for none, and returns how many are left.
func deal(replicas []gateway.Replica, n int, move func(replica string) bool) int {
	for moved := true; moved && n > 0; {
		moved = false
		for _, r := range replicas {
			if n > 0 && move(r.ID) {
				n, moved = n-1, true
			}
		}
	}
	return n
}

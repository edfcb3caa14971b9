package relay

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ebb-serving/terraform-provider-ebb/controller/agent/wire"
	"github.com/ebb-serving/terraform-provider-ebb/controller/auth"
	"github.com/ebb-serving/terraform-provider-ebb/controller/gateway"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/controller/wakeup"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// retryPause is the wait before the next try to reach a leader.
const retryPause = 100 * time.Millisecond

// Follower keeps a gateway in step with the leader. Set its exported fields before use.
type Follower struct {
	Gateway *gateway.Gateway
	Dialer  *Dialer
	Self    store.Gateway
	Keys    *auth.Authenticator
	Ready   func() // called when the table is whole
	Log     *slog.Logger

	at       atomic.Pointer[position]
	sequence uint64
	heard    time.Time
	wanted   map[ebb.Name]bool // wakes that no leader has confirmed
}

// Run follows whichever controller next returns, until ctx ends. After each failure it asks next again.
// It returns an error if it is refused before it ever had routes, as waiting would not help.
func (f *Follower) Run(ctx context.Context, next func() wire.Peer) error {
	f.at.CompareAndSwap(nil, new(position))
	f.heard = time.Now()
	for complaint := ""; ; {
		leader, before := next(), f.heard
		err := f.follow(ctx, leader)
		if ctx.Err() != nil {
			return nil //nolint:nilerr // the call was only cut short
		}
		code := ebb.CodeOf(err)
		if refused := code == ebb.Unauthenticated || code == ebb.PermissionDenied || wire.IsMismatch(err); refused && f.at.Load().Session == "" {
			return fmt.Errorf("the controller at %s refuses this gateway: %w", leader.URL, err)
		}
		if f.heard != before {
			complaint = ""
		}
		if time.Since(f.heard) >= silence {
			f.Gateway.StandAlone()
			if complaint != string(code) {
				complaint = string(code)
				f.Log.Warn("no leader is heard from, so the last routes stay in force", "controller", leader.URL, "error", err)
			}
		}
		if !wakeup.Sleep(ctx, retryPause) {
			return nil
		}
	}
}

// follow reports to one controller and polls it, until either fails.
func (f *Follower) follow(ctx context.Context, leader wire.Peer) error {
	if leader.URL == "" {
		return ebb.Errorf(ebb.Unavailable, "no controller leads")
	}
	if err := f.report(ctx, leader, true); err != nil {
		return err
	}
	f.Dialer.follow(leader)
	group, ctx := errgroup.WithContext(ctx)
	applied := make(chan struct{}, 1)
	group.Go(func() error {
		for pace(ctx, f.Gateway.Urgent(), applied) {
			if err := f.report(ctx, leader, false); err != nil {
				return err
			}
			f.Keys.Confirm() // the poll beside this has not failed, so no change is missing
		}
		return nil
	})
	group.Go(func() error {
		for {
			if err := f.poll(ctx, leader); err != nil {
				return err
			}
			wakeup.Nudge(applied)
		}
	})
	return group.Wait()
}

func (f *Follower) report(ctx context.Context, leader wire.Peer, whole bool) error {
	f.sequence++
	r := report{Gateway: f.Self, Sequence: f.sequence, Whole: whole, At: *f.at.Load()}
	r.Uses = f.Gateway.TakeUses(whole)
	if f.wanted == nil {
		f.wanted = map[ebb.Name]bool{}
	}
	for name, use := range r.Uses {
		if use.Wanted = use.Wanted || f.wanted[name]; use.Wanted {
			r.Uses[name], f.wanted[name] = use, true
		}
	}
	ctx, cancel := context.WithTimeout(ctx, silence)
	defer cancel()
	_, err := reportCall.Call(ctx, leader, r)
	if err == nil {
		f.heard, f.wanted = time.Now(), nil
	}
	return err
}

func (f *Follower) poll(ctx context.Context, leader wire.Peer) error {
	ctx, cancel := context.WithTimeout(ctx, 2*longPoll)
	defer cancel()
	u, err := pollCall.Call(ctx, leader, poll{Boot: f.Self.Boot, At: *f.at.Load(), PublicKey: f.Dialer.pass.Request()})
	if err == nil && u.Pass != nil {
		err = f.Dialer.pass.Accept(*u.Pass)
	}
	if err == nil {
		f.apply(u)
	}
	return err
}

// apply goes in an order that leaves a request somewhere to go at every step.
func (f *Follower) apply(u update) {
	if u.Keys != nil {
		f.Keys.Set(*u.Keys)
	}
	if u.Doors != nil {
		f.Dialer.SetDoors(*u.Doors)
	}
	listed := map[ebb.Name]bool{}
	setDeployments := func(retired bool) {
		for _, d := range u.Deployments {
			if listed[d.Name] = true; d.Retired == retired {
				f.Gateway.SetDeployment(d)
			}
		}
	}
	setDeployments(false)
	for _, e := range u.Endpoints {
		listed[e.Name] = true
		f.Gateway.SetEndpoint(e)
	}
	setDeployments(true)
	for _, name := range u.Removed {
		f.Gateway.RemoveEndpoint(name)
		f.Gateway.RemoveDeployment(name)
	}
	if u.Whole {
		f.Gateway.Retain(func(name ebb.Name) bool { return listed[name] })
		f.Ready()
	}
	f.at.Store(&u.At)
}

// Leave tells the leader that the gateway serves nothing more, so that no drain waits for it. Run must have returned.
func (f *Follower) Leave(ctx context.Context, leader wire.Peer) error {
	ctx, cancel := context.WithTimeout(ctx, silence)
	defer cancel()
	_, err := reportCall.Call(ctx, leader, report{Gateway: f.Self, Leaving: true})
	return err
}

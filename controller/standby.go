package controller

import (
	"cmp"
	"context"
	"net/url"
	"sync"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/agent/wire"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/controller/wakeup"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// standBy follows the leader until this controller gets the lease, which it returns with the time of asking.
// The lease is nil if running has ended.
func (c *controller) standBy(running, exiting context.Context) (*store.Lease, time.Time) {
	following, cancel := context.WithCancel(running)
	var tasks sync.WaitGroup
	defer tasks.Wait()
	defer cancel()
	follow := sync.OnceFunc(func() { tasks.Go(func() { c.follow(following) }) })

	for failing, tick := false, time.Tick(electionPeriod); ; {
		var err error
		if asked := time.Now(); exiting.Err() == nil {
			var lease *store.Lease
			if lease, err = c.acquire(running); lease != nil {
				return lease, asked
			}
		}
		if err == nil {
			err = c.findLeader(running)
		}
		if err != nil && !failing && running.Err() == nil {
			c.cfg.Log.Error("cannot find out who leads", "error", err)
		}
		failing = err != nil
		follow()

		select {
		case <-tick:
		case <-running.Done():
			return nil, time.Time{}
		}
	}
}

// bowOut sees to it that no leader waits for this controller's gateway, which serves nothing more. The record goes
// first: whoever takes the lease after that never hears of it, and whoever has it by then is told.
func (c *controller) bowOut(ctx context.Context) {
	if c.cfg.alone() || !c.isReady() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, leaseTime/2)
	defer cancel()
	tell := func() error {
		err := c.db.Write(ctx, func(tx *store.Tx) error { return store.Gateways.Delete(tx, ebb.Name(c.follower.Self.Boot)) })
		_, led, leaderErr := c.db.Leader(ctx)
		if err = cmp.Or(err, leaderErr); err != nil || !led {
			return err
		}
		return cmp.Or(c.findLeader(ctx), c.follower.Leave(ctx, c.leaderPeer()))
	}
	// A new leader takes a moment to open, and to learn of this controller's token.
	for tick := time.Tick(electionPeriod); ; <-tick {
		if err := tell(); err == nil {
			return
		} else if ctx.Err() != nil {
			c.cfg.Log.Warn(unheardLeaving, "error", err)
			return
		}
	}
}

// findLeader points this controller at the one that holds the lease.
func (c *controller) findLeader(ctx context.Context) error {
	holder, found, err := c.db.Leader(ctx)
	if err != nil || !found || holder.ID == c.holder.ID {
		return err
	}
	if err := c.tokens.Enrol(ctx, c.holder.ID, c.peers.token); err != nil {
		return err
	}
	if known := c.role.Load().leader; known != nil && known.String() == holder.URL {
		return nil
	}
	leader, err := url.Parse(holder.URL)
	if err != nil {
		return err
	}
	c.setRole(&role{leader: leader})
	c.cfg.Log.Info("standing by", "leader", holder.URL)
	return nil
}

func (c *controller) leaderPeer() wire.Peer { return c.peers.peer(c.role.Load().leader) }

// follow keeps the gateway in step until ctx ends. A refusal may pass: the leader learns of a new token a moment late,
// and one of another release may be the next to be upgraded.
func (c *controller) follow(ctx context.Context) {
	var tidying sync.WaitGroup
	defer tidying.Wait()
	tidying.Go(func() { c.keepTidy(ctx) })
	for refusals := 1; ; refusals++ {
		err := c.follower.Run(ctx, c.leaderPeer)
		if refusals == 8 && err != nil {
			c.cfg.Log.Error("cannot follow the leader", "error", err)
		}
		if !wakeup.Sleep(ctx, electionPeriod) {
			return
		}
	}
}

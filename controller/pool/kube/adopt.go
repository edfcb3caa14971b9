package kube

import (
	"net"
	"sync"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const (
	adoptPeriod = time.Second
	// searchPatience is how long a cluster that does not answer is asked for strays. Its pool may be out of use.
	searchPatience = time.Hour
)

// adopt gives each recorded replica its place, and looks for Pods wherever a replica or a pool is.
func (p *Pool) adopt() {
	recorded := map[ebb.Cluster][]*replica{}
	for _, settings := range p.cfg.Pools {
		if place := settings.Cluster(); place != nil {
			recorded[*place] = nil
		}
	}
	p.mu.Lock()
	for _, record := range p.cfg.Replicas {
		if place := record.Cluster; place != nil {
			r := p.add(record.ID, record.Pool, *place)
			r.feed.Update(func(s *pool.Status) { *s = lastKnown(record) })
			recorded[*place] = append(recorded[*place], r)
		}
	}
	var tried sync.WaitGroup
	for place, replicas := range recorded {
		c := p.enter(place)
		tried.Add(1)
		p.spawn(func() {
			c.adopt(replicas, sync.OnceFunc(tried.Done))
			p.mu.Lock()
			defer p.mu.Unlock()
			p.leave(c)
		})
	}
	p.mu.Unlock()
	tried.Wait()

	p.mu.Lock()
	defer p.mu.Unlock()
	p.opened = true
}

// lastKnown is a replica's status until its cluster answers. Its witness keeps requests from a Pod that has taken its address.
func lastKnown(record ebb.Replica) pool.Status {
	ip, _, err := net.SplitHostPort(record.PodAddress)
	if err != nil {
		// As unhealthy it gets no requests and is not replaced. As starting it would be overdue.
		return pool.Status{Phase: pool.Unhealthy, HostTime: record.StartTime}
	}
	return pool.Status{Phase: pool.Ready, HostTime: record.StartTime, Address: record.PodAddress, Witness: witnessAt(ip)}
}

// adopt keeps trying until the cluster has said which of the replicas it has. Only then is any taken for gone.
func (c *cluster) adopt(replicas []*replica, tried func()) {
	defer tried()
	var warn sync.Once
	for began := time.Now(); ; {
		err := c.sync(c.ctx)
		if err != nil && c.ctx.Err() == nil && len(replicas) > 0 {
			warn.Do(func() {
				c.pool.cfg.Log.Warn("going by the replicas' records until their cluster answers", "namespace", c.place.Namespace, "error", err)
			})
		}
		for _, r := range replicas {
			r.sought(err)
		}
		if err == nil || (len(replicas) == 0 && (pool.IsUnfit(err) || time.Since(began) > searchPatience)) {
			return
		}
		tried()
		select {
		case <-time.After(adoptPeriod):
		case <-c.ctx.Done():
			return
		}
	}
}

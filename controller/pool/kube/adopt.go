package kube

import (
	"sync"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const adoptPeriod = time.Second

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
			// As unhealthy it gets no requests and is not replaced. As starting it would be overdue.
			r.feed.Update(func(s *pool.Status) { s.Phase, s.HostTime = pool.Unhealthy, record.StartTime })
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
}

// adopt keeps trying until the cluster has said which of the replicas it has. Only then is any taken for gone.
func (c *cluster) adopt(replicas []*replica, tried func()) {
	defer tried()
	for {
		err := c.sync(c.ctx)
		for _, r := range replicas {
			r.sought(err)
		}
		if err == nil || len(replicas) == 0 {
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

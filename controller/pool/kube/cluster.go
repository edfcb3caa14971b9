package kube

import (
	"context"
	"strings"
	"sync"

	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// cluster follows the installation's Pods in one namespace, for as long as a replica is there.
type cluster struct {
	pool  *Pool
	place ebb.Cluster

	ctx    context.Context // ends when the last user leaves
	cancel context.CancelFunc
	users  int // guarded by Pool.mu

	mu        sync.Mutex // guards the rest. The client and pods never change once they are set.
	client    client
	pods      *informer
	exporters map[query]*informer
}

// enter returns the cluster at a place, which stays in use until leave. The caller of either holds p.mu.
func (p *Pool) enter(place ebb.Cluster) *cluster {
	c := p.clusters[place]
	if c == nil {
		c = &cluster{pool: p, place: place, exporters: map[query]*informer{}}
		c.ctx, c.cancel = context.WithCancel(p.ctx)
		p.clusters[place] = c
	}
	c.users++
	return c
}

func (p *Pool) leave(c *cluster) {
	if c.users--; c.users == 0 {
		c.cancel()
		delete(p.clusters, c.place)
	}
}

// sync returns once every Pod that was there has been seen. Its errors are refusals. The client is set if it succeeds.
func (c *cluster) sync(ctx context.Context) error {
	if err := c.follow(); err != nil {
		return pool.Unfit("%v", err)
	}
	if err := c.pods.await(ctx); err != nil {
		return refusal(err)
	}
	return nil
}

func (c *cluster) follow() (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pods != nil {
		return nil
	}
	if c.client, err = connect(c.place); err != nil {
		return err
	}
	pods := query{namespace: c.place.Namespace, resource: "pods", labels: InstallationLabel + "=" + c.pool.cfg.Installation}
	warnings := query{namespace: c.place.Namespace, resource: "events", fields: "type=Warning,involvedObject.kind=Pod"}
	c.pods = startInformer(c, pods, &core.Pod{}, c.podChanged)
	startInformer(c, warnings, &core.Event{}, c.warned)
	return nil
}

// exporterPods returns the informer of dcgm-exporter's Pods.
func (c *cluster) exporterPods(e ebb.DCGMExporter) *informer {
	q := query{namespace: e.Namespace, resource: "pods", labels: labels.Set(e.Labels).String()}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.exporters[q] == nil {
		c.exporters[q] = startInformer(c, q, &core.Pod{}, nil)
	}
	return c.exporters[q]
}

func (c *cluster) podChanged(pod *core.Pod, gone bool) {
	p, id := c.pool, pod.Labels[ReplicaLabel]
	if pod.Name != p.podName(id) {
		return // a copy, such as kubectl debug makes, has the labels too
	}
	p.mu.Lock()
	r, abandoned, stray := p.replicas[id], p.abandoned[id], false
	switch {
	case r == nil && !gone && !abandoned && c.ctx.Err() == nil:
		r = p.add(id, pod.Labels[PoolLabel], c.place)
		r.unrecorded, stray = true, p.opened && pod.DeletionTimestamp == nil
	case r != nil && gone && r.unrecorded:
		p.drop(r) // nobody is going to release it
	}
	p.mu.Unlock()

	switch {
	case r != nil:
		if r.observe(pod, gone); stray {
			p.spawn(func() { p.reap(r) })
		}
	case abandoned && !gone && pod.DeletionTimestamp == nil:
		p.spawn(func() {
			if _, err := c.client.delete(p.ctx, pod.Name, 1); err != nil {
				p.cfg.Log.Warn("cannot delete a Pod whose launch failed", "pod", pod.Name, "error", err)
			}
		})
	}
}

func (c *cluster) warned(event *core.Event, gone bool) {
	id, ours := strings.CutPrefix(event.InvolvedObject.Name, c.pool.podName(""))
	if r := c.pool.find(id); ours && r != nil && !gone {
		r.note(func() { r.warnings.add(event) })
	}
}

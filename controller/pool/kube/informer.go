package kube

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// query selects the objects that an informer follows.
type query struct {
	namespace, resource string
	labels, fields      string
}

// informer keeps a copy of some objects. While the cluster cannot be reached, it keeps the last that it saw.
type informer struct {
	cache.Indexer
	controller cache.Controller

	paged chan struct{} // signalled by each page of a list

	mu     sync.Mutex    // guards err
	err    error         // of the latest list, if that failed
	failed chan struct{} // closed when one first does
}

// byNode is the index of Pods by the name of their node.
const byNode = "node"

// listThenWatch turns off the streamed first list, which retries a refused connection without telling anyone.
type listThenWatch struct{ *cache.ListWatch }

func (listThenWatch) IsWatchListSemanticsUnSupported() bool { return true }

// startInformer starts one that runs while the cluster is in use. It calls changed, which may be nil, for one object at a time.
func startInformer[T runtime.Object](c *cluster, q query, kind T, changed func(object T, gone bool)) *informer {
	i := &informer{paged: make(chan struct{}, 1), failed: make(chan struct{})}
	source := cache.NewFilteredListWatchFromClient(c.client.rest, q.resource, q.namespace, func(o *meta.ListOptions) {
		o.LabelSelector, o.FieldSelector = q.labels, q.fields
		if !o.Watch && o.ResourceVersion == "0" {
			o.ResourceVersion = "" // a stale copy could lack a new Pod, which would be taken for gone
		}
	})
	report := func(ctx context.Context, err error) {
		if err != nil && ctx.Err() == nil {
			c.pool.cfg.Log.Warn("cannot follow a cluster", "namespace", q.namespace, "resource", q.resource, "error", err)
		}
	}
	list, follow, fail := source.ListWithContextFunc, source.WatchFuncWithContext, sync.OnceFunc(func() { close(i.failed) })
	source.WatchFuncWithContext = func(ctx context.Context, o meta.ListOptions) (watch.Interface, error) {
		changes, err := follow(ctx, o)
		report(ctx, err)
		return changes, err
	}
	source.ListWithContextFunc = func(ctx context.Context, o meta.ListOptions) (runtime.Object, error) {
		objects, err := list(ctx, o)
		report(ctx, err)
		i.mu.Lock()
		defer i.mu.Unlock()
		if i.err = err; err != nil {
			fail()
		} else if len(i.paged) == 0 {
			i.paged <- struct{}{}
		}
		return objects, err
	}
	tell := func(object any, gone bool) {
		if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
			object = missed.Obj
		}
		if typed, ok := object.(T); ok && changed != nil {
			changed(typed, gone)
		}
	}
	store, controller := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: listThenWatch{source}, ObjectType: kind, Transform: slim, Indexers: cache.Indexers{byNode: nodeOf},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(object any) { tell(object, false) },
			UpdateFunc: func(_, object any) { tell(object, false) },
			DeleteFunc: func(object any) { tell(object, true) },
		},
	})
	i.Indexer, i.controller = store.(cache.Indexer), controller
	c.pool.spawn(func() { controller.RunWithContext(c.ctx) })
	return i
}

// slim drops most of what is never read, which is most of a Pod.
func slim(object any) (any, error) {
	if o, ok := object.(meta.Object); ok {
		o.SetManagedFields(nil)
	}
	if pod, ok := object.(*core.Pod); ok {
		pod.Spec = core.PodSpec{NodeName: pod.Spec.NodeName, ActiveDeadlineSeconds: pod.Spec.ActiveDeadlineSeconds, SchedulingGates: pod.Spec.SchedulingGates}
	}
	return object, nil
}

func nodeOf(object any) ([]string, error) {
	if pod, ok := object.(*core.Pod); ok {
		return []string{pod.Spec.NodeName}, nil
	}
	return nil, nil
}

// silence is how long a cluster may say nothing before those who wait for it, such as a starting controller, go on.
const silence = 5 * time.Second

var errSilent = errors.New("it has not answered")

// await waits until the first list has been passed on, for as long as its pages keep coming.
func (i *informer) await(ctx context.Context) error {
	for !i.controller.HasSynced() {
		select {
		case <-i.controller.HasSyncedChecker().Done():
			return nil
		case <-i.paged:
			continue
		case <-i.failed:
		case <-time.After(silence):
		case <-ctx.Done():
		}
		return i.problem()
	}
	return nil
}

func (i *informer) problem() error {
	i.mu.Lock()
	defer i.mu.Unlock()
	return cmp.Or(i.err, errSilent)
}

//go:build cluster

package kube_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// BenchmarkStart times a replica from its launch until it is ready, with its images on the node.
func BenchmarkStart(b *testing.B) {
	s := open(b)
	s.run(running("first"), pool.Ready)
	for b.Loop() {
		s.run(running(randomName()), pool.Ready)
	}
}

// BenchmarkManyPods times launching, adopting and stopping Pods that get no node.
func BenchmarkManyPods(b *testing.B) {
	for _, n := range []int{100, 1000} {
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			s := open(b)
			s.settings.NodeSelector = ebb.Labels{"zone": "nowhere"}
			timed := func(unit string, step func()) {
				start := time.Now()
				step()
				b.ReportMetric(time.Since(start).Seconds(), unit)
			}
			forAll := func(call func(ctx context.Context, id string) error) {
				group, ctx := errgroup.WithContext(b.Context())
				for i := range n {
					group.Go(func() error { return call(ctx, strconv.Itoa(i)) })
				}
				rigtest.Must(0, group.Wait())(b)
			}
			for b.Loop() {
				timed("launch-s", func() { forAll(func(ctx context.Context, id string) error { return s.Launch(ctx, running(id)) }) })
				timed("adopt-s", func() { s.reopen() })
				if found := rigtest.Must(s.List(b.Context()))(b); len(found) != n {
					b.Fatalf("it adopted %d", len(found))
				}
				timed("stop-s", func() {
					forAll(func(ctx context.Context, id string) error {
						_, err := s.Stop(ctx, id, 0)
						return err
					})
				})
			}
		})
	}
}

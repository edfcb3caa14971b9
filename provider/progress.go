package provider

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/terraform-plugin-log/tflog"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const progressPeriod = 3 * time.Second

// logProgress logs how a resource is getting on, whenever that changes, until stop is called.
// The log is a provider's only way to speak during an apply.
func logProgress[T any](ctx context.Context, c *client.Client, name ebb.Name, describe func(T) string) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for last, tick := "", time.Tick(progressPeriod); ; {
			select {
			case <-ctx.Done():
				return
			case <-tick:
			}
			// An error that matters ends the wait itself.
			if current, err := client.Get[T](ctx, c, name); err == nil && describe(current) != last {
				last = describe(current)
				tflog.Info(ctx, last, map[string]any{"id": name})
			}
		}
	})
	return func() {
		cancel()
		watcher.Wait()
	}
}

package rigtest

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Callers is how many predictions Load keeps going at once.
const Callers = 3

// Load makes predictions until the function that it returns is called. That lets some more through first, and returns
// the process IDs that answered. It fails the test if more predictions have failed than are allowed to.
func (a *API) Load(endpoint ebb.Name) (finish func(allowed int) []int) {
	ctx, cancel := context.WithTimeout(a.t.Context(), 2*Patience)
	var callers sync.WaitGroup
	var sent atomic.Int64
	var mu sync.Mutex
	var failures []error
	seen := map[int]bool{}
	for range Callers {
		callers.Go(func() {
			for tick := time.Tick(5 * time.Millisecond); ctx.Err() == nil; <-tick {
				server, err := a.TryAsk(endpoint)
				sent.Add(1)
				mu.Lock()
				if err == nil {
					seen[server.PID] = true
				} else {
					failures = append(failures, err)
				}
				mu.Unlock()
			}
		})
	}
	a.t.Cleanup(callers.Wait)
	awaitMore := func() {
		enough := sent.Load() + 30
		Eventually(a.t, func() error {
			if sent.Load() < enough {
				return errors.New("predictions have stopped")
			}
			return nil
		})
	}
	awaitMore()
	return func(allowed int) []int {
		a.t.Helper()
		defer cancel()
		awaitMore()
		cancel()
		callers.Wait()
		if len(failures) > allowed {
			a.t.Errorf("%d of %d predictions failed, the first with: %v", len(failures), sent.Load(), failures[0])
		}
		return slices.Sorted(maps.Keys(seen))
	}
}

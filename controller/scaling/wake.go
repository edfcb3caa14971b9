package scaling

import (
	"fmt"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Wake is an operator's call for the deployment to be up. It counts as traffic, but not toward any rate.
func (s *Scaler) Wake(now time.Time, settings ebb.Scaling) {
	s.busyTime = now
	if !s.memory.ZeroSince.IsZero() {
		s.Started(now)
		s.window.clear()
		s.recommend(now, recommendation{count: settings.Initial(), reason: fmt.Sprintf("a wake was asked for, and starts %d", settings.Initial())})
	}
}

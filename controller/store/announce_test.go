package store

import (
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

func TestAnnouncementWakesOnlyThoseWhoWaitForIt(t *testing.T) {
	var a announcer
	woke := func(c <-chan struct{}) bool {
		select {
		case <-c:
			return true
		default:
			return false
		}
	}
	mine, other, every := a.AnnouncedFor("operations/1"), a.AnnouncedFor("operations/2"), a.Announced()
	a.announce([]ebb.Name{"operations/1"})
	if later := a.AnnouncedFor("operations/1"); !woke(mine) || !woke(every) || woke(other) || woke(later) {
		t.Errorf("woke: mine %v, every %v, other %v, later %v", woke(mine), woke(every), woke(other), woke(later))
	}
}

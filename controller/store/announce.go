package store

import (
	"hash/crc32"

	"github.com/ebb-serving/terraform-provider-ebb/controller/wakeup"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// announcer wakes those who wait for this process to finish an operation, or to submit, cancel or end a batch job.
type announcer struct {
	anything wakeup.Bell
	// Names share a fixed number of bells, so a wait that is given up leaves nothing behind.
	byName [1024]wakeup.Bell
}

// Announced returns a channel that is closed at the next announcement.
func (a *announcer) Announced() <-chan struct{} { return a.anything.Next() }

// AnnouncedFor is Announced for one operation or job, so that hundreds of waits do not all wake for each other's.
// It is now and then closed for another one too.
func (a *announcer) AnnouncedFor(name ebb.Name) <-chan struct{} { return a.bell(name).Next() }

func (a *announcer) bell(name ebb.Name) *wakeup.Bell {
	return &a.byName[crc32.ChecksumIEEE([]byte(name))%uint32(len(a.byName))]
}

func (a *announcer) announce(names []ebb.Name) {
	for _, name := range names {
		a.bell(name).Ring()
		a.anything.Ring()
	}
}

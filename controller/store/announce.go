package store

import (
	"hash/crc32"
	"sync"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// announcer wakes those who wait for this process to finish an operation, or to submit, cancel or end a batch job.
type announcer struct {
	mu       sync.Mutex // guards the channels, each of which is nil while nobody waits on it
	anything chan struct{}
	// Names share a fixed number of channels, so a wait that is given up leaves nothing behind.
	byName [1024]chan struct{}
}

// Announced returns a channel that is closed at the next announcement.
func (a *announcer) Announced() <-chan struct{} { return a.listen(&a.anything) }

// AnnouncedFor is Announced for one operation or job, so that hundreds of waits do not all wake for each other's.
// It is now and then closed for another one too.
func (a *announcer) AnnouncedFor(name ebb.Name) <-chan struct{} { return a.listen(a.slot(name)) }

func (a *announcer) slot(name ebb.Name) *chan struct{} {
	return &a.byName[crc32.ChecksumIEEE([]byte(name))%uint32(len(a.byName))]
}

func (a *announcer) listen(slot *chan struct{}) <-chan struct{} {
	a.mu.Lock()
	defer a.mu.Unlock()
	if *slot == nil {
		*slot = make(chan struct{})
	}
	return *slot
}

func (a *announcer) announce(names []ebb.Name) {
	for _, name := range names {
		a.wake(a.slot(name))
		a.wake(&a.anything)
	}
}

func (a *announcer) wake(slot *chan struct{}) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if *slot != nil {
		close(*slot)
		*slot = nil
	}
}

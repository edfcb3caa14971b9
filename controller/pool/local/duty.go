package local

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/gpu"
	"github.com/ebb-serving/terraform-provider-ebb/controller/wakeup"
)

const (
	// dutyPoll is about as short as the driver's own measuring period, so that little of the time goes unseen.
	dutyPoll = 200 * time.Millisecond
	// dutyStale is how long the driver may stay silent before what it said last no longer counts.
	dutyStale = 5 * time.Second
)

// dutyMeter averages the utilisation of a replica's GPUs. The driver's figure covers only the last moment, so one
// look a tick would take a server that works in bursts for either idle or full.
type dutyMeter struct {
	mu    sync.Mutex
	sum   float64 // of the readings since the last take
	count int

	latest float64
	err    error // of the latest reading
	time   time.Time
}

// follow reads the GPUs until ctx ends.
func (m *dutyMeter) follow(ctx context.Context, driver gpu.Driver, uuids []string) {
	for range wakeup.Every(ctx, dutyPoll) {
		m.add(meanUtilisation(driver, uuids))
	}
}

func meanUtilisation(driver gpu.Driver, uuids []string) (float64, error) {
	sum := 0.0
	for _, uuid := range uuids {
		percent, err := driver.Utilisation(uuid)
		if err != nil {
			return 0, err
		}
		sum += percent
	}
	return sum / float64(len(uuids)), nil
}

func (m *dutyMeter) add(percent float64, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.latest, m.err, m.time = percent, err, time.Now()
	if err == nil {
		m.sum, m.count = m.sum+percent, m.count+1
	}
}

// take returns the mean since it was last called.
func (m *dutyMeter) take() (float64, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	sum, count := m.sum, m.count
	m.sum, m.count = 0, 0
	switch {
	case time.Since(m.time) > dutyStale:
		return 0, errors.New("NVIDIA's driver has not answered")
	case m.err != nil || count == 0:
		return m.latest, m.err
	}
	return sum / float64(count), nil
}

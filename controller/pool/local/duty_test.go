package local

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/gpu"
)

// scripted is a driver whose utilisation depends on the time since it was first followed.
type scripted struct {
	gpu.Driver
	start time.Time
	read  func(uuid string, elapsed time.Duration) (float64, error)
}

func (s scripted) Utilisation(uuid string) (float64, error) { return s.read(uuid, time.Since(s.start)) }

// follow returns a function that lets time pass and takes a sample.
func follow(t *testing.T, read func(string, time.Duration) (float64, error), uuids ...string) func(time.Duration) (float64, error) {
	var m dutyMeter
	go m.follow(t.Context(), scripted{start: time.Now(), read: read}, uuids)
	time.Sleep(dutyPoll / 2)
	_, _ = m.take()
	return func(d time.Duration) (float64, error) {
		time.Sleep(d)
		return m.take()
	}
}

func TestDutyCycleIsTheMeanOverTheIntervalAndTheReplicasGPUs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		after := follow(t, func(uuid string, elapsed time.Duration) (float64, error) {
			if uuid == "a" && (elapsed <= 6*time.Second || elapsed > 30*time.Second) {
				return 100, nil
			}
			return 0, nil
		}, "a", "b")
		for i, step := range []struct {
			wait time.Duration
			want float64
		}{{15 * time.Second, 20}, {15 * time.Second, 0}, {time.Second, 50}, {0, 50}} {
			if got, err := after(step.wait); got != step.want || err != nil {
				t.Errorf("sample %d is %v, %v; want %v", i, got, err, step.want)
			}
		}
	})
}

func TestDutyCycleIsUnknownWhileTheDriverFailsOrHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lost := errors.New("GPU is lost")
		after := follow(t, func(_ string, elapsed time.Duration) (float64, error) {
			if elapsed > 31*time.Second {
				<-t.Context().Done()
			}
			if elapsed > 10*time.Second && elapsed < 20*time.Second {
				return 0, lost
			}
			return 80, nil
		}, "a")
		if _, err := after(15 * time.Second); !errors.Is(err, lost) {
			t.Errorf("a lost GPU gave %v", err)
		}
		if got, err := after(15 * time.Second); got != 80 || err != nil {
			t.Errorf("failed readings must not count as idle: got %v, %v", got, err)
		}
		if got, err := after(15 * time.Second); err == nil {
			t.Errorf("a silent driver gave %v", got)
		}
	})
}

package signals_test

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/scaling"
	"github.com/ebb-serving/terraform-provider-ebb/controller/signals"
	"github.com/ebb-serving/terraform-provider-ebb/controller/signals/pubsubtest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// watchQueue returns a fake subscription, and a function that reads its backlog for so many workers.
func watchQueue(t *testing.T, period string) (*pubsubtest.Server, func(workers int) scaling.Reading) {
	queue := pubsubtest.Start(t)
	for _, entry := range queue.Env() {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
	t.Setenv(signals.PeriodVariable, period)
	collector := signals.NewCollector(&sampled{})
	return queue, func(workers int) scaling.Reading {
		q := signals.Query{Metrics: []ebb.Metric{pubsubtest.Metric(10)}, Replicas: make([]signals.Replica, workers)}
		return collector.Collect(t.Context(), q)[0]
	}
}

func TestBacklogIsTheNewestFigureAndUnknownOnceStale(t *testing.T) {
	queue, backlog := watchQueue(t, "1ns")
	want(t, backlog(0), "", 0)
	queue.Publish("a", "b", "c")
	want(t, backlog(2), "", 3)
	queue.Set(func(s *pubsubtest.State) { s.Lag = 8 * time.Minute })
	want(t, backlog(2), "", 3)
	queue.Set(func(s *pubsubtest.State) { s.Lag = 11 * time.Minute })
	want(t, backlog(2), `no figure for subscription "jobs" from the last 10m`)
}

func TestDeliveriesToWorkersThatKeepUpCountAsOneMessage(t *testing.T) {
	queue, backlog := watchQueue(t, "1ns")
	for range 2 {
		want(t, backlog(1), "", 0)
		queue.Set(func(s *pubsubtest.State) { s.Deliveries = append(s.Deliveries, time.Now(), time.Now()) })
		want(t, backlog(0), "", 0) // with no workers they were somebody else's, and must not wake
		want(t, backlog(1), "", 1)
	}
}

func TestIncompleteAnswerIsNotTakenForIdleness(t *testing.T) {
	queue, backlog := watchQueue(t, "1ns")
	queue.Set(func(s *pubsubtest.State) {
		s.Deliveries, s.Unreachable = []time.Time{time.Now()}, []string{"us-central1"}
	})
	want(t, backlog(1), "gives an incomplete answer")
	queue.Publish("a")
	want(t, backlog(1), "", 1)
}

func TestMonitoringIsAskedOnceAPeriodEvenWhenItFails(t *testing.T) {
	for _, status := range []int{0, http.StatusTooManyRequests} {
		queue, backlog := watchQueue(t, "")
		queue.Set(func(s *pubsubtest.State) { s.Status = status })
		for range 20 {
			backlog(0)
		}
		if queries := queue.State().Queries; queries != 1 {
			t.Errorf("with status %d, 20 ticks made %d queries", status, queries)
		}
	}
}

func TestRefusedBacklogIsUnknownAndSaysWhatToDo(t *testing.T) {
	queue, backlog := watchQueue(t, "1ns")
	for status, problem := range map[int]string{401: "credentials were rejected", 403: "roles/monitoring.viewer", 503: "status 503"} {
		queue.Set(func(s *pubsubtest.State) { s.Status = status })
		first := backlog(1)
		want(t, first, problem)
		if second := backlog(1); second.Problem != first.Problem {
			t.Errorf("the same fault read %q and %q", first.Problem, second.Problem)
		}
	}
	queue.Set(func(s *pubsubtest.State) { s.Status = 0 })
	want(t, backlog(1), "", 0)
}

func TestBadMonitoringSettingsAreNamed(t *testing.T) {
	queue, backlog := watchQueue(t, "soon")
	want(t, backlog(0), `EBB_MONITORING_PERIOD is "soon"`)
	t.Setenv(signals.PeriodVariable, "1ns")
	t.Setenv(signals.URLVariable, queue.Host)
	want(t, backlog(0), "EBB_MONITORING_URL is not an address")
	t.Setenv(signals.URLVariable, "https://"+queue.Host)
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", filepath.Join(t.TempDir(), "missing.json")) // which ends the search there
	want(t, backlog(0), "no usable Google credentials")
}

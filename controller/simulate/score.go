package simulate

import (
	"math"
	"slices"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Result covers the requests that arrived, and the time that passed, after the warm-up.
type Result struct {
	Policy       string  `json:"policy"`
	ReplicaHours float64 `json:"replica_hours"`
	// FloorHours is what the requests would cost if every slot were always busy.
	FloorHours   float64 `json:"floor_hours"`
	Requests     int     `json:"requests"`
	Misses       int     `json:"misses"` // those that waited longer than MaxWait, or were refused
	MissShare    float64 `json:"miss_share"`
	Refused      int     `json:"refused"`
	Waits        Waits   `json:"wait_seconds"`
	Wakes        int     `json:"wakes"`
	Starts       int     `json:"starts"`
	PeakReplicas int     `json:"peak_replicas"`
	Seconds      float64 `json:"seconds"`
	// SecondsAtZero had no replica, and in SecondsCapped the policy wanted more than the maximum.
	SecondsAtZero float64 `json:"seconds_at_zero"`
	SecondsCapped float64 `json:"seconds_capped"`

	slots    int
	replicas []float64 // billed, on average over each of the chart's columns
	missed   []float64 // requests that missed, by the column of their arrival
}

// Waits describes how long the requests that were served had to wait for a slot.
type Waits struct {
	Mean float64 `json:"mean"`
	P50  float64 `json:"p50"`
	P95  float64 `json:"p95"`
	P99  float64 `json:"p99"`
	Max  float64 `json:"max"`
}

// score adds up a Result.
type score struct {
	Result
	warmup, maxWait float64
	columns         columns
	waits           []float64 // those above zero
}

func newScore(trace Trace, cfg Config) *score {
	s := &score{warmup: cfg.Warmup.Seconds(), maxWait: cfg.MaxWait.Seconds(), columns: columnsOf(trace)}
	s.Result = Result{Policy: cfg.Name, slots: cfg.Slots, replicas: make([]float64, s.columns.count), missed: make([]float64, s.columns.count)}
	return s
}

// request scores one that was served after a wait, or refused if the wait is infinite.
func (s *score) request(r Request, wait float64) {
	if r.Time < s.warmup {
		return
	}
	s.Requests++
	s.FloorHours += r.Service / float64(s.slots) / 3600
	if wait > s.maxWait {
		s.Misses++
		s.missed[s.columns.at(r.Time)]++
	}
	if math.IsInf(wait, 1) {
		s.Refused++
	} else if wait > 0 {
		s.waits = append(s.waits, wait)
	}
}

// bill charges for the second that ends now.
func (s *score) bill(now float64, replicas int) {
	if now <= s.columns.seconds() {
		s.replicas[s.columns.at(now-1)] += float64(replicas) / s.columns.width
	}
	if now > s.warmup {
		s.Seconds++
		if replicas == 0 {
			s.SecondsAtZero++
		}
		s.ReplicaHours += float64(replicas) / 3600
		s.PeakReplicas = max(s.PeakReplicas, replicas)
	}
}

func (s *score) scaled(from, to int, limit ebb.Limit) {
	if limit == ebb.LimitMaximum {
		s.SecondsCapped++
	}
	s.Starts += max(to-from, 0)
	if from == 0 && to > 0 {
		s.Wakes++
	}
}

func (s *score) result() Result {
	s.MissShare = float64(s.Misses) / float64(s.Requests)
	slices.Sort(s.waits)
	served := s.Requests - s.Refused
	quantile := func(q float64) float64 {
		if i := int(math.Ceil(q*float64(served))) - 1 - (served - len(s.waits)); i >= 0 {
			return s.waits[i]
		}
		return 0
	}
	s.Waits = Waits{P50: quantile(0.5), P95: quantile(0.95), P99: quantile(0.99), Max: quantile(1)}
	for _, wait := range s.waits {
		s.Waits.Mean += wait / float64(served)
	}
	return s.Result
}

package gateway

import (
	"encoding/json"
	"fmt"
	"math/bits"
	"net/http"
	"time"
)

// Replies counts how a deployment's requests have ended, ever.
type Replies struct {
	Failed  uint64    // with a status of 500 or above
	Refused uint64    // with 429
	Latency Histogram // of those that had a slot: from arrival to the end of the reply
	Wait    Histogram // of the same: in the queue
}

func (r *Replies) count(status int, v visit, took time.Duration) {
	switch {
	case status >= http.StatusInternalServerError:
		r.Failed++
	case status == http.StatusTooManyRequests:
		r.Refused++
	}
	if v.served {
		r.Latency.Add(took)
		r.Wait.Add(v.waited)
	}
}

func (r *Replies) add(other *Replies) {
	r.Failed += other.Failed
	r.Refused += other.Refused
	for i := range r.Latency {
		r.Latency[i] += other.Latency[i]
		r.Wait[i] += other.Wait[i]
	}
}

func (r *Replies) subtract(earlier *Replies) {
	r.Failed -= earlier.Failed
	r.Refused -= earlier.Refused
	for i := range r.Latency {
		r.Latency[i] -= earlier.Latency[i]
		r.Wait[i] -= earlier.Wait[i]
	}
}

// Histogram counts durations in four buckets to each doubling, from 33 µs to over an hour.
// A count may wrap around, which leaves the difference between two readings right.
type Histogram [104]uint32

const grainBits = 15 // the first buckets are 2^15 ns wide

// Add counts one duration.
func (h *Histogram) Add(d time.Duration) {
	grains := uint64(max(d, 0)) >> grainBits
	shift := max(bits.Len64(grains)-3, 0)
	h[min(4*shift+int(grains>>shift), len(h)-1)]++
}

// floor returns the shortest duration that a bucket holds.
func floor(bucket int) time.Duration {
	shift := max(bucket/4-1, 0)
	return time.Duration(bucket-4*shift) << (shift + grainBits)
}

// Quantile returns the duration that this share of the counted ones stay within. It is zero if there are none.
func (h *Histogram) Quantile(share float64) time.Duration {
	var rank float64
	for _, n := range h {
		rank += float64(n)
	}
	rank = rank*share - float64(h[0]) // the first bucket is no time at all, as for a request that did not queue
	for i := 1; i < len(h) && rank > 0; i++ {
		n := float64(h[i])
		if rank <= n {
			return floor(i) + time.Duration(float64(floor(i+1)-floor(i))*rank/n)
		}
		rank -= n
	}
	return 0
}

// MarshalJSON leaves out the empty buckets, which are nearly all of them in a gateway's report.
func (h Histogram) MarshalJSON() ([]byte, error) {
	used := map[int]uint32{}
	for i, n := range h {
		if n > 0 {
			used[i] = n
		}
	}
	return json.Marshal(used)
}

// UnmarshalJSON implements json.Unmarshaler.
func (h *Histogram) UnmarshalJSON(data []byte) error {
	var used map[int]uint32
	if err := json.Unmarshal(data, &used); err != nil {
		return err
	}
	*h = Histogram{}
	for i, n := range used {
		if i < 0 || i >= len(h) {
			return fmt.Errorf("a histogram has no bucket %d", i)
		}
		h[i] = n
	}
	return nil
}

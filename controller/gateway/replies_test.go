package gateway_test

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/gateway"
)

func TestQuantilesOverTwoGatewaysAreWithinAQuarter(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for scale := 200 * time.Microsecond; scale < 5*time.Minute; scale *= 3 {
		var halves [2]gateway.Demand
		took := make([]time.Duration, 1000)
		for i := range took {
			took[i] = scale + time.Duration(random.ExpFloat64()*float64(scale))
			halves[i%2].Replies.Latency.Add(took[i])
		}
		slices.Sort(took)
		sum := halves[0].Plus(halves[1])
		for _, share := range []float64{0.5, 0.95, 0.99} {
			got, want := sum.Replies.Latency.Quantile(share), took[int(share*1000)-1]
			if math.Abs(float64(got-want)) > float64(want)/4 {
				t.Errorf("quantile %v is %s, want about %s", share, got, want)
			}
		}
	}
}

func TestHistogramAtItsEnds(t *testing.T) {
	var h gateway.Histogram
	if got := h.Quantile(0.5); got != 0 {
		t.Errorf("the median of nothing is %s", got)
	}
	for _, d := range []time.Duration{-1, 0, 0, math.MaxInt64} {
		h.Add(d)
	}
	if low, high := h.Quantile(0.75), h.Quantile(1); low != 0 || high < time.Hour {
		t.Errorf("got %s and %s, want no time and over an hour", low, high)
	}
}

func TestHistogramSurvivesItsCountsWrapping(t *testing.T) {
	var before gateway.Demand
	for i := range before.Replies.Latency {
		before.Replies.Latency[i] = math.MaxUint32
	}
	after := before
	after.Replies.Latency.Add(time.Second)
	var want gateway.Histogram
	want.Add(time.Second)
	if got := after.Since(before).Replies.Latency; got != want {
		t.Errorf("got %v, want one count", got)
	}
}

func TestHistogramTravelsWithoutItsEmptyBuckets(t *testing.T) {
	var sent, received gateway.Histogram
	sent.Add(time.Second)
	data, err := json.Marshal(sent)
	if err == nil {
		err = json.Unmarshal(data, &received)
	}
	if err != nil || received != sent || len(data) > 10 {
		t.Errorf("%s gave %v, %v", data, received, err)
	}
	for _, bad := range []string{`{"104": 1}`, `{"-1": 1}`, `[1]`} {
		if json.Unmarshal([]byte(bad), &received) == nil {
			t.Errorf("%s was accepted", bad)
		}
	}
}

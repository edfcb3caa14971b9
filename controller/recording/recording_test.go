package recording

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/gateway"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// The store's part is tested with the loop, in package reconcile.
func TestOnlyWhatCanBePlacedInTimeIsRecorded(t *testing.T) {
	var tape tape
	tape.add(gateway.Demand{Arrivals: 2}, 0, 0)
	tape.add(gateway.Demand{Arrivals: 9, Served: 4, ServiceSeconds: 2, Misses: 1}, 1, 3) // late
	tape.add(gateway.Demand{Unknown: true}, 4, 4)
	tape.add(gateway.Demand{Arrivals: 1, Unknown: true}, 5, 5)
	tape.add(gateway.Demand{Arrivals: 1000}, 6, 6)
	tape.add(gateway.Demand{Arrivals: 1005}, 7, 7)

	page := tape.page.onto(ebb.RecordingPage{})
	counts := page.Counts()
	if !slices.Equal(counts[:9], []uint32{2, 2, 2, 3, 0, 1, 0, 5, 0}) || page.ServiceMicros[0] != 500_000 || page.Misses != 1 {
		t.Errorf("got %v, %+v", counts[:9], page)
	}
}

func BenchmarkASecondOfAThousandBusyDeployments(b *testing.B) {
	var names []ebb.Name
	for i := range 1000 {
		names = append(names, ebb.Name(fmt.Sprint("projects/p/locations/l/endpoints/e/deployedModels/", i)))
	}
	var arrivals uint64
	r := Recorder{Now: func() time.Time { return time.Unix(1, 0) }, Counts: func(yield func(ebb.Name, gateway.Demand) bool) {
		for _, name := range names {
			yield(name, gateway.Demand{Arrivals: arrivals})
		}
	}}
	for b.Loop() {
		arrivals++
		r.sample(b.Context())
	}
}

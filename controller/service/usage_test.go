package service_test

import (
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/controller/looptest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

func TestUsageRefusesAPeriodThatIsOnlyTheStartOfOne(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		for period, want := range map[string]ebb.Code{
			"": "", "2027": "", "2027-01": "", "2027-01-31": "",
			"2027-1": ebb.InvalidArgument, "202": ebb.InvalidArgument, "2027-02-30": ebb.InvalidArgument, "January": ebb.InvalidArgument,
		} {
			if _, err := w.Usage(t.Context(), looptest.Here.Parent(), period); ebb.CodeOf(err) != want {
				t.Errorf("period %q: got %v, want the code %q", period, err, want)
			}
		}
	})
}

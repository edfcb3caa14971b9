package ebb_test

import (
	"strings"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

func TestALongListOfBadItemsGetsAShortError(t *testing.T) {
	var outer ebb.Violations
	for range 3 {
		outer.Nest("split", ebb.TrafficSplit{Targets: make([]ebb.Share, 1000)}.Validate("e"))
	}
	if message := outer.Err().Error(); len(outer) != 100 || !strings.HasSuffix(message, "there may be more") {
		t.Errorf("got %d violations, in %d bytes", len(outer), len(message))
	}
}

func TestLetterCaseInAMetricOrADayChangesNothing(t *testing.T) {
	spec := func(metric, day string) ebb.Scaling {
		return ebb.Scaling{
			Metrics:   []ebb.Metric{{Name: metric}},
			Schedules: []ebb.Schedule{{Days: []string{day}, Start: "08:00", End: "18:00", TimeZone: "UTC", MinReplicaCount: 1}},
		}
	}
	lower, upper := spec("cpu-usage", "mon"), spec("CPU-usage", "Mon")
	if err := upper.Validate().Err(); err != nil || upper.Hash() != lower.Hash() || upper.Hash() == spec("cpu-usage", "Tue").Hash() {
		t.Errorf("got the hashes %s and %s, %v", lower.Hash(), upper.Hash(), err)
	}
}

func TestAnAudienceMayEndInASlash(t *testing.T) {
	rule := ebb.TrustRule{Audience: "https://ebb.example/", GitHubActions: &ebb.GitHubActionsRuns{OwnerID: "1"}}
	for audience, want := range map[string]bool{"https://ebb.example": true, "https://ebb.example/": true, "https://ebb.example/x": false, "": false} {
		if rule.Admits(ebb.GitHubActionsIssuer, []string{audience}, ebb.RunClaims{OwnerID: "1"}) != want {
			t.Errorf("%q: want %v", audience, want)
		}
	}
}

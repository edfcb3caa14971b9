package ebb_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

func TestUsageAddsUpByItsKeys(t *testing.T) {
	const endpoint = "projects/p/locations/l/endpoints/chat"
	usage := []ebb.Usage{
		{Day: "2027-02-01", Deployment: endpoint + "/deployedModels/1", Seconds: 3600, Cost: 9, Machine: ebb.Machine{GPUs: 2}, Labels: ebb.Labels{"team": "a"}},
		{Day: "2027-01-30", Deployment: endpoint + "/deployedModels/2", Seconds: 1800, Cost: 1, Machine: ebb.Machine{GPUs: 1, GPUMillis: 500}},
		{Day: "2027-01-31", Deployment: endpoint + "2/deployedModels/3", Seconds: 1800, Cost: 2, Labels: ebb.Labels{"team": "a"}},
	}
	row := func(key string, hours, gpuHours, cost float64) ebb.UsageRow {
		return ebb.UsageRow{Keys: []string{key}, UsageSum: ebb.UsageSum{ReplicaHours: hours, AcceleratorHours: gpuHours, Cost: cost}}
	}
	for by, want := range map[string][]ebb.UsageRow{
		"label:team": {row("a", 1.5, 2, 11), row("", 0.5, 0.25, 1)},
		"month":      {row("2027-01", 1, 0.25, 3), row("2027-02", 1, 2, 9)},
	} {
		report := ebb.UsageQuery{By: []string{by}}.Report(usage)
		if diff := cmp.Diff(want, report.Rows); diff != "" || report.Total != row("", 2, 2.25, 12).UsageSum {
			t.Errorf("by %s, with a total of %+v: %s", by, report.Total, diff)
		}
	}
	if q := (ebb.UsageQuery{Under: endpoint}); !q.Covers(usage[1]) || q.Covers(usage[2]) {
		t.Error("an endpoint should cover its own deployments, and not those of one whose name starts the same")
	}
	for period, valid := range map[string]bool{"": true, "2027": true, "2027-01-31": true, "2027-1": false, "2027-13": false, "2027-01-311": false} {
		if broken := (ebb.UsageQuery{Period: period}).Validate(); (broken == nil) != valid {
			t.Errorf("the period %q gives %v", period, broken)
		}
	}
}

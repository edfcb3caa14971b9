package ebb

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// LabelKey starts a usage key that names a label.
const LabelKey = "label:"

const maxUsageKeys = 8

var usageKeys = map[string]func(Usage) string{
	"project":    func(u Usage) string { return u.Deployment.Project() },
	"endpoint":   func(u Usage) string { return string(u.Deployment.Parent()) },
	"deployment": func(u Usage) string { return string(u.Deployment) },
	"model":      func(u Usage) string { return string(u.Model) },
	"pool":       func(u Usage) string { return u.Pool },
	"machine":    func(u Usage) string { return u.Machine.String() },
	"day":        func(u Usage) string { return u.Day },
	"month":      func(u Usage) string { return u.Day[:len("2006-01")] },
}

// UsageKeys returns what usage can be added up by.
func UsageKeys() []string { return append(slices.Sorted(maps.Keys(usageKeys)), LabelKey+"KEY") }

// UsageQuery asks for a UsageReport.
type UsageQuery struct {
	Under  Name     // a project, an endpoint or a deployment; empty means everything
	Period string   // a year, month or day in UTC; empty means all time
	By     []string // from UsageKeys
}

// Validate checks the query.
func (q UsageQuery) Validate() (v Violations) {
	isUnder := func(k *Kind) bool { return k.Check(q.Under) == nil }
	if q.Under != "" && !slices.ContainsFunc([]*Kind{KindProject, KindEndpoint, KindDeployment, KindBatchJob}, isUnder) {
		v.Add("under", "%.200q is not the full name of a project, an endpoint, a deployed model or a batch job", q.Under)
	}
	v.Check("period", CheckPeriod(q.Period))
	if len(q.By) > maxUsageKeys {
		v.Add("by", "has %d keys; the limit is %d", len(q.By), maxUsageKeys)
		return v
	}
	for _, key := range q.By {
		if label, ok := strings.CutPrefix(key, LabelKey); usageKeys[key] == nil && (!ok || label == "" || !isLabelText(label)) {
			v.Add("by", "%.80q is not one of %s", key, strings.Join(UsageKeys(), ", "))
		}
	}
	return v
}

// CheckPeriod takes a year, a month, a day or nothing. Days are matched by their start, so "2027-1" would mean October to December.
func CheckPeriod(period string) error {
	for _, layout := range []string{"", "2006", "2006-01", time.DateOnly} {
		if _, err := time.Parse(layout, period); err == nil {
			return nil
		}
	}
	return fmt.Errorf("%.40q is not a year, month or day such as 2027, 2027-01 or 2027-01-31", period)
}

// UsageReport is usage added up by some keys.
type UsageReport struct {
	Period string     `json:"period,omitempty"`
	By     []string   `json:"by"`
	Rows   []UsageRow `json:"rows"` // in order of time if that is the first key, and otherwise the dearest first
	Total  UsageSum   `json:"total"`
}

// UsageRow is the usage that has the same value for each key.
type UsageRow struct {
	Keys []string `json:"keys"` // in the order of By; empty for a label that is not set
	UsageSum
}

// UsageSum is running time and its cost.
type UsageSum struct {
	ReplicaHours     float64 `json:"replica_hours"`
	AcceleratorHours float64 `json:"accelerator_hours"`
	Cost             float64 `json:"cost"`
}

func (s *UsageSum) add(u Usage) {
	hours := u.Seconds / time.Hour.Seconds()
	s.ReplicaHours += hours
	s.AcceleratorHours += hours * u.Machine.GPUAmount()
	s.Cost += u.Cost
}

// Covers reports whether usage is of something under the query's name.
func (q UsageQuery) Covers(u Usage) bool {
	return q.Under == "" || within(string(u.Deployment), string(q.Under))
}

// Report adds usage up. The query must be valid.
func (q UsageQuery) Report(usage []Usage) UsageReport {
	report := UsageReport{Period: q.Period, By: append([]string{}, q.By...), Rows: []UsageRow{}}
	rows := map[string]int{}
	for _, u := range usage {
		keys := make([]string, len(q.By))
		for i, key := range q.By {
			if label, ok := strings.CutPrefix(key, LabelKey); ok {
				keys[i] = u.Labels[label]
			} else {
				keys[i] = usageKeys[key](u)
			}
		}
		id := strings.Join(keys, "\n")
		if _, found := rows[id]; !found {
			rows[id], report.Rows = len(report.Rows), append(report.Rows, UsageRow{Keys: keys})
		}
		report.Rows[rows[id]].add(u)
		report.Total.add(u)
	}
	inTime := len(q.By) > 0 && (q.By[0] == "day" || q.By[0] == "month")
	slices.SortFunc(report.Rows, func(a, b UsageRow) int {
		if inTime && a.Keys[0] != b.Keys[0] {
			return cmp.Compare(a.Keys[0], b.Keys[0])
		}
		return cmp.Or(cmp.Compare(b.Cost, a.Cost), cmp.Compare(b.ReplicaHours, a.ReplicaHours), slices.Compare(a.Keys, b.Keys))
	})
	return report
}

package ebb

import "time"

// Usage is the running time of one deployment in one pool on one day.
type Usage struct {
	Day         string  `json:"day"` // in UTC, as 2006-01-02
	Deployment  Name    `json:"deployment"`
	Model       Name    `json:"model"`
	Pool        string  `json:"pool"`
	Machine     Machine `json:"machine"`
	Preemptible bool    `json:"preemptible,omitempty"`
	Seconds     float64 `json:"replica_seconds"`
	Cost        float64 `json:"cost"` // zero where the pool has no prices
	// Labels are those of the model and its endpoint or batch job, when a replica last stopped that day.
	Labels Labels `json:"labels,omitempty"`
}

// Name sorts a project's usage by day.
func (u Usage) Name() Name {
	return UsagePrefix(u.Deployment.Project()) + Name(u.Day+"/") + u.Deployment + Name("/"+u.Pool)
}

// UsagePrefix returns what the names of a project's usage start with. The day follows it.
func UsagePrefix(project string) Name { return KindProject.Name("", project) + "/usage/" }

// Plus returns u with the time and cost of other added.
func (u Usage) Plus(other Usage) Usage {
	u.Seconds += other.Seconds
	u.Cost += other.Cost
	return u
}

// Usage returns the replica's running time up to end, by day. The wait for a host is not in it.
func (r Replica) Usage(end time.Time) []Usage {
	if r.StartTime.IsZero() {
		return nil
	}
	const day = 24 * time.Hour
	var days []Usage
	for from := r.StartTime.UTC(); from.Before(end); from = from.Truncate(day).Add(day) {
		ran := min(end.Sub(from), from.Truncate(day).Add(day).Sub(from))
		days = append(days, Usage{
			Day: from.Format(time.DateOnly), Deployment: r.Deployment, Model: r.Version.Name.Base(), Pool: r.Pool,
			Machine: r.Machine, Preemptible: r.Preemptible, Seconds: ran.Seconds(), Cost: ran.Hours() * r.HourlyPrice,
		})
	}
	return days
}

// HourlyCost returns what the replica costs now: nothing before it has a host, or once it has stopped.
func (r Replica) HourlyCost() float64 {
	if r.StartTime.IsZero() || r.Stage == Stopped {
		return 0
	}
	return r.HourlyPrice
}

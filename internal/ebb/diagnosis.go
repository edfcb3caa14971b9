package ebb

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// saturated is the use, in percent, from which a resource is named as the cause of slow replies.
const saturated = 90

// Diagnose says where requests spend their time, and what would help. The first sentence is the verdict.
func (l LiveDeployment) Diagnose(d Deployment) []string {
	load := l.Load
	queueing := load.Wait.P95 > 0 && load.Wait.P95 >= load.Latency.P95/2
	var text []string
	say := func(format string, args ...any) { text = append(text, fmt.Sprintf(format, args...)) }
	switch {
	case d.Ended():
		return []string{"It takes no requests."}
	case l.Health == HealthAsleep:
		say("It is at zero, so the next request starts a replica%s.", lastStart(d))
	case l.Ready == 0:
		say("No replica is ready%s.", queued(load))
		text = append(text, l.remedy(d))
	case queueing:
		say("Requests wait in the queue: %s at p95, against %s on a replica.", seconds(load.Wait.P95), seconds(load.Service))
		if slots := d.Slots(); slots > 0 && load.Queued > 0 {
			say("Each replica takes %d at a time%s.", slots, queued(load))
			text = append(text, l.remedy(d))
		} else {
			say("None waits now.")
		}
	case load.Queued > load.Open-load.Queued: // too new to show in the requests that have ended
		say("A queue is building up: it holds %d, against %d on the replicas.", load.Queued, load.Open-load.Queued)
		text = append(text, l.remedy(d))
	case load.Service > 0:
		say("The time is spent in the model server, %s on average, and not in the queue.", seconds(load.Service))
		if cause := l.strain(d); cause != "" {
			text = append(text, cause, l.remedy(d))
		}
	case load.Open > 0:
		say("No request has ended lately, and %d are open%s.", load.Open, queued(load))
	default:
		say("No request has reached a replica lately.")
	}
	if load.Errors > 0 {
		say("Requests fail at %.3g a second.", load.Errors)
	}
	if load.Refusals > 0 {
		say("Requests are refused with 429 at %.3g a second.", load.Refusals)
	}
	if load.Unknown {
		say("A gateway's report is missing, so these figures may be too low.")
	}
	return text
}

// strain names a sign that the replicas have more work than they can do at once, if there is one.
func (l LiveDeployment) strain(d Deployment) string {
	for _, s := range l.Signals {
		if s.Percent && s.Value >= saturated {
			return fmt.Sprintf("The replicas are saturated: %s is %.0f%%.", s.Metric, s.Value)
		}
		if s.Metric == MetricWaiting && s.Value >= 1 {
			return fmt.Sprintf("Requests queue inside the model server: %s is %.0f.", s.Metric, s.Value)
		}
	}
	if l.Decision.Limit == LimitMaximum || d.Status.Message != "" {
		return "It has fewer replicas than its signals ask for."
	}
	return ""
}

// remedy says why there are no more replicas.
func (l LiveDeployment) remedy(d Deployment) string {
	starting := slices.DeleteFunc(slices.Clone(l.Replicas), func(r LiveReplica) bool { return r.Awaits == "" })
	switch {
	case l.Message != "":
		return "It is short of its target: " + l.Message
	case len(starting) > 0 || l.Ready < l.Target:
		return fmt.Sprintf("It is starting %d more%s.", cmp.Or(len(starting), l.Target-l.Ready), lastStart(d))
	case l.Target >= l.Max:
		return fmt.Sprintf("It is at its maximum of %d: raise max_replica_count.", l.Max)
	case d.Scaling.Demand != nil:
		return "The demand policy asks for no more replicas: lower max_wait or miss_budget to have it do so."
	}
	return "Its signals ask for no more replicas: lower a metric's target, or scale on demand."
}

func lastStart(d Deployment) string {
	if took := d.Status.LastStart.Total(); took > 0 {
		return "; the last start took " + seconds(took.Seconds())
	}
	return ""
}

func queued(load Load) string {
	if load.Queued == 0 {
		return ""
	}
	return fmt.Sprintf(", and the queue holds %d", load.Queued)
}

func seconds(s float64) string {
	switch {
	case s < 0.01:
		return fmt.Sprintf("%.1f ms", s*1000)
	case s < 1:
		return fmt.Sprintf("%.0f ms", s*1000)
	case s < 60:
		return fmt.Sprintf("%.1f s", s)
	}
	return Duration(time.Duration(s) * time.Second).String()
}

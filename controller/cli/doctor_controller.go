package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/cli/display"
	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Clocks that differ by the first skew the times shown. By the second, replicas end at the wrong time.
const slightSkew, graveSkew = 2 * time.Second, time.Minute

// checkController also returns the controller's HOST:PORT, if it answers.
func checkController(ctx context.Context, conn *connection) (_ []finding, serves string) {
	const check = "Controller"
	api, err := conn.client()
	if denied(err) && conn.unset() {
		return []finding{absent.on(check, "none is named, so the clock and the pools are not checked: %v", err)}, ""
	} else if err != nil {
		return []finding{failed.on(check, "%v", err)}, ""
	}
	ctx, cancel := patiently(ctx)
	defer cancel()
	asked := time.Now()
	overview, err := api.Overview(ctx)
	answered := time.Now()
	if denied(err) {
		return []finding{failed.on(check, "%s refuses the token: %v", api.URL(), err)}, ""
	} else if err != nil {
		return []finding{failed.on(check, "%s: %v. Start `ebb serve`, or correct %s.", api.URL(), err, client.AddressVariable)}, ""
	}
	findings := []finding{
		passed.on(check, "%s takes the token, and answers in %s", api.URL(), display.Duration(answered.Sub(asked))),
		checkClock(overview.Time, asked, answered),
	}
	hosts, err := client.List[ebb.Host](ctx, api, ebb.KindHost.In(""))
	if err != nil {
		findings = append(findings, warned.on("Hosts", "not checked: %v", err))
	}
	for _, pool := range overview.Pools {
		findings = append(findings, checkPool(pool, hosts, err == nil)...)
	}
	for _, q := range overview.Quotas {
		if q.Used >= q.Limit && q.Limit > 0 {
			findings = append(findings, warned.on("Quota", "project %q uses all of its %s %s, so it cannot scale up", q.Project, display.Number(q.Limit), q.Resource))
		}
	}
	_, serves, _ = strings.Cut(api.URL(), "://")
	return findings, serves
}

// checkClock counts only the difference that the time taken by the call cannot explain.
func checkClock(theirs, asked, answered time.Time) finding {
	const check = "Clock"
	skew, way := theirs.Sub(answered), "behind"
	if theirs.Before(asked) {
		skew, way = asked.Sub(theirs), "ahead of"
	}
	if skew < slightSkew {
		return passed.on(check, "within %s of the controller's", slightSkew)
	}
	result := warned
	if skew >= graveSkew {
		result = failed
	}
	return result.on(check, "%s %s the controller's. Run NTP on both: deadlines and certificates depend on it.", display.Duration(skew), way)
}

func checkPool(pool ebb.PoolSummary, hosts []ebb.Host, hostsKnown bool) (findings []finding) {
	check, online := "Pool "+pool.Name.ID(), 0
	for _, h := range hosts {
		if h.Pool != pool.Name.ID() {
			continue
		}
		switch {
		case h.State == ebb.HostSilent || h.State == ebb.HostLost:
			findings = append(findings, warned.on(check, "host %s is %s. Check its agent, or run `ebb hosts remove %[1]s`.", h.Name.ID(), h.State))
		case h.State == ebb.HostOnline && !h.Draining:
			online++
		}
		for _, g := range h.GPUs {
			if g.OutOfUse != "" {
				findings = append(findings, warned.on(check, "GPU %d of host %s is out of use: %s", g.Index, h.Name.ID(), g.OutOfUse))
			}
		}
	}
	summary := fmt.Sprintf("%s, with %s", pool.Kind, display.Count(pool.Replicas, "replica"))
	if online > 0 {
		summary += " and " + display.Count(online, "host") + " online"
	}
	switch {
	case pool.Kind == ebb.PoolHosts && hostsKnown && online == 0:
		return append(findings, failed.on(check, "no host can take a replica. `ebb hosts token NAME --pool %s` adds one.", pool.Name.ID()))
	case pool.MaxReplicas > 0 && pool.Replicas >= pool.MaxReplicas:
		return append(findings, warned.on(check, "%s, which is its max_replicas", summary))
	}
	return append(findings, passed.on(check, "%s", summary))
}

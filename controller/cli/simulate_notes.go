package cli

import (
	"fmt"
	"math"
	"slices"

	"github.com/ebb-serving/terraform-provider-ebb/controller/cli/display"
	"github.com/ebb-serving/terraform-provider-ebb/controller/simulate"
)

// note says, under the table, something that the figures rest on and that the user may not have chosen.
func (s *simulation) note(format string, args ...any) {
	s.notes = append(s.notes, fmt.Sprintf(format, args...))
}

func (s *simulation) noteHowTheFileWasRead() {
	mean := display.Seconds(s.trace.MeanService())
	if t := s.timing; s.trace.FromTokens {
		s.note("Service times are assumed from token counts, and average %s: --base-time %s, --input-token-time %s and --output-token-time %s. "+
			"Set these to your server's.", mean, t.Base, t.PerInputToken, t.PerOutputToken)
	} else if s.trace.ServiceColumn != "" {
		s.note("Service times are from the column %.40q, and average %s.", s.trace.ServiceColumn, mean)
	}
	if end := math.Floor(s.trace.LastArrival()) + 1; s.duration == 0 && s.trace.Seconds > end {
		s.note("The trace has silent nights, so it is taken to last whole days: %s of silence are added, which favours a policy that goes to zero. "+
			"--duration %.0fs leaves them out.", display.Seconds(s.trace.Seconds-end), end)
	}
}

// noteBounds tells where a difference between the rows is that of their bounds, and not of their policies.
func (s *simulation) noteBounds(configs []simulate.Config, results []simulate.Result) {
	staysUp := slices.IndexFunc(configs, func(c simulate.Config) bool { return c.Scaling.Min() > 0 })
	for i, r := range results {
		if r.SecondsAtZero > 0 && staysUp >= 0 {
			s.note("%q is at zero for %s, and %q has a minimum of %d. With the same minimum, only the policies would differ.",
				r.Policy, display.Seconds(r.SecondsAtZero), configs[staysUp].Name, configs[staysUp].Scaling.Min())
		}
		if d := configs[i].Scaling.Demand; d != nil && d.Concurrency < s.slots {
			s.note("%q fills only %s of a replica, which is its concurrency.", r.Policy, display.Count(d.Concurrency, "slot"))
		}
		if scaling := configs[i].Scaling; r.SecondsCapped > 0 && scaling.Max() > scaling.Min() {
			s.note("%q is held to its maximum of %s for %s.", r.Policy, display.Count(scaling.Max(), "replica"), display.Seconds(r.SecondsCapped))
		}
	}
}

// noteIdleFlags names the flags that changed nothing. They are no error, so that a script can give each policy the same flags.
func (s *simulation) noteIdleFlags(configs []simulate.Config) {
	var byRule, vertex, demand, sleeps bool
	for _, c := range configs {
		byRule = byRule || c.Scaling.Demand == nil
	}
	for _, c := range s.byFlags {
		vertex, demand, sleeps = vertex || c.Scaling.Demand == nil, demand || c.Scaling.Demand != nil, sleeps || c.Scaling.Min() == 0
	}
	for _, group := range []struct {
		used  bool
		needs string
		flags []string
	}{
		{byRule, "--policy vertex", []string{"scale-tick", "scale-window"}},
		{vertex, "--policy vertex", []string{"target"}},
		{demand, "--policy demand", []string{"miss-budget"}},
		{vertex || demand, "--policy", []string{"min-replicas", "max-replicas", "schedule"}},
		{sleeps, "a --policy with --min-replicas 0", []string{"initial-replicas", "idle-scaledown-period", "min-scaleup-period", "hold-timeout"}},
		{s.deployed == nil, "--trace", []string{"start-time", "service-time"}},
		{s.trace.FromTokens, "a trace that is timed by its token counts", []string{"base-time", "input-token-time", "output-token-time"}},
	} {
		for _, flag := range group.flags {
			if s.given(flag) && !group.used {
				s.note("--%s has no effect: it needs %s.", flag, group.needs)
			}
		}
	}
}

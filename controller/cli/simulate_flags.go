package cli

import (
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/ebb-serving/terraform-provider-ebb/controller/scaling"
	"github.com/ebb-serving/terraform-provider-ebb/controller/simulate"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const vertexPolicy, demandPolicy = "vertex", "demand"

// simulateFlags default to the benchmark's values. A deployment that is replayed lends its own to those that are not given.
type simulateFlags struct {
	given func(flag string) bool

	file, deploymentName, svg string
	policies, specs           []string
	duration                  time.Duration
	start                     time.Time
	timing                    simulate.Timing

	slots                     int
	coldStart, warmup         time.Duration
	tick, window              time.Duration
	least, most, initial      int
	target                    float64
	budgets                   []float64
	maxWait, idle, stay, hold time.Duration
	schedules                 []string
}

func (f *simulateFlags) define(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.SortFlags, f.given = false, flags.Changed
	flags.StringVar(&f.file, "trace", "", "a CSV file of requests, plain or gzipped; - reads standard input")
	flags.StringVar(&f.deploymentName, "deployment", "", "replay this deployment's recorded week, under its own settings first")
	flags.StringSliceVar(&f.policies, "policy", nil, "vertex, demand or both (default both for a trace, demand for a deployment, and none with --spec)")
	flags.StringSliceVar(&f.specs, "spec", nil, "autoscaling specs on the controller to try, by ID or full name")
	flags.StringVar(&f.svg, "svg", "", "draw demand against replicas in this file")
	cmd.MarkFlagsOneRequired("trace", "deployment")
	cmd.MarkFlagsMutuallyExclusive("trace", "deployment")

	flags.IntVar(&f.slots, "slots", 8, "requests that one replica serves at once")
	flags.DurationVar(&f.coldStart, "cold-start", time.Minute, "how long a replica takes to start")
	flags.DurationVar(&f.warmup, "warmup", 10*time.Minute, "the time at the start that is not scored")
	flags.DurationVar(&f.duration, "duration", 0, "how long the trace lasts, or how much of the recording's end to take (default all)")
	flags.DurationVar(&f.maxWait, "max-wait", ebb.DefaultMaxWait, "a longer wait is a miss")
	flags.Float64SliceVar(&f.budgets, "miss-budget", nil, "demand: the `share` of requests that may miss; several are compared")
	flags.Lookup("miss-budget").DefValue = fmt.Sprint(ebb.DefaultMissBudget) // pflag would print the empty list
	flags.Float64Var(&f.target, "target", ebb.DefaultUtilisation, "vertex: the percentage of slots to keep in use")
	flags.DurationVar(&f.tick, "scale-tick", scaling.DefaultTick, "vertex: how often the signals are read")
	flags.DurationVar(&f.window, "scale-window", scaling.DefaultWindow, "vertex: how long a high count holds off scale-down")

	flags.IntVar(&f.least, "min-replicas", 0, "the fewest replicas (default 1 for vertex, and 0 for demand)")
	flags.IntVar(&f.most, "max-replicas", 100, "the most replicas")
	flags.IntVar(&f.initial, "initial-replicas", 0, "how many replicas a wake starts (default 1)")
	flags.DurationVar(&f.idle, "idle-scaledown-period", 0, "how long without traffic before zero (default 1h for vertex; demand chooses)")
	flags.DurationVar(&f.stay, "min-scaleup-period", 0, "how long it stays up after a wake (default 1h for vertex; demand chooses)")
	flags.DurationVar(&f.hold, "hold-timeout", ebb.MaxHoldTimeout, "how long a request waits for a wake; 0 refuses it")
	flags.StringArrayVar(&f.schedules, "schedule", nil, `a minimum by the clock, such as "mon,tue 08:00-18:00 Europe/Berlin 2"; may be repeated`)
	flags.TimeVar(&f.start, "start-time", time.Time{}, []string{time.RFC3339},
		"when the trace begins, for schedules (default its own date, or a Monday at 00:00 UTC)")

	usual := simulate.DefaultTiming
	flags.DurationVar(&f.timing.Fixed, "service-time", 0, "how long every request takes, for a trace that does not say")
	flags.DurationVar(&f.timing.Base, "base-time", usual.Base, "with token counts: what each request takes besides")
	flags.DurationVar(&f.timing.PerInputToken, "input-token-time", usual.PerInputToken, "with token counts: what each input token takes")
	flags.DurationVar(&f.timing.PerOutputToken, "output-token-time", usual.PerOutputToken, "with token counts: what each output token takes")
}

// check covers what is no part of a spec, and what a spec would take for "not set".
func (f *simulateFlags) check() error {
	for _, limit := range []struct {
		flag             string
		value, low, high time.Duration
	}{
		{"cold-start", f.coldStart, 0, time.Hour}, {"warmup", f.warmup, 0, simulate.MaxSpan}, {"duration", f.duration, 0, simulate.MaxSpan},
		{"max-wait", f.maxWait, time.Nanosecond, ebb.LongestMaxWait}, {"scale-tick", f.tick, scaling.SamplePeriod, time.Hour},
		{"scale-window", f.window, 0, 24 * time.Hour}, {"service-time", f.timing.Fixed, 0, simulate.MaxService},
		{"base-time", f.timing.Base, 0, time.Hour}, {"input-token-time", f.timing.PerInputToken, 0, time.Hour},
		{"output-token-time", f.timing.PerOutputToken, 0, time.Hour},
	} {
		if limit.value < limit.low || limit.value > limit.high {
			return usageError("--%s must be from %s to %s, not %s", limit.flag, ebb.Duration(limit.low), ebb.Duration(limit.high), ebb.Duration(limit.value))
		}
	}
	unknown := slices.IndexFunc(f.policies, func(p string) bool { return p != vertexPolicy && p != demandPolicy })
	switch {
	case unknown >= 0:
		return usageError("--policy must be %s or %s, not %.40q", vertexPolicy, demandPolicy, f.policies[unknown])
	case f.slots < 1 || f.slots > ebb.MaxConcurrency:
		return usageError("--slots must be from 1 to %d, not %d", ebb.MaxConcurrency, f.slots)
	case f.most < 1:
		return usageError("--max-replicas must be at least 1, not %d", f.most)
	case !(f.target >= 1):
		return usageError("--target must be a whole percentage from 1 to 100, not %v", f.target)
	case slices.Contains(f.budgets, 0):
		return usageError("--miss-budget must be above 0, such as 0.01 for 1%%")
	}
	return nil
}

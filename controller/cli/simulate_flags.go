package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ebb-serving/terraform-provider-ebb/controller/scaling"
	"github.com/ebb-serving/terraform-provider-ebb/controller/simulate"
	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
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

// configs returns what to compare: a deployment's own settings, then the policies, then the specs.
func (s *simulation) configs(ctx context.Context) ([]simulate.Config, error) {
	var own, specs []simulate.Config
	if s.deployed != nil {
		own = []simulate.Config{{Name: "today", Scaling: s.deployed.Scaling}}
	}
	for _, name := range s.specs {
		spec, err := client.Get[ebb.AutoscalingSpec](ctx, s.api, s.specName(name))
		if err != nil {
			return nil, err
		}
		specs = append(specs, simulate.Config{Name: "spec " + spec.Name.ID(), Scaling: spec.Scaling})
	}
	if err := s.inherit(slices.Concat(own, specs)); err != nil {
		return nil, err
	}
	var err error
	s.byFlags, err = s.policyConfigs()
	configs := slices.Concat(own, s.byFlags, specs)
	for i := range configs {
		c := &configs[i]
		c.Slots, c.ColdStart, c.MaxWait, c.Warmup, c.Tick, c.Window = s.slots, s.coldStart, s.maxWait, s.warmup, s.tick, s.window
	}
	return configs, err
}

func (s *simulation) specName(name string) ebb.Name {
	switch {
	case strings.Contains(name, "/"):
		return ebb.Name(name)
	case s.deployed != nil:
		return ebb.KindSpec.Name(s.deployed.Name.Parent().Parent(), name)
	}
	return ebb.KindSpec.Name(ebb.Location(ebb.DefaultProject, ebb.DefaultLocation), name)
}

// inherit fills in the flags that were not given from the deployment and the specs.
func (s *simulation) inherit(stored []simulate.Config) error {
	var slots int
	var maxWait time.Duration
	if d := s.deployed; d != nil {
		slots = d.Slots()
		if took := d.Status.LastStart.Total(); took > 0 && !s.given("cold-start") {
			s.coldStart = took
		}
	}
	for _, c := range stored {
		if d := c.Scaling.Demand; d != nil {
			slots, maxWait = cmp.Or(slots, d.Concurrency), cmp.Or(maxWait, c.Scaling.MaxWait())
		}
		for _, m := range c.Scaling.MetricsOn(ebb.Machine{}) {
			if m.Kind().Percent {
				s.note("Under %q, %s is taken to be the share of slots in use.", c.Name, m.Name)
			}
		}
	}
	if !s.given("max-wait") {
		s.maxWait = cmp.Or(maxWait, s.maxWait)
	}
	if !s.given("slots") {
		if slots == 0 && s.deployed != nil {
			return usageError("%s has no max_concurrency, so give --slots: how many requests one of its replicas serves at once", s.title)
		}
		s.slots = cmp.Or(slots, s.slots)
	}
	return nil
}

func (s *simulation) policyConfigs() (configs []simulate.Config, err error) {
	policies, budgets := s.policies, s.budgets
	switch {
	case len(policies) > 0 || (len(s.specs) > 0 && len(budgets) == 0):
	case s.deployed != nil || len(s.specs) > 0:
		policies = []string{demandPolicy}
	default:
		policies = []string{vertexPolicy, demandPolicy}
	}
	if len(budgets) == 0 {
		budgets = []float64{ebb.DefaultMissBudget}
	}
	for _, policy := range policies {
		c := simulate.Config{Name: policy}
		if c.Scaling, err = s.bounds(policy); err != nil {
			return nil, err
		}
		if policy == vertexPolicy {
			c.Scaling.Metrics = []ebb.Metric{{Name: ebb.MetricCPU, Target: s.target}} // which a replay reads as the use of slots
			configs = append(configs, c)
			continue
		}
		for _, budget := range budgets {
			if c.Scaling.Demand = (&ebb.Demand{Concurrency: s.slots, MaxWait: ebb.Duration(s.maxWait), MissBudget: budget}); len(budgets) > 1 {
				c.Name = fmt.Sprint(policy, " ", budget)
			}
			configs = append(configs, c)
		}
	}
	for _, c := range configs {
		if err := c.Scaling.Validate().Err(); err != nil {
			return nil, usageError("%s", flagNames.Replace(err.Error()))
		}
	}
	return configs, nil
}

var flagNames = strings.NewReplacer(
	"min_replica_count", "--min-replicas", "max_replica_count", "--max-replicas", "initial_replica_count", "--initial-replicas",
	"demand.miss_budget", "--miss-budget", "metrics[0].target", "--target", "scale_to_zero.hold_timeout", "--hold-timeout",
	"scale_to_zero.idle_scaledown_period", "--idle-scaledown-period", "scale_to_zero.min_scaleup_period", "--min-scaleup-period",
	"].min_replica_count", "].count", "schedules", "--schedule",
)

// bounds returns the settings that both policies have.
func (s *simulation) bounds(policy string) (ebb.Scaling, error) {
	b := ebb.Scaling{MaxReplicaCount: s.most, ScaleToZero: &ebb.ScaleToZero{HoldTimeout: ebb.Duration(s.hold)}}
	if d := s.deployed; d != nil {
		b = d.Scaling
		b.Metrics, b.Demand, b.RequiredReplicaCount, b.ScaleToZero = nil, nil, 0, new(*cmp.Or(b.ScaleToZero, &ebb.ScaleToZero{}))
	} else if policy == demandPolicy {
		b.MinReplicaCount = new(0)
	}
	if s.given("min-replicas") {
		b.MinReplicaCount, b.InitialReplicaCount = &s.least, 0
	}
	if s.given("max-replicas") {
		b.MaxReplicaCount = s.most
	}
	if b.Min() == 0 {
		b.InitialReplicaCount = cmp.Or(s.initial, b.InitialReplicaCount)
	}
	z := b.ScaleToZero
	z.IdleScaledownPeriod, z.MinScaleupPeriod = cmp.Or(ebb.Duration(s.idle), z.IdleScaledownPeriod), cmp.Or(ebb.Duration(s.stay), z.MinScaleupPeriod)
	if s.given("hold-timeout") {
		z.HoldTimeout = ebb.Duration(s.hold)
	}
	if s.given("schedule") {
		b.Schedules = nil
	}
	for _, text := range s.schedules {
		schedule, ok := parseSchedule(text)
		if !ok {
			return b, usageError(`--schedule %.80q is not like "mon,tue 08:00-18:00 Europe/Berlin 2", where the days may be left out`, text)
		}
		b.Schedules = append(b.Schedules, schedule)
	}
	return b, nil
}

func parseSchedule(text string) (s ebb.Schedule, ok bool) {
	words := strings.Fields(text)
	if len(words) == 4 {
		s.Days, words = strings.Split(words[0], ","), words[1:]
	}
	if len(words) != 3 {
		return s, false
	}
	count, err := strconv.Atoi(words[2])
	s.Start, s.End, ok = strings.Cut(words[0], "-")
	s.TimeZone, s.MinReplicaCount = words[1], count
	return s, ok && err == nil
}

package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/simulate"
	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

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

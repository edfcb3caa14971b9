package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/ebb-serving/terraform-provider-ebb/controller/cli/display"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const (
	// terminalRows is how many deployments a terminal shows without --all.
	terminalRows = 40
	// nearExpiry is how close an expiry must be to need attention.
	nearExpiry  = time.Hour
	minInterval = 100 * time.Millisecond
)

type statusOptions struct {
	watch, check, all bool
	interval          time.Duration
}

func statusCommand() *cobra.Command {
	var o statusOptions
	cmd := &cobra.Command{
		Use:     "status [NAME]",
		Short:   "Show every deployment, trouble first, with the pools and quotas",
		Long:    "Show every deployment, trouble first, with the pools and quotas.\n\n" + nameHelp,
		Example: "  ebb status --watch\n  ebb status chat --check",
		Args:    cobra.MaximumNArgs(1),
	}
	newSession(cmd, func(ctx context.Context, s *session, args []string) error {
		if o.watch {
			return o.keepWatch(ctx, s, args)
		}
		st, err := readStatus(ctx, s, args)
		if err != nil {
			return err
		}
		if err := show(s, st.Overview, func(p *display.Page, _ ebb.Overview) { o.lay(p, st) }); err != nil {
			return err
		}
		if n := st.count(ebb.HealthDown) + st.count(ebb.HealthDegraded); o.check && n > 0 {
			return exitError{fmt.Errorf("%s down or degraded", display.Count(n, "deployment")), exitUnhealthy}
		}
		return nil
	}).withJSON().withNames()
	flags := cmd.Flags()
	flags.BoolVarP(&o.watch, "watch", "w", false, "keep it up to date")
	flags.DurationVar(&o.interval, "interval", 2*time.Second, "how often --watch looks")
	flags.BoolVar(&o.check, "check", false, "exit with 6 if a deployment is down or degraded")
	flags.BoolVarP(&o.all, "all", "a", false, fmt.Sprintf("on a terminal, show more than %d deployments", terminalRows))
	cmd.MarkFlagsMutuallyExclusive("watch", "check")
	return cmd
}

// status is the part of the overview that was asked for.
type status struct {
	ebb.Overview
	names       *catalogue
	deployments []ebb.DeploymentSummary // the most urgent first
}

func readStatus(ctx context.Context, s *session, args []string) (status, error) {
	c, err := s.catalogue(ctx)
	if err != nil {
		return status{}, err
	}
	st := status{Overview: c.Overview, names: c}
	if len(args) > 0 {
		wanted := map[ebb.Name]bool{}
		for _, name := range slices.Concat(c.matches(args[0]), c.endpoints[args[0]]) {
			wanted[name] = true
		}
		if len(wanted) == 0 {
			return st, c.unknown(args[0])
		}
		st.Endpoints, st.Pools, st.Quotas = nil, []ebb.PoolSummary{}, []ebb.QuotaUse{}
		for _, e := range c.Endpoints {
			e.Deployments = slices.DeleteFunc(slices.Clone(e.Deployments), func(d ebb.DeploymentSummary) bool { return !wanted[d.Name] })
			if len(e.Deployments) > 0 || wanted[e.Name] {
				st.Endpoints = append(st.Endpoints, e)
			}
		}
	}
	for _, e := range st.Endpoints {
		st.deployments = append(st.deployments, e.Deployments...)
	}
	slices.SortStableFunc(st.deployments, func(a, b ebb.DeploymentSummary) int {
		return cmp.Compare(slices.Index(byUrgency, a.Health), slices.Index(byUrgency, b.Health))
	})
	return st, nil
}

var byUrgency = []ebb.Health{
	ebb.HealthDown, ebb.HealthDegraded, ebb.HealthStarting, ebb.HealthUpdating, ebb.HealthScaling, ebb.HealthServing,
	ebb.HealthStopping, ebb.HealthExpired, ebb.HealthAsleep,
}

func (st status) count(h ebb.Health) (n int) {
	for _, d := range st.deployments {
		if d.Health == h {
			n++
		}
	}
	return n
}

// keepWatch redraws a terminal. Anywhere else it prints the status when it has changed, or as JSON each time.
func (o statusOptions) keepWatch(ctx context.Context, s *session, args []string) error {
	if o.interval < minInterval {
		return usageError("--interval must be at least %s", minInterval)
	}
	for printed, first := "", true; ; first = false {
		st, err := readStatus(ctx, s, args)
		if err != nil && (first || ebb.CodeOf(err) != ebb.Unavailable) {
			return err
		}
		out := s.cmd.OutOrStdout()
		if err != nil && s.asJSON {
			out = s.cmd.ErrOrStderr()
		}
		page := display.NewPage(out)
		if page.CanRedraw() && !s.asJSON {
			page.Line(display.Faint.Sprintf("%s, every %s. Ctrl-C stops.", time.Now().Format(time.TimeOnly), o.interval))
		}
		if err != nil {
			page.Prose(display.Span{}, display.Bad.Of(err.Error()))
		} else {
			o.lay(page, st)
		}
		switch text := page.String(); {
		case s.asJSON && err == nil:
			err = display.JSON(out, st.Overview, false)
		case page.CanRedraw() && !s.asJSON:
			err = page.Redraw()
		case text != printed:
			printed = text
			_, err = fmt.Fprintf(out, "--- %s\n%s", time.Now().Format(time.DateTime), text)
		default:
			err = nil
		}
		if err := cmp.Or(err, pause(ctx, o.interval)); err != nil {
			return err
		}
	}
}

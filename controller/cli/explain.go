package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/ebb-serving/terraform-provider-ebb/controller/cli/display"
	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// explanation is why a deployment has the replicas that it has.
type explanation struct {
	ebb.DeploymentSummary
	Time     time.Time      `json:"time"`
	Decision ebb.Decision   `json:"decision"` // the one that stands now
	Earlier  []ebb.Decision `json:"earlier"`  // those that changed something, newest first
}

func explainCommand() *cobra.Command {
	var last uint
	cmd := &cobra.Command{
		Use:     "explain NAME",
		Short:   "Say why a deployment has as many replicas as it has, with the arithmetic",
		Long:    "Say why a deployment has as many replicas as it has, with the arithmetic, and list its latest scaling decisions.\n\n" + nameHelp,
		Example: "  ebb explain chat\n  ebb explain chat --last 50",
		Args:    cobra.ExactArgs(1),
	}
	newSession(cmd, func(ctx context.Context, s *session, args []string) error {
		name, err := s.deployment(ctx, args[0])
		if err != nil {
			return err
		}
		live, err := s.api.Live(ctx, name)
		if err != nil {
			return err
		}
		earlier, err := client.List[ebb.Decision](ctx, s.api, name+"/decisions")
		if err != nil {
			return err
		}
		slices.Reverse(earlier)
		earlier = append([]ebb.Decision{}, earlier[:min(uint(len(earlier)), last)]...)
		return show(s, explanation{live.DeploymentSummary, live.Time, live.Decision, earlier}, layExplanation)
	}).withJSON().withNames()
	cmd.Flags().UintVarP(&last, "last", "n", 10, "how many past decisions to list")
	return cmd
}

func layExplanation(p *display.Page, e explanation) {
	has := fmt.Sprintf("%s has %s", e.Title, display.Count(e.Ready, "replica"))
	switch now := e.Decision; {
	case ended(e.Health) || now.Reason == "":
		p.Prose(display.Span{}, display.Bold.Sprintf("%s, and is %s.", has, e.Health))
	case now.To == e.Ready:
		p.Prose(display.Span{}, display.Bold.Sprintf("%s, because %s.", has, because(e.DeploymentSummary, now)))
	default:
		p.Prose(display.Span{}, display.Bold.Sprintf("%s ready and wants %d, because %s.", has, now.To, because(e.DeploymentSummary, now)))
	}
	if advice := adviceOn(e.Decision.Limit); advice != "" {
		p.Prose(display.Span{}, display.Plain.Of(advice))
	}
	layWarnings(p, e.Message, e.Decision.Notes)
	if e.Decision.To > 0 {
		layInputs(p, e.Decision.Inputs)
	}

	if len(e.Earlier) > 0 {
		p.Heading("Decisions, newest first")
	}
	for _, d := range e.Earlier {
		change := fmt.Sprintf("%d → %d", d.From, d.To)
		if d.From == d.To {
			change = "blocked"
		}
		lead := fmt.Sprintf("  %s  %-10s  %-7s  ", d.Time.Local().Format("Jan _2 15:04:05"), display.Relative(d.Time, e.Time), change)
		p.Prose(display.Faint.Of(lead), display.Plain.Of(d.Reason+"."))
	}
}

// because leaves the signals out where they have no say.
func because(d ebb.DeploymentSummary, now ebb.Decision) string {
	if d.Min == d.Max && now.To == d.Max && now.Limit != ebb.LimitMaximum {
		return fmt.Sprintf("its minimum and its maximum are both %d", d.Max)
	}
	return now.Reason
}

func adviceOn(limit ebb.Limit) string {
	switch limit {
	case ebb.LimitMaximum:
		return "To let it grow, raise max_replica_count."
	case ebb.LimitMinimum:
		return "To let it shrink, lower min_replica_count."
	case ebb.LimitWindow:
		return "It will shrink by itself if the load stays low."
	default:
		return ""
	}
}

func layInputs(p *display.Page, inputs []ebb.Input) {
	var rows [][]display.Span
	for _, in := range inputs {
		unit, note := "", display.Span{}
		if (ebb.Metric{Name: in.Metric}).Kind().Percent {
			unit = "%"
		}
		value := display.Plain.Of(display.Number(in.Value) + unit)
		if in.Unknown && in.Wants == 0 {
			value, note = display.Span{}, display.Warn.Of("unknown, which blocks scale-down")
		} else if in.Unknown {
			note = display.Warn.Of("partly unknown, which blocks scale-down")
		}
		rows = append(rows, []display.Span{
			display.Plain.Of(in.Metric), value, display.Plain.Of(display.Number(in.Target) + unit),
			unlessZero(in.Reported, display.Number), unlessZero(in.Wants, display.Number), note,
		})
	}
	if rows != nil {
		p.Gap()
		p.Table([]display.Column{
			{Title: "SIGNAL"}, {Title: "VALUE", Right: true}, {Title: "TARGET", Right: true}, {Title: "REPORTING", Right: true, Optional: true},
			{Title: "ASKS FOR", Right: true}, {Title: "NOTE", Optional: true},
		}, rows)
	}
}

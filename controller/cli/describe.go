package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/ebb-serving/terraform-provider-ebb/controller/cli/display"
	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const sparkWidth = 40

// description is all that the controller knows of a deployment.
type description struct {
	URL        string             `json:"url"`
	Deployment ebb.DeployedModel  `json:"deployment"`
	Live       ebb.LiveDeployment `json:"live"`
	History    ebb.History        `json:"history"`
	Usage      []ebb.Usage        `json:"usage"` // of the last 30 days
}

func describeCommand() *cobra.Command {
	var span time.Duration
	cmd := &cobra.Command{
		Use:     "describe NAME",
		Short:   "Show a deployment's replicas, signals and cost, and where its requests spend their time",
		Long:    "Show a deployment's replicas, signals and cost, and where its requests spend their time.\n\n" + nameHelp,
		Example: "  ebb describe chat\n  ebb describe chat --span 24h",
		Args:    cobra.ExactArgs(1),
	}
	newSession(cmd, func(ctx context.Context, s *session, args []string) error {
		name, err := s.deployment(ctx, args[0])
		if err != nil {
			return err
		}
		d := description{URL: s.api.EndpointURL(name.Parent())}
		calls, ctx := errgroup.WithContext(ctx)
		calls.Go(func() (err error) { d.Deployment, err = client.Get[ebb.DeployedModel](ctx, s.api, name); return err })
		calls.Go(func() (err error) { d.Live, err = s.api.Live(ctx, name); return err })
		calls.Go(func() (err error) { d.History, err = s.api.History(ctx, name, span); return err })
		calls.Go(func() (err error) { d.Usage, err = s.api.DeploymentUsage(ctx, name); return err })
		if err := calls.Wait(); err != nil {
			return err
		}
		return show(s, d, layDescription)
	}).withJSON().withNames()
	cmd.Flags().DurationVar(&span, "span", time.Hour, "how far back the charts go")
	return cmd
}

func field(p *display.Page, label, format string, args ...any) {
	p.Prose(display.Faint.Sprintf("  %-10s ", label), display.Plain.Sprintf(format, args...))
}

func layDescription(p *display.Page, d description) {
	live, status := d.Live, d.Deployment.Status
	p.Line(display.Bold.Of(live.Title), display.Plain.Of(" is "), healthSpan(live.Health),
		display.Plain.Sprintf(", with %d of %s ready.", live.Ready, display.Count(live.Target, "replica")))
	layWarnings(p, live.Message, status.Notes)
	p.Gap()
	laySettings(p, d)

	p.Heading("Requests")
	layLoad(p, live.Load)
	for _, sentence := range live.Diagnosis {
		if live.Message == "" || !strings.Contains(sentence, live.Message) { // that is at the top
			p.Prose(display.Plain.Of("  > "), display.Plain.Of(sentence))
		}
	}

	p.Heading("Scaling")
	field(p, "Range", "%s", describeRange(d.Deployment))
	if live.Decision.Reason != "" {
		field(p, "Target", "%d, because %s.", live.Decision.To, because(live.DeploymentSummary, live.Decision))
	}
	for _, s := range live.Signals {
		field(p, "Signal", "%s", describeSignal(s))
	}
	if !live.SleepTime.IsZero() {
		field(p, "Sleeps", "%s, if no request comes", display.Relative(live.SleepTime, live.Time))
	}
	if !live.UndeployTime.IsZero() {
		field(p, "Undeploys", "%s, if no request comes", display.Relative(live.UndeployTime, live.Time))
	}
	if start := status.LastStart; start.Total() > 0 {
		field(p, "Last start", "%s", describeStart(start))
	}
	layHistory(p, d.History)
	layCost(p, d)
	layReplicas(p, live)
	if f := status.LastFailure; f != nil {
		p.Heading("Last failure, " + display.Relative(f.Time, live.Time))
		layFailure(p, f)
	}
}

func laySettings(p *display.Page, d description) {
	m, machine := d.Deployment, d.Live.Machine.String()
	if m.Spot {
		machine += ", spot"
	} else if m.FlexStart != nil {
		machine += ", flex-start"
	}
	// These two are for copying, so they are not wrapped.
	p.Line(display.Faint.Sprintf("  %-10s ", "Name"), display.Plain.Of(string(m.Name)))
	p.Line(display.Faint.Sprintf("  %-10s ", "URL"), display.Plain.Of(d.URL))
	field(p, "Model", "%s, deployed %s, with %d%% of the traffic", shortVersion(m.Model), display.Relative(m.CreateTime, d.Live.Time), d.Live.Percent)
	field(p, "Machine", "%s, in %s", machine, strings.Join(m.PoolNames(), ", then "))
	if !m.ExpireTime.IsZero() {
		field(p, "Expiry", "%s (%s)", display.Relative(m.ExpireTime, d.Live.Time), m.ExpireTime.Local().Format(localTime))
	}
}

func describeRange(m ebb.DeployedModel) string {
	text := fmt.Sprintf("%d to %s", m.Scaling.Min(), display.Count(m.Scaling.Max(), "replica"))
	if m.Scaling.Min() == m.Scaling.Max() {
		text = "always " + display.Count(m.Scaling.Max(), "replica")
	}
	if m.Slots() > 0 {
		text += fmt.Sprintf(", each taking %s at once", display.Count(m.Slots(), "request"))
	}
	for _, s := range m.Scaling.Schedules {
		text += fmt.Sprintf("; at least %d during %s", s.MinReplicaCount, s)
	}
	return text
}

func describeSignal(s ebb.Signal) string {
	unit := ""
	if s.Percent {
		unit = "%"
	}
	text := fmt.Sprintf("%s is %s%s", s.Metric, display.Number(s.Value), unit)
	switch {
	case s.Target == 0:
		return text + " (not scaled on)"
	case s.Total:
		return fmt.Sprintf("%s in all, against a target of %s for each replica", text, display.Number(s.Target))
	}
	return fmt.Sprintf("%s, against a target of %s%s", text, display.Number(s.Target), unit)
}

func describeStart(s ebb.StartTimes) string {
	return fmt.Sprintf("%s: %s for a host, %s for the image, %s to load the model",
		display.Duration(s.Total()), display.Duration(s.Host.Std()), display.Duration(s.Image.Std()), display.Duration(s.Load.Std()))
}

func layLoad(p *display.Page, l ebb.Load) {
	rate := display.Number(l.Requests) + " a second"
	if l.Errors+l.Refusals > 0 {
		rate += fmt.Sprintf(", of which %s fail and %s are refused", display.Number(l.Errors), display.Number(l.Refusals))
	}
	field(p, "Rate", "%s; %d in flight and %d queued now", rate, l.Open-l.Queued, l.Queued)
	percentiles := func(label string, of ebb.Percentiles) {
		if of.P99 > 0 {
			field(p, label, "p50 %s, p95 %s, p99 %s", display.Seconds(of.P50), display.Seconds(of.P95), display.Seconds(of.P99))
		}
	}
	percentiles("Latency", l.Latency)
	percentiles("Queue wait", l.Wait)
}

func layHistory(p *display.Page, h ebb.History) {
	if len(h.Points) < 2 {
		return
	}
	p.Heading("The last " + display.Duration(time.Duration(len(h.Points))*h.Step.Std()))
	chart := func(label string, value func(ebb.Point) float64, format func(float64) string) {
		values := make([]float64, len(h.Points))
		for i, point := range h.Points {
			values[i] = value(point)
		}
		if peak := slices.Max(values); peak > 0 || label == "Replicas" {
			p.Line(display.Faint.Sprintf("  %-10s ", label), display.Busy.Of(display.Sparkline(values, sparkWidth)), display.Plain.Of("  peak "+format(peak)))
		}
	}
	chart("Replicas", func(at ebb.Point) float64 { return float64(at.Ready) }, display.Number)
	chart("Requests/s", func(at ebb.Point) float64 { return at.Requests }, display.Number)
	chart("Failures/s", func(at ebb.Point) float64 { return at.Errors + at.Refusals }, display.Number)
	chart("p95", func(at ebb.Point) float64 { return at.Latency.P95 }, display.Seconds)
	chart("Queue", func(at ebb.Point) float64 { return float64(at.Queued) }, display.Number)
}

func layCost(p *display.Page, d description) {
	var today, month ebb.Usage
	for _, u := range d.Usage {
		if month = month.Plus(u); u.Day == d.Live.Time.UTC().Format(time.DateOnly) {
			today = today.Plus(u)
		}
	}
	p.Heading("Cost")
	priced := month.Cost+d.Live.HourlyCost > 0
	spent := func(label string, u ebb.Usage) {
		text := display.Seconds(u.Seconds) + " of replica time"
		if priced {
			text = display.Money(u.Cost) + ", for " + text
		}
		field(p, label, "%s", text)
	}
	if priced {
		field(p, "Now", "%s an hour", display.Money(d.Live.HourlyCost))
	}
	spent("Today, UTC", today)
	spent("30 days", month)
	if !priced && month.Seconds > 0 {
		field(p, "", "%s", noPrices)
	}
}

func layReplicas(p *display.Page, live ebb.LiveDeployment) {
	var rows [][]display.Span
	for _, r := range live.Replicas {
		phase := display.Faint.Of(string(r.Phase))
		switch {
		case r.Phase == ebb.PhaseReady:
			phase = display.Good.Of(string(r.Phase))
		case r.Phase == ebb.PhaseUnhealthy:
			phase = display.Bad.Of(string(r.Phase))
		case r.Awaits != "":
			phase = display.Busy.Of(stageOf(r).doing)
		}
		rows = append(rows, slices.Concat([]display.Span{display.Plain.Of(r.ID), phase}, display.Spans(
			r.Pool, shortVersion(r.Model), display.Duration(live.Time.Sub(r.CreateTime).Round(time.Second)),
			display.Duration(r.Start.Total()), fmt.Sprint(r.InFlight), r.Message)))
	}
	if rows != nil {
		p.Gap()
		p.Table(append(display.Columns("REPLICA", "STATE", "POOL", "MODEL"), []display.Column{
			{Title: "AGE", Right: true}, {Title: "START", Right: true}, {Title: "IN FLIGHT", Right: true}, {Title: "MESSAGE", Optional: true},
		}...), rows)
	}
}

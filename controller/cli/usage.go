package cli

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ebb-serving/terraform-provider-ebb/controller/cli/display"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const (
	allTime  = "all"
	noPrices = "No cost is shown, because no pool that was used has hourly_prices."
)

func usageCommand() *cobra.Command {
	var query ebb.UsageQuery
	var asCSV bool
	cmd := &cobra.Command{
		Use:   "usage [NAME]",
		Short: "Show running time and cost, by deployment, label or day",
		Long: "Show running time and cost, by deployment, label or day. Deployments that are gone count too, " +
			"so an endpoint's name covers all that have been on it.\n\n" + nameHelp,
		Example: "  ebb usage\n  ebb usage chat --by day\n  ebb usage --period 2027-01 --by label:team,pool --csv > january.csv",
		Args:    cobra.MaximumNArgs(1),
	}
	newSession(cmd, func(ctx context.Context, s *session, args []string) error {
		if query.Period = cmp.Or(query.Period, time.Now().UTC().Format("2006-01")); query.Period == allTime {
			query.Period = ""
		}
		c, err := s.catalogue(ctx)
		if err != nil {
			return err
		}
		if query.Under, err = usageScope(c, s.project, args); err != nil {
			return err
		}
		report, err := s.api.UsageReport(ctx, query)
		if err != nil {
			return err
		}
		if asCSV {
			return display.CSV(cmd.OutOrStdout(), usageRecords(report))
		}
		return show(s, report, func(p *display.Page, report ebb.UsageReport) { layUsage(p, report, c) })
	}).withJSON().withNames()
	flags := cmd.Flags()
	flags.StringVar(&query.Period, "period", "", "a year, month or day in UTC, such as 2027-01, or "+allTime+" (default this month)")
	flags.StringSliceVar(&query.By, "by", []string{"deployment", "model"}, "what to add up by: "+strings.Join(ebb.UsageKeys(), ", "))
	flags.BoolVar(&asCSV, "csv", false, "print CSV, with full names and no total")
	cmd.MarkFlagsMutuallyExclusive("csv", "json")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("by", cobra.FixedCompletions(ebb.UsageKeys(), cobra.ShellCompDirectiveNoFileComp)))
	return cmd
}

// usageScope returns the project, endpoint or deployment to report on. A full name may be of one that is gone.
func usageScope(c *catalogue, project string, args []string) (ebb.Name, error) {
	switch {
	case len(args) == 0 && project == "":
		return "", nil
	case len(args) == 0:
		return ebb.KindProject.Name("", project), nil
	case strings.HasPrefix(args[0], ebb.KindProject.Collection+"/"):
		return ebb.Name(args[0]), nil
	case c.endpoints[args[0]] != nil:
		return c.endpoint(args[0])
	}
	d, err := c.deployment(args[0])
	return d.Name, err
}

func usageRecords(report ebb.UsageReport) [][]string {
	number := func(v float64) string { return strconv.FormatFloat(v, 'f', 6, 64) }
	records := [][]string{append(slices.Clone(report.By), "replica_hours", "accelerator_hours", "cost")}
	for _, row := range report.Rows {
		records = append(records, append(row.Keys, number(row.ReplicaHours), number(row.AcceleratorHours), number(row.Cost)))
	}
	return records
}

func layUsage(p *display.Page, report ebb.UsageReport, c *catalogue) {
	period := "so far"
	if report.Period != "" {
		period = "in " + report.Period + " (UTC)"
	}
	if len(report.Rows) == 0 {
		p.Line(display.Plain.Sprintf("Nothing has run %s.", period))
		return
	}
	total := report.Total
	if total.Cost > 0 {
		p.Line(display.Bold.Sprintf("The cost %s is %s, for %s replica-hours.", period, display.Money(total.Cost), display.Number(total.ReplicaHours)))
	} else {
		p.Line(display.Bold.Sprintf("Replicas have run for %s hours %s.", display.Number(total.ReplicaHours), period))
		p.Line(display.Faint.Of(noPrices))
	}

	var rows [][]display.Span
	for _, row := range report.Rows {
		var cells []display.Span
		for i, key := range row.Keys {
			cells = append(cells, usageKey(c, report.By[i], key))
		}
		share := unlessZero(row.Cost, func(cost float64) string { return strconv.FormatFloat(100*cost/total.Cost, 'f', 0, 64) + "%" })
		rows = append(rows, append(cells,
			unlessZero(row.ReplicaHours, display.Number), unlessZero(row.AcceleratorHours, display.Number), unlessZero(row.Cost, display.Money), share))
	}
	var columns []display.Column
	for _, key := range report.By {
		columns = append(columns, display.Column{Title: strings.ToUpper(key)})
	}
	p.Gap()
	p.Table(append(columns, []display.Column{
		{Title: "REPLICA-HOURS", Right: true}, {Title: "ACCELERATOR-HOURS", Right: true, Optional: true},
		{Title: "COST", Right: true, Optional: true}, {Title: "SHARE", Right: true, Optional: true},
	}...), rows)
}

func usageKey(c *catalogue, by, key string) display.Span {
	name := ebb.Name(key)
	_, deployed := c.byName[name]
	switch {
	case by == "model":
		return display.Plain.Of(name.ID())
	case deployed:
		return display.Plain.Of(c.shortName(name))
	case c.endpoints[key] != nil && by == "endpoint":
		return display.Plain.Of(c.shortEndpoint(name))
	case by != "deployment" && by != "endpoint":
		return display.Plain.Of(key)
	}
	owner, id := name, ""
	if by == "deployment" {
		owner, id = name.Parent(), "/"+name.ID()
	}
	if ebb.KindBatchJob.Check(owner) == nil {
		return display.Plain.Sprintf("batch job %s/%s", owner.Project(), owner.ID())
	}
	return display.Faint.Sprintf("%s/%s%s (gone)", owner.Project(), owner.ID(), id)
}

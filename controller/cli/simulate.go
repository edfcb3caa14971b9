package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/ebb-serving/terraform-provider-ebb/controller/cli/display"
	"github.com/ebb-serving/terraform-provider-ebb/controller/simulate"
	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// simulation is one run of ebb simulate.
type simulation struct {
	session
	simulateFlags
	bar progressBar

	title    string
	trace    simulate.Trace
	deployed *ebb.DeployedModel // nil when a file is replayed
	byFlags  []simulate.Config  // the rows of --policy
	notes    []string
}

func simulateCommand() *cobra.Command {
	s := new(simulation)
	s.cmd = &cobra.Command{
		Use:   "simulate",
		Short: "Replay traffic under scaling policies, and compare their cost and waits",
		Example: `  ebb simulate --trace requests.csv.gz --slots 8 --cold-start 60s --svg chart.svg
  ebb simulate --trace requests.csv --policy demand --miss-budget 0.001,0.01,0.05
  ebb simulate --deployment chat --spec thrifty`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return s.run(cmd.Context()) },
	}
	s.conn = addConnectionFlags(s.cmd)
	s.withJSON()
	s.define(s.cmd)
	return s.cmd
}

func (s *simulation) run(ctx context.Context) (err error) {
	if err := s.check(); err != nil {
		return err
	}
	s.bar.page = display.NewPage(s.cmd.ErrOrStderr())
	defer s.bar.clear()
	if s.deploymentName != "" || len(s.specs) > 0 {
		if s.api, err = s.conn.client(); err != nil {
			return err
		}
	}
	if s.deploymentName != "" {
		err = s.readRecording(ctx)
	} else {
		err = s.readFile()
	}
	if err != nil {
		return err
	}
	if s.trace.LastArrival() < s.warmup.Seconds() && !s.given("warmup") {
		s.warmup = 0
		s.note("The traffic is shorter than the usual warm-up, so all of it is scored, and it meets a fleet that has only just been deployed.")
	}

	configs, err := s.configs(ctx)
	if err != nil {
		return err
	}
	results := make([]simulate.Result, len(configs))
	for i, cfg := range configs {
		cfg.Progress = func(done float64) { s.bar.show("Replaying", (float64(i)+done)/float64(len(configs))) }
		if results[i], err = simulate.Run(ctx, s.trace, cfg); err != nil {
			return err
		}
	}
	s.bar.clear()
	s.noteBounds(configs, results)
	s.noteIdleFlags(configs)
	if s.svg != "" {
		if err := os.WriteFile(s.svg, simulate.Chart(s.title+", simulated", s.trace, s.warmup, results), 0o666); err != nil {
			return err
		}
	}
	return show(&s.session, comparison{results[0], results[1:], s.notes}, s.lay)
}

func (s *simulation) readFile() (err error) {
	input := s.cmd.InOrStdin()
	if s.title = "standard input"; s.file != "-" {
		file, err := os.Open(s.file)
		if err != nil {
			return err
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil {
			return err
		}
		s.title, input = filepath.Base(s.file), io.TeeReader(file, &readProgress{bar: &s.bar, size: info.Size()})
	}
	if s.trace, err = simulate.ReadCSV(input, s.timing); err == nil && s.duration > 0 {
		s.trace, err = s.trace.Lasting(s.duration)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", s.title, err)
	}
	if !s.start.IsZero() {
		s.trace.Start = s.start
	}
	s.noteHowTheFileWasRead()
	return nil
}

func (s *simulation) readRecording(ctx context.Context) error {
	name, err := s.deployment(ctx, s.deploymentName)
	if err != nil {
		return err
	}
	deployed, err := client.Get[ebb.DeployedModel](ctx, s.api, name)
	if err != nil {
		return err
	}
	recording, err := client.Get[ebb.Recording](ctx, s.api, name+"/recording")
	if err != nil {
		return err
	}
	recording = recording.Last(cmp.Or(s.duration, ebb.RecordingSpan))
	if s.trace, err = simulate.FromRecording(recording); err != nil {
		return fmt.Errorf("cannot replay %s: %w", name, err)
	}
	s.title, s.deployed = name.Parent().ID()+"/"+name.ID(), &deployed
	requests, misses := recording.Totals()
	s.note("As it really ran, %s of its requests missed.", share(float64(misses)/float64(requests)))
	return nil
}

// comparison is what ebb simulate prints: the first policy's result, and beside it the others'.
type comparison struct {
	simulate.Result
	Others []simulate.Result `json:"compared_with,omitempty"`
	Notes  []string          `json:"notes,omitempty"`
}

func (s *simulation) lay(p *display.Page, c comparison) {
	p.Line(display.Bold.Of(s.title), display.Plain.Sprintf(": %s over %s, with %s a replica and starts of %s",
		display.Count(len(s.trace.Requests), "request"), display.Seconds(s.trace.Seconds), display.Count(s.slots, "slot"), display.Duration(s.coldStart)))
	p.Gap()
	columns := display.Columns("POLICY", "REPLICA-HOURS", "COST", "MISSES", "MISSED", "REFUSED", "MEAN WAIT", "P99 WAIT", "MAX WAIT", "WAKES", "STARTS", "PEAK")
	for i := range columns[1:] {
		columns[i+1].Right = true
	}
	var rows [][]display.Span
	for _, r := range append([]simulate.Result{c.Result}, c.Others...) {
		cost := ""
		if c.ReplicaHours > 0 {
			cost = fmt.Sprintf("%.0f%%", 100*r.ReplicaHours/c.ReplicaHours)
		}
		rows = append(rows, display.Spans(r.Policy, display.Number(r.ReplicaHours), cost, fmt.Sprint(r.Misses), share(r.MissShare), fmt.Sprint(r.Refused),
			display.Seconds(math.Round(1000*r.Waits.Mean)/1000), display.Seconds(r.Waits.P99), display.Seconds(r.Waits.Max),
			fmt.Sprint(r.Wakes), fmt.Sprint(r.Starts), fmt.Sprint(r.PeakReplicas)))
	}
	p.Table(columns, rows)
	p.Gap()
	say := func(format string, args ...any) { p.Prose(display.Span{}, display.Faint.Sprintf(format, args...)) }
	say("Simulated. A miss waited over %s, or was refused. With every slot always busy, the cost would be %s replica-hours.",
		display.Duration(s.maxWait), display.Number(c.FloorHours))
	if s.warmup > 0 {
		say("The first %s, with %s, are a warm-up and are not scored.", display.Duration(s.warmup), display.Count(len(s.trace.Requests)-c.Requests, "request"))
	}
	for _, note := range c.Notes {
		say("%s", note)
	}
}

func share(part float64) string { return display.Number(100*part) + "%" }

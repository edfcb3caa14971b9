package cli

import (
	"cmp"
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/ebb-serving/terraform-provider-ebb/controller/cli/display"
	"github.com/ebb-serving/terraform-provider-ebb/controller/service"
	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// logPause lets a busy log's lines gather, so that they are not fetched one at a time.
const logPause = 200 * time.Millisecond

func logsCommand() *cobra.Command {
	var follow bool
	var query client.LogQuery
	cmd := &cobra.Command{
		Use:   "logs NAME",
		Short: "Print what a deployment's replicas write",
		Long: "Print what a deployment's replicas write, each line after its replica's ID. " +
			"Notices, such as of a crash, go to standard error.\n\n" + nameHelp,
		Example: "  ebb logs chat -f\n  ebb logs chat --replica k3f -n 1000 | grep -i error",
		Args:    cobra.ExactArgs(1),
	}
	newSession(cmd, func(ctx context.Context, s *session, args []string) error {
		if query.Lines < 1 || query.Lines > service.MaxLogLines {
			return usageError("--lines must be from 1 to %d", service.MaxLogLines)
		}
		name, err := s.deployment(ctx, args[0])
		if err != nil {
			return err
		}
		printer := logPrinter{session: s, out: display.NewPage(cmd.OutOrStdout()), notices: display.NewPage(cmd.ErrOrStderr())}
		batch, err := s.api.FollowLogs(ctx, name, query)
		if err == nil && len(batch.Items) == 0 {
			err = printer.explainSilence(ctx, name, query.Replica)
		}
		if err := cmp.Or(err, printer.print(batch)); err != nil || !follow {
			return err
		}
		query.Cursor = batch.Cursor
		return printer.follow(ctx, name, query)
	}).withJSON().withNames()
	flags := cmd.Flags()
	flags.BoolVarP(&follow, "follow", "f", false, "go on printing, as replicas come and go, until the model is undeployed")
	flags.IntVarP(&query.Lines, "lines", "n", service.DefaultLogLines, "how many of each replica's last lines to start with")
	flags.StringVar(&query.Replica, "replica", "", "only the replica whose ID starts with this")
	flags.Lookup("json").Usage = "print each line exactly, as a JSON object"
	return cmd
}

type logPrinter struct {
	*session
	out, notices *display.Page
	omitted      int
}

// logLine is a line of `ebb logs --json`.
type logLine struct {
	Replica string `json:"replica"`
	Line    string `json:"line"`
}

func (l *logPrinter) notice(format string, args ...any) {
	l.notices.Line(display.Warn.Sprintf("-- "+format, args...))
}

func (l *logPrinter) follow(ctx context.Context, name ebb.Name, query client.LogQuery) error {
	for away := false; ; {
		if err := pause(ctx, logPause); err != nil {
			return err
		}
		batch, err := l.api.FollowLogs(ctx, name, query)
		switch code := ebb.CodeOf(err); {
		case code == ebb.NotFound:
			l.notice("the model has been undeployed")
			return l.notices.Flush()
		case code == ebb.Unavailable && !away:
			l.notice("%v Trying again.", err)
			err = l.notices.Flush()
			away = true
		case code == ebb.Unavailable:
			err = nil
		case err == nil:
			query.Cursor, away = batch.Cursor, false
			err = l.print(batch)
		}
		if err != nil {
			return err
		}
	}
}

func (l *logPrinter) print(batch ebb.LogBatch) error {
	if batch.Omitted > 0 && l.omitted == 0 {
		l.notice("only the oldest %d replicas are shown; --replica picks one of the other %d", service.MaxFollowed, batch.Omitted)
	}
	if l.omitted = batch.Omitted; batch.Failure != nil {
		l.notice("a failure, with the last lines before it:")
		layFailure(l.notices, batch.Failure)
	}
	for _, news := range batch.Items {
		switch {
		case news.Gap:
			l.notice("lines of replica %s may be missing here", news.Replica)
		case news.Ended:
			l.notice("replica %s is gone", news.Replica)
		case news.Problem != "":
			l.notice("cannot read the log of replica %s: %s", news.Replica, news.Problem)
		}
		if err := cmp.Or(l.notices.Flush(), l.printLines(news.ReplicaLog)); err != nil {
			return err
		}
	}
	return l.notices.Flush()
}

func (l *logPrinter) printLines(log ebb.ReplicaLog) error {
	for _, written := range log.Lines {
		if l.asJSON {
			if err := display.JSON(l.cmd.OutOrStdout(), logLine{log.Replica, written}, false); err != nil {
				return err
			}
			continue
		}
		for _, line := range display.Lines(written) {
			l.out.Line(display.Busy.Of(log.Replica+" "), display.Plain.Of(line))
		}
	}
	return l.out.Flush()
}

// explainSilence says why there are no lines, and shows those of a crash if that is all there is.
func (l *logPrinter) explainSilence(ctx context.Context, name ebb.Name, replica string) error {
	d, err := client.Get[ebb.DeployedModel](ctx, l.api, name)
	switch {
	case err != nil:
		return err
	case d.DisableContainerLogging:
		l.notice("there are no lines, because disable_container_logging is set")
	case replica != "":
		l.notice("no replica whose ID starts with %q has written anything", replica)
	case d.Status.TargetReplicaCount == 0:
		l.notice("there are no lines, because no replica runs")
	case d.Status.LastFailure != nil && d.Status.AvailableReplicaCount == 0:
		l.notice("no replica is ready. The last failure, with the lines before it:")
		layFailure(l.notices, d.Status.LastFailure)
	default:
		l.notice("nothing has been written yet")
	}
	return nil
}

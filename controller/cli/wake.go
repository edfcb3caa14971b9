package cli

import (
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/ebb-serving/terraform-provider-ebb/controller/cli/display"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// A wake is looked at often at first, because many take less than a second.
const minWakePause, maxWakePause = 20 * time.Millisecond, 500 * time.Millisecond

func wakeCommand() *cobra.Command {
	var noWait bool
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "wake NAME",
		Short: "Start a deployment that is at zero, and wait until it serves",
		Long: "Start a deployment that is at zero, and wait until a replica is ready. " +
			"Like a request, it also restarts the idle period of one that is awake.\n\n" + nameHelp,
		Args: cobra.ExactArgs(1),
	}
	newSession(cmd, func(ctx context.Context, s *session, args []string) error {
		ctx, cancel := withTimeout(ctx, timeout)
		defer cancel()
		name, err := s.deployment(ctx, args[0])
		if err != nil {
			return err
		}
		if err := s.api.Wake(ctx, name); err != nil {
			return err
		}
		var live ebb.LiveDeployment
		if noWait {
			live, err = s.api.Live(ctx, name)
		} else {
			live, err = s.awaitReady(ctx, name)
		}
		if err != nil {
			return err
		}
		return show(s, live, func(p *display.Page, live ebb.LiveDeployment) {
			if live.Ready == 0 {
				p.Line(display.Bold.Of(live.Title), display.Plain.Of(" is waking."))
			} else {
				p.Line(display.Bold.Of(live.Title), display.Plain.Sprintf(" is awake, with %d of %s ready.", live.Ready, display.Count(live.Target, "replica")))
			}
		})
	}).withJSON().withNames()
	cmd.Flags().BoolVar(&noWait, "no-wait", false, "return at once")
	addTimeoutFlag(cmd, &timeout)
	return cmd
}

func addTimeoutFlag(cmd *cobra.Command, timeout *time.Duration) {
	cmd.Flags().DurationVar(timeout, "timeout", ebb.DefaultDeadline, "how long to wait before exiting with 7")
}

func withTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, timeout, ebb.Errorf(ebb.DeadlineExceeded, "gave up after the --timeout of %s", ebb.Duration(timeout)))
}

// stage is one of the three waits of a new replica.
type stage struct {
	wait        ebb.Wait
	doing, done string
	took        func(ebb.StartTimes) ebb.Duration
}

var stages = []stage{
	{ebb.WaitHost, "waiting for a host", "got a host", func(t ebb.StartTimes) ebb.Duration { return t.Host }},
	{ebb.WaitImage, "fetching the image", "fetched the image", func(t ebb.StartTimes) ebb.Duration { return t.Image }},
	{ebb.WaitLoad, "loading the model", "loaded the model", func(t ebb.StartTimes) ebb.Duration { return t.Load }},
}

// stagesDone returns how many of the stages a replica has behind it, or -1 if it is not on its way to being ready.
func stagesDone(r ebb.LiveReplica) int {
	if r.Phase == ebb.PhaseReady {
		return len(stages)
	}
	return slices.IndexFunc(stages, func(s stage) bool { return s.wait == r.Awaits })
}

func stageOf(r ebb.LiveReplica) stage { return stages[min(max(stagesDone(r), 0), len(stages)-1)] }

// awaitReady waits for a deployment to have a ready replica, and shows on standard error how far that has come.
func (s *session) awaitReady(ctx context.Context, name ebb.Name) (ebb.LiveDeployment, error) {
	bar := progress{page: display.NewPage(s.cmd.ErrOrStderr())}
	defer bar.clear()
	for wait := minWakePause; ; wait = min(wait+wait/2, maxWakePause) {
		live, err := s.api.Live(ctx, name)
		if live.Health == ebb.HealthAsleep && wait == maxWakePause { // it was evicted, or the call was lost with a leader
			err = s.api.Wake(ctx, name)
		}
		switch {
		case ebb.CodeOf(err) == ebb.Unavailable: // replicas go on starting while the controller restarts
		case err != nil:
			return live, err
		case ended(live.Health):
			return live, ebb.Errorf(ebb.FailedPrecondition, "deployment %q is %s, so it cannot wake", live.Title, live.Health)
		case live.Ready > 0 && wait == minWakePause:
			return live, nil
		default:
			if bar.update(live); live.Ready > 0 {
				return live, nil
			}
		}
		if err := pause(ctx, wait); err != nil {
			return live, ebb.Errorf(ebb.DeadlineExceeded, "%v; the wake goes on. %s", err, live.Message)
		}
	}
}

// progress prints a line for each stage that ends. The stage in hand is a line that a terminal redraws.
// It ignores a failure to write, which should not end the wait.
type progress struct {
	page            *display.Page
	replica         string // the one that has come furthest
	done            int
	doing, obstacle string // as last printed
	drawn           bool   // the cursor is on the stage in hand
}

func (b *progress) clear() {
	if b.drawn {
		b.drawn = false
		_ = b.page.Overwrite()
	}
}

func (b *progress) update(live ebb.LiveDeployment) {
	var first ebb.LiveReplica
	for _, r := range live.Replicas {
		if stagesDone(r) > stagesDone(first) {
			first = r
		}
	}
	if first.ID != b.replica {
		b.replica, b.done = first.ID, 0
	}
	b.clear()
	if live.Message != b.obstacle {
		b.obstacle = live.Message
		layWarnings(b.page, live.Message, nil)
	}
	for ; b.done < stagesDone(first); b.done++ {
		s := stages[b.done]
		b.page.Line(display.Good.Sprintf("[%d/%d] ", b.done+1, len(stages)), display.Plain.Sprintf("%s in %s", s.done, display.Duration(s.took(first.Start).Std())))
	}
	s := stageOf(first)
	count := display.Busy.Sprintf("[%d/%d] ", b.done+1, len(stages))
	if b.done < len(stages) && !b.page.CanRedraw() && s.doing != b.doing {
		b.doing = s.doing
		b.page.Line(count, display.Plain.Of(s.doing))
	}
	_ = b.page.Flush()
	if b.drawn = b.done < len(stages) && b.page.CanRedraw(); b.drawn {
		_ = b.page.Overwrite(count, display.Plain.Sprintf("%s, %s  ", s.doing, display.Duration(s.took(first.Start).Std().Round(time.Second))),
			display.Faint.Of(first.Message))
	}
}

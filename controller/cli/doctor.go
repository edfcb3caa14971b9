package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/ebb-serving/terraform-provider-ebb/controller/cli/display"
)

// checkPatience is how long any one check may take.
const checkPatience = 5 * time.Second

// verdict is how a check came out.
type verdict string

const (
	passed verdict = "ok"
	absent verdict = "none" // something optional is not there
	warned verdict = "warn"
	failed verdict = "FAIL"
)

// finding is the result of a check. If it is not good, it says what to do.
type finding struct {
	Check   string  `json:"check"`
	Verdict verdict `json:"verdict"`
	Detail  string  `json:"detail"`
}

func (v verdict) on(check, format string, args ...any) finding {
	return finding{check, v, fmt.Sprintf(format, args...)}
}

func doctorCommand() *cobra.Command {
	var listen []string
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check this machine's Docker, GPU driver, disk, ports and clock, and the controller's pools",
		Long: "Check this machine's Docker, GPU driver, disk, ports and clock, and the controller's pools. " +
			"It changes nothing, and calls only the controller and the local Docker engine. It exits with 6 if a check fails.",
		Example: "  ebb doctor\n  ebb doctor --data-dir ~/.ebb-agent --listen :8472   # on a host, before ebb agent starts",
		Args:    cobra.NoArgs,
	}
	s := newSession(cmd, nil).withJSON()
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { // it is of most use where there is no controller to connect to
		remote, serves := checkController(cmd.Context(), s.conn)
		findings := append(checkMachine(cmd.Context(), s.conn.dir, listen, serves), remote...)
		if err := show(s, findings, layFindings); err != nil {
			return err
		}
		failures := 0
		for _, f := range findings {
			if f.Verdict == failed {
				failures++
			}
		}
		if failures > 0 {
			return exitError{fmt.Errorf("%s failed", display.Count(failures, "check")), exitUnhealthy}
		}
		return nil
	}
	cmd.Flags().StringSliceVar(&listen, "listen", nil, "addresses on this machine that Ebb will listen on, which must be free")
	return cmd
}

func layFindings(p *display.Page, findings []finding) {
	tones := map[verdict]display.Tone{passed: display.Good, absent: display.Faint, warned: display.Warn, failed: display.Bad}
	widest := 0
	for _, f := range findings {
		widest = max(widest, len(f.Check))
	}
	for _, f := range findings {
		p.Prose(tones[f.Verdict].Sprintf("%-4s  %-*s  ", f.Verdict, widest, f.Check), display.Plain.Of(f.Detail))
	}
}

func patiently(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, checkPatience, fmt.Errorf("no answer in %s", checkPatience))
}

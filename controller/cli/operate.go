package cli

import (
	"context"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ebb-serving/terraform-provider-ebb/controller/cli/display"
	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// addOperatorCommands adds the commands that look at what runs, and puts them first in the help.
func addOperatorCommands(root *cobra.Command) {
	const operate, run = "operate", "run"
	root.Long = root.Short + ".\n\n" + exitCodeHelp
	root.AddGroup(&cobra.Group{ID: operate, Title: "Look after what runs:"}, &cobra.Group{ID: run, Title: "Run Ebb:"})
	for _, cmd := range root.Commands() {
		cmd.GroupID = run
	}
	for _, cmd := range []*cobra.Command{
		statusCommand(), describeCommand(), explainCommand(), logsCommand(), predictCommand(), wakeCommand(), usageCommand(),
		simulateCommand(), hostsCommand(), gatewaysCommand(), doctorCommand(), whoamiCommand(), shortTokenCommand(), auditCommand(),
	} {
		cmd.GroupID, cmd.Long = operate, wrapHelp(cmd.Long)
		root.AddCommand(cmd)
	}
}

func wrapHelp(text string) string {
	page := display.NewPage(io.Discard)
	page.Width = 100
	for line := range strings.SplitSeq(text, "\n") {
		page.Prose(display.Span{}, display.Plain.Of(line))
	}
	return strings.TrimSpace(page.String())
}

// session is one run of a command that talks to the controller.
type session struct {
	cmd  *cobra.Command
	conn *connection
	api  *client.Client

	project string
	asJSON  bool
}

// newSession makes run the work of cmd, and adds the flags that all such commands have.
func newSession(cmd *cobra.Command, run func(ctx context.Context, s *session, args []string) error) *session {
	s := &session{cmd: cmd, conn: addConnectionFlags(cmd)}
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if s.api, err = s.conn.client(); err != nil {
			return err
		}
		return run(cmd.Context(), s, args)
	}
	return s
}

func (s *session) withJSON() *session {
	s.cmd.Flags().BoolVar(&s.asJSON, "json", false, "print everything, as JSON")
	return s
}

// withNames is for a command whose first argument names an endpoint or a deployment.
func (s *session) withNames() *session {
	s.cmd.Flags().StringVarP(&s.project, "project", "p", "", "look only in this project (default all that the token may see)")
	s.cmd.ValidArgsFunction = func(_ *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return s.complete(func(c *catalogue) (names []cobra.Completion) {
			for _, d := range c.deployments {
				names = append(names, cobra.CompletionWithDesc(c.shortName(d.Name), display.Safe(d.Title)+", "+display.Safe(string(d.Health))))
			}
			return names
		})
	}
	cobra.CheckErr(s.cmd.RegisterFlagCompletionFunc("project", func(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
		s.project = ""
		return s.complete(func(c *catalogue) []cobra.Completion {
			projects := map[string]bool{}
			for _, e := range c.Endpoints {
				projects[e.Name.Project()] = true
			}
			return slices.Sorted(maps.Keys(projects))
		})
	}))
	return s
}

// completionPatience is how long a Tab may freeze the shell.
const completionPatience = 2 * time.Second

func (s *session) complete(list func(*catalogue) []cobra.Completion) ([]cobra.Completion, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(s.cmd.Context(), completionPatience)
	defer cancel()
	var err error
	var c *catalogue
	if s.api, err = s.conn.client(); err == nil {
		c, err = s.catalogue(ctx)
	}
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	return list(c), cobra.ShellCompDirectiveNoFileComp
}

func (s *session) catalogue(ctx context.Context) (*catalogue, error) {
	overview, err := s.api.Overview(ctx)
	return newCatalogue(overview, s.project), err
}

// deployment returns the full name of the one deployment that a name means.
func (s *session) deployment(ctx context.Context, name string) (ebb.Name, error) {
	if ebb.KindDeployment.Check(ebb.Name(name)) == nil {
		return ebb.Name(name), nil
	}
	c, err := s.catalogue(ctx)
	if err != nil {
		return "", err
	}
	d, err := c.deployment(name)
	return d.Name, err
}

// show prints a value as JSON, or as lay puts it for a person.
func show[T any](s *session, value T, lay func(*display.Page, T)) error {
	page := display.NewPage(s.cmd.OutOrStdout())
	if s.asJSON {
		return display.JSON(s.cmd.OutOrStdout(), value, page.Terminal)
	}
	lay(page, value)
	return page.Flush()
}

// pause waits, and returns an error if ctx ends first.
func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// unlessZero leaves a table's cell empty for zero.
func unlessZero[N int | float64](v N, format func(float64) string) display.Span {
	if v == 0 {
		return display.Span{}
	}
	return display.Plain.Of(format(float64(v)))
}

func healthSpan(h ebb.Health) display.Span {
	switch h {
	case ebb.HealthServing:
		return display.Good.Of(string(h))
	case ebb.HealthDown:
		return display.Bad.Of(string(h))
	case ebb.HealthDegraded, ebb.HealthExpired:
		return display.Warn.Of(string(h))
	case ebb.HealthAsleep, ebb.HealthStopping:
		return display.Faint.Of(string(h))
	default:
		return display.Busy.Of(string(h))
	}
}

// shortVersion returns "chat@3" for a model version's full name.
func shortVersion(model ebb.Name) string { return string(ebb.Name(model.ID()).At(model.Version())) }

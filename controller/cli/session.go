package cli

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/ebb-serving/terraform-provider-ebb/controller/cli/display"
	"github.com/ebb-serving/terraform-provider-ebb/controller/wakeup"
	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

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
	s.cmd.ValidArgsFunction = s.completeFirst(func(ctx context.Context) (names []cobra.Completion, _ error) {
		c, err := s.catalogue(ctx)
		for _, d := range c.deployments {
			names = append(names, cobra.CompletionWithDesc(c.shortName(d.Name), display.Safe(d.Title)+", "+display.Safe(string(d.Health))))
		}
		return names, err
	})
	cobra.CheckErr(s.cmd.RegisterFlagCompletionFunc("project", func(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
		return s.complete(func(ctx context.Context) ([]cobra.Completion, error) {
			overview, err := s.api.Overview(ctx)
			projects := map[string]bool{}
			for _, e := range overview.Endpoints {
				projects[e.Name.Project()] = true
			}
			return slices.Sorted(maps.Keys(projects)), err
		})
	}))
	return s
}

// completionPatience is how long a Tab may freeze the shell.
const completionPatience = 2 * time.Second

// completeFirst offers list for the first argument, and nothing for any other.
func (s *session) completeFirst(list func(context.Context) ([]cobra.Completion, error)) cobra.CompletionFunc {
	return func(_ *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return s.complete(list)
	}
}

func (s *session) complete(list func(context.Context) ([]cobra.Completion, error)) (offers []cobra.Completion, _ cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(s.cmd.Context(), completionPatience)
	defer cancel()
	var err error
	if s.api, err = s.conn.client(); err == nil {
		offers, err = list(ctx)
	}
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	return offers, cobra.ShellCompDirectiveNoFileComp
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
	if wakeup.Sleep(ctx, d) {
		return nil
	}
	return context.Cause(ctx)
}

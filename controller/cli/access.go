package cli

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/ebb-serving/terraform-provider-ebb/controller/cli/display"
	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

func whoamiCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "whoami", Short: "Show who the token stands for, and its roles", Args: cobra.NoArgs}
	newSession(cmd, func(ctx context.Context, s *session, _ []string) error {
		caller, err := client.Get[ebb.Caller](ctx, s.api, "caller")
		if err != nil {
			return err
		}
		return show(s, caller, func(p *display.Page, c ebb.Caller) {
			for _, g := range c.Grants {
				p.Line(display.Plain.Of(c.Name + " is " + g.String()))
			}
			if c.ReadOnly {
				p.Line(display.Plain.Of("It is read-only."))
			}
			if !c.ExpireTime.IsZero() {
				p.Line(display.Plain.Of("It expires at " + c.ExpireTime.Local().Format(time.RFC3339) + "."))
			}
		})
	}).withJSON()
	return cmd
}

func tokenCommand() *cobra.Command {
	var wanted ebb.TokenRequest
	cmd := &cobra.Command{Use: "token", Short: "Print a short-lived token that is no stronger than your own", Args: cobra.NoArgs}
	newSession(cmd, func(ctx context.Context, s *session, _ []string) error {
		if wanted.Endpoint != "" && ebb.KindEndpoint.Check(wanted.Endpoint) != nil {
			if wanted.Project != ebb.AllProjects {
				s.project = wanted.Project
			}
			c, err := s.catalogue(ctx)
			if err != nil {
				return err
			}
			if wanted.Endpoint, err = c.endpoint(string(wanted.Endpoint)); err != nil {
				return err
			}
		}
		token, err := client.Do[ebb.Token](ctx, s.api, client.Call{Method: http.MethodPost, Path: "tokens", Body: wanted})
		if err == nil {
			_, err = fmt.Fprintln(cmd.OutOrStdout(), token.Token)
		}
		return err
	})
	flags := cmd.Flags()
	flags.StringVar((*string)(&wanted.Role), "role", "", "admin, deployer, viewer, invoker or gateway (default your own)")
	flags.StringVar(&wanted.Project, "project", "", `where the role holds, or "*" for all (default as for your own)`)
	flags.StringVar((*string)(&wanted.Endpoint), "endpoint", "", "the one endpoint that it may call")
	flags.DurationVar((*time.Duration)(&wanted.TTL), "ttl", ebb.DefaultTokenTTL, "how long it lasts; at most 24h")
	return cmd
}

func auditCommand() *cobra.Command {
	var project string
	var count int
	cmd := &cobra.Command{Use: "audit", Short: "Show who changed what, the newest first", Args: cobra.NoArgs}
	newSession(cmd, func(ctx context.Context, s *session, _ []string) error {
		call, entries := client.Call{Method: http.MethodGet, Path: "audit"}, []ebb.AuditEntry{}
		if project != "" {
			call.Path = ebb.KindProject.Name("", project) + "/audit"
		}
		for token := ""; len(entries) < count; {
			call.Query = url.Values{"page_size": {strconv.Itoa(count - len(entries))}, "page_token": {token}}
			page, err := client.Do[ebb.Page[ebb.AuditEntry]](ctx, s.api, call)
			if err != nil {
				return err
			}
			if entries, token = append(entries, page.Items...), page.NextPageToken; token == "" {
				break
			}
		}
		return show(s, entries, func(p *display.Page, entries []ebb.AuditEntry) {
			var rows [][]display.Span
			for _, e := range entries {
				rows = append(rows, display.Spans(e.Time.Local().Format(time.DateTime), e.Caller, e.Action, string(e.Target), e.Detail))
			}
			p.Table(display.Columns("TIME", "WHO", "DID", "TO", "DETAIL"), rows)
		})
	}).withJSON()
	cmd.Flags().StringVar(&project, "project", "", "only this project's; its admin may see no more")
	cmd.Flags().IntVarP(&count, "count", "n", 50, "how many entries")
	return cmd
}

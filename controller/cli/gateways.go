package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/ebb-serving/terraform-provider-ebb/controller/cli/display"
	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

func gatewaysCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "gateways", Short: "List the gateways and standby controllers that report to the leader", Args: cobra.NoArgs}
	newSession(cmd, func(ctx context.Context, s *session, _ []string) error {
		gateways, err := client.List[ebb.Gateway](ctx, s.api, "gateways")
		if err != nil {
			return err
		}
		return show(s, append([]ebb.Gateway{}, gateways...), layGateways)
	}).withJSON()
	return cmd
}

func layGateways(p *display.Page, gateways []ebb.Gateway) {
	if len(gateways) == 0 {
		p.Line(display.Plain.Of("The controller serves every prediction itself. `ebb gateway` runs a gateway apart from it."))
		return
	}
	var rows [][]display.Span
	silent := false
	for _, g := range gateways {
		role, state, seen := "gateway", display.Good.Of("reporting"), ""
		if g.Standby {
			role = "standby"
		}
		if !g.Reporting {
			state, silent = display.Warn.Of("silent"), true
		}
		if !g.SeenTime.IsZero() {
			seen = display.Relative(g.SeenTime, time.Now())
		}
		rows = append(rows, append(append(display.Spans(g.Name, role), state), display.Spans(seen, g.Version)...))
	}
	p.Table(display.Columns("NAME", "ROLE", "STATE", "SEEN", "VERSION"), rows)
	if silent {
		p.Gap()
		layWarnings(p, "While one is silent, demand is unknown, so nothing scales down and drains wait.", nil)
	}
}

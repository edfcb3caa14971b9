// Package cli is the ebb command.
package cli

import (
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ebb-serving/terraform-provider-ebb/controller/cli/display"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local/supervisor"
)

// New returns the root command.
func New(version string) *cobra.Command {
	root := &cobra.Command{
		Use:          "ebb",
		Short:        "Serve models on your own machines, scale them with demand, and take them to zero when idle",
		Version:      version,
		SilenceUsage: true,
	}
	root.AddCommand(serveCommand(version), gatewayCommand(version), agentCommand(version), adminCommand(), podCommand())
	root.AddCommand(backupCommand(), restoreCommand())
	addOperatorCommands(root)
	return root
}

// supervise is no cobra command: package cmd/ebb/supervise runs it before main.
const supervise = supervisor.Command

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
		simulateCommand(), hostsCommand(), gatewaysCommand(), doctorCommand(), whoamiCommand(), tokenCommand(), auditCommand(),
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

// Package cli is the ebb command.
package cli

import (
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/ebb-serving/terraform-provider-ebb/controller"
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

func addDataDirFlag(cmd *cobra.Command, dir *controller.DataDir) {
	cmd.Flags().StringVar((*string)(dir), "data-dir", inHome(".ebb"), "the folder that holds the controller's state")
}

func addCacheFlag(cmd *cobra.Command, gb *float64) {
	cmd.Flags().Float64Var(gb, "cache-gb", 0, "the most disk that downloaded artifacts may take (default half of it)")
}

func inHome(name string) string {
	home, _ := os.UserHomeDir() // with none, the path is relative to the working folder
	return filepath.Join(home, name)
}

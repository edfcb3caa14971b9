package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/ebb-serving/terraform-provider-ebb/controller"
)

func adminCommand() *cobra.Command {
	var dir controller.DataDir
	var databaseURL string
	reset := &cobra.Command{
		Use:   "reset-token",
		Short: "Replace the admin token, whether or not the controller is running",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := dir.ResetAdminToken(cmd.Context(), databaseURL); err != nil {
				return err
			}
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "The old admin token no longer works. The new one is in %s\n", dir.TokenFile())
			return err
		},
	}
	addDataDirFlag(reset, &dir)
	addDatabaseFlag(reset, &databaseURL)

	admin := &cobra.Command{Use: "admin", Short: "Commands that work on the database, and so need no token"}
	admin.AddCommand(reset, secretKeyCommand())
	return admin
}

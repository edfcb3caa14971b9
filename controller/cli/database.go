package cli

import (
	"os"
	"strings"

	"github.com/spf13/cobra"
)

const databaseVariable = "EBB_DATABASE_URL"

func addDatabaseFlag(cmd *cobra.Command, url *string) {
	cmd.Flags().StringVar(url, "database-url", "",
		"a postgres:// URL at which the state is kept, in place of SQLite in the data folder (default $"+databaseVariable+", which ps does not show)")
	*url = strings.TrimSpace(os.Getenv(databaseVariable)) // not as the flag's default, which --help would print
}

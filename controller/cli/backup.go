package cli

import (
	"context"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
)

func backupCommand() *cobra.Command {
	var conn connection
	var databaseURL string
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Write the state to a file, or to - for standard output, while the controller runs or not",
		Long: "Write the state to a file, or to - for standard output, while the controller runs or not. It holds secrets.\n\n" +
			"With " + client.TokenVariable + " set and no database or --data-dir named, it comes from the controller at " + client.AddressVariable + ".",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := untilSignal(cmd.Context())
			write := func(w io.Writer) error { return conn.dir.Backup(ctx, databaseURL, w) }
			if !conn.unset() && databaseURL == "" && !cmd.Flags().Changed("data-dir") {
				write = func(w io.Writer) error { return conn.download(ctx, w) }
			}
			if args[0] == "-" {
				return write(cmd.OutOrStdout())
			}
			return store.SaveBackup(args[0], write)
		},
	}
	addDataDirFlag(cmd, &conn.dir)
	addDatabaseFlag(cmd, &databaseURL)
	return cmd
}

// download copies a backup from the controller, and checks it on the way.
func (c *connection) download(ctx context.Context, w io.Writer) error {
	api, err := c.client()
	if err != nil {
		return err
	}
	backup, err := api.Backup(ctx)
	if err != nil {
		return err
	}
	return errors.Join(store.CheckBackup(io.TeeReader(backup, w)), backup.Close())
}

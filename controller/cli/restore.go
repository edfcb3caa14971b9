package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/ebb-serving/terraform-provider-ebb/controller"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

func restoreCommand() *cobra.Command {
	var dir controller.DataDir
	var databaseURL string
	var replace bool
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Put a backup, or - for standard input, in place of the state, while the controller runs or not",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			backup := cmd.InOrStdin()
			if args[0] != "-" {
				file, err := os.Open(args[0])
				if err != nil {
					return err
				}
				defer file.Close()
				backup = file
			}
			result, err := dir.Restore(untilSignal(cmd.Context()), databaseURL, backup, replace)
			if errors.Is(err, store.ErrNotEmpty) {
				err = fmt.Errorf("%w. Add --replace, which first backs up what it holds", err)
			}
			if err != nil {
				return fmt.Errorf("restore %s: %w", args[0], err)
			}
			return printRestored(cmd.OutOrStdout(), dir, databaseURL != "", result)
		},
	}
	addDataDirFlag(cmd, &dir)
	addDatabaseFlag(cmd, &databaseURL)
	cmd.Flags().BoolVar(&replace, "replace", false, "even if the database is not empty")
	cmd.AddCommand(
		restoreCall("status", "List what runs that the restored backup does not know", client.Call{Method: http.MethodGet, Path: "restore"}),
		restoreCall("confirm", "Remove what the restored backup does not know", client.Call{Method: http.MethodPost, Path: "restore/confirm"}),
	)
	return cmd
}

func printRestored(w io.Writer, dir controller.DataDir, postgres bool, r controller.Restored) error {
	into := string(dir)
	if postgres {
		into = "PostgreSQL"
	}
	text := fmt.Sprintf("Restored %d documents from %s into %s.\n", r.Documents, r.Time.Format(time.RFC3339), into)
	if r.Previous != "" {
		text += "What was there is in " + r.Previous + "\n"
	}
	if !r.TokenWorks {
		text += "The admin token is the one of that time, which " + dir.TokenFile() + " does not hold. `ebb admin reset-token` makes another.\n"
	}
	_, err := io.WriteString(w, text+"Whatever runs that the backup does not know is left alone: see `ebb restore status`, then run `ebb restore confirm`.\n")
	return err
}

func restoreCall(use, short string, call client.Call) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs}
	conn, asJSON := addConnectionFlags(cmd), cmd.Flags().Bool("json", false, "print it as JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		restore, err := send[ebb.Restore](cmd, conn, call)
		if err != nil {
			return err
		}
		if *asJSON {
			return json.NewEncoder(cmd.OutOrStdout()).Encode(restore)
		}
		table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
		_, err = io.WriteString(table, describeRestore(restore))
		return errors.Join(err, table.Flush())
	}
	return cmd
}

func describeRestore(r ebb.Restore) string {
	if r.RestoreTime.IsZero() {
		return "No backup has been restored.\n"
	}
	var text strings.Builder
	fmt.Fprintf(&text, "The backup of %s was restored at %s.\n", r.BackupTime.Format(time.RFC3339), r.RestoreTime.Format(time.RFC3339))
	if len(r.Strays) == 0 {
		text.WriteString("Nothing that it does not know has turned up.\n")
	} else {
		text.WriteString("It does not know these:\n\nKIND\tID\tWHERE\n")
		for _, s := range r.Strays {
			fmt.Fprintf(&text, "%s\t%s\t%s\n", s.Kind, s.ID, s.Where)
		}
		text.WriteString("\n")
	}
	if r.Pending() {
		return text.String() + "Whatever has no record is left alone until `ebb restore confirm`.\n"
	}
	return text.String() + "Whatever has no record is removed, as confirmed at " + r.ConfirmTime.Format(time.RFC3339) + ".\n"
}

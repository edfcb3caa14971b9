package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/ebb-serving/terraform-provider-ebb/controller"
	"github.com/ebb-serving/terraform-provider-ebb/controller/cli/display"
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
	newSession(cmd, func(ctx context.Context, s *session, _ []string) error {
		restore, err := client.Do[ebb.Restore](ctx, s.api, call)
		if err != nil {
			return err
		}
		return show(s, restore, layRestore)
	}).withJSON()
	return cmd
}

func layRestore(p *display.Page, r ebb.Restore) {
	say := func(format string, args ...any) { p.Line(display.Plain.Sprintf(format, args...)) }
	if r.RestoreTime.IsZero() {
		say("No backup has been restored.")
		return
	}
	say("The backup of %s was restored at %s.", r.BackupTime.Format(time.RFC3339), r.RestoreTime.Format(time.RFC3339))
	if len(r.Strays) == 0 {
		say("Nothing that it does not know has turned up.")
	} else {
		var rows [][]display.Span
		for _, s := range r.Strays {
			rows = append(rows, display.Spans(string(s.Kind), s.ID, s.Where))
		}
		say("It does not know these:")
		p.Gap()
		p.Table(display.Columns("KIND", "ID", "WHERE"), rows)
		p.Gap()
	}
	if r.Pending() {
		say("Whatever has no record is left alone until `ebb restore confirm`.")
	} else {
		say("Whatever has no record is removed, as confirmed at %s.", r.ConfirmTime.Format(time.RFC3339))
	}
}

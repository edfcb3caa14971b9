package cli

import (
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/ebb-serving/terraform-provider-ebb/controller/logging"
)

// logFlags set up the log of a command that serves.
type logFlags struct {
	format logging.Format
	level  slog.Level
}

func (f *logFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().TextVar(&f.format, "log-format", logging.Text, "the `format` of the log: text or json")
	cmd.Flags().TextVar(&f.level, "log-level", slog.LevelInfo, "the least `level` that is logged: debug, info, warn or error")
}

func (f *logFlags) logger(cmd *cobra.Command) *slog.Logger {
	return logging.New(cmd.ErrOrStderr(), f.format, f.level)
}

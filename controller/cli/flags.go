package cli

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ebb-serving/terraform-provider-ebb/controller"
	"github.com/ebb-serving/terraform-provider-ebb/controller/logging"
)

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

const databaseVariable = "EBB_DATABASE_URL"

func addDatabaseFlag(cmd *cobra.Command, url *string) {
	cmd.Flags().StringVar(url, "database-url", "",
		"a postgres:// URL at which the state is kept, in place of SQLite in the data folder (default $"+databaseVariable+", which ps does not show)")
	*url = strings.TrimSpace(os.Getenv(databaseVariable)) // not as the flag's default, which --help would print
}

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

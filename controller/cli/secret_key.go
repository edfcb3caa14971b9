package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ebb-serving/terraform-provider-ebb/controller"
	"github.com/ebb-serving/terraform-provider-ebb/controller/secret"
)

func addSecretKeyFlag(cmd *cobra.Command, file *string) {
	cmd.Flags().StringVar(file, "secret-key-file", "", "the keys that encrypt secrets, which all controllers must share (default secret-key in --data-dir)")
}

func secretKeyCommand() *cobra.Command {
	var cfg controller.Config
	var forget bool
	// Each command says what it did in a report, which is printed after a failure too.
	command := func(use, short string, run func(cmd *cobra.Command, report *strings.Builder) error) *cobra.Command {
		cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
			var report strings.Builder
			err := run(cmd, &report)
			_, printErr := fmt.Fprint(cmd.OutOrStdout(), &report)
			return cmp.Or(err, printErr)
		}}
		addDataDirFlag(cmd, &cfg.DataDir)
		addDatabaseFlag(cmd, &cfg.DatabaseURL)
		addSecretKeyFlag(cmd, &cfg.SecretKeyFile)
		return cmd
	}

	add := command("add", "Add a new key to the file, without using it yet", func(_ *cobra.Command, report *strings.Builder) error {
		id, err := cfg.SecretKeys().Add()
		if err == nil {
			fmt.Fprintf(report, "Added the key %s to %s. Back that up and give it to every controller, then run `ebb admin secret-key rotate`.\n", id, cfg.SecretKeys())
		}
		return err
	})
	rotate := command("rotate", "Encrypt every secret under the file's newest key", func(cmd *cobra.Command, report *strings.Builder) error {
		return cfg.WithVault(cmd.Context(), func(v secret.Vault) error {
			r, err := v.Rotate(cmd.Context(), forget)
			if err != nil {
				return err
			}
			for _, name := range r.Forgotten {
				fmt.Fprintf(report, "Deleted %s, which could not be read.\n", name)
			}
			fmt.Fprintf(report, "Secrets now encrypted under the key %s: %d. Keep older keys for as long as the backups that need them.\n", r.KeyID, r.Encrypted)
			return nil
		})
	})
	rotate.Long = rotate.Short + ", in one transaction.\n\n" +
		"If the key in use is lost for good, run `add`, and then this with --forget-unreadable."
	rotate.Flags().BoolVar(&forget, "forget-unreadable", false, "delete the secrets whose key is lost, so that they can be created again")
	status := command("status", "Say which key is in use, and fail unless the file has it", func(cmd *cobra.Command, report *strings.Builder) error {
		return cfg.WithVault(cmd.Context(), func(v secret.Vault) error {
			s, err := v.Status(cmd.Context())
			fmt.Fprintf(report, "In use:  %s\nIn file: %s\nValues:  %d\n", cmp.Or(s.InUse, "none"), cmp.Or(strings.Join(s.InFile, " "), "none"), s.Values)
			return err
		})
	})

	cmd := &cobra.Command{Use: "secret-key", Short: "Manage the key that encrypts secrets, whether or not controllers are running"}
	cmd.AddCommand(add, rotate, status)
	return cmd
}

package cli

import (
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/ebb-serving/terraform-provider-ebb/controller/artifact"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/kube/sidecar"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

func podCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "pod", Short: "Run inside a replica's Pod; the controller starts this itself", Hidden: true}
	cmd.AddCommand(attendCommand(), fetchCommand())
	return cmd
}

func attendCommand() *cobra.Command {
	var cfg sidecar.Config
	cmd := &cobra.Command{
		Use:   "attend",
		Short: "Run beside the model server",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return sidecar.Run(untilSignal(cmd.Context()), cfg) },
	}
	flags := cmd.Flags()
	flags.StringVar(&cfg.Replica, "replica", "", "the replica's ID")
	flags.IntVar(&cfg.ServerPort, "server-port", ebb.DefaultPort, "the model server's port")
	flags.DurationVar(&cfg.Hold, "hold", ebb.DefaultDrainTimeout, "the longest that the server's SIGTERM is held back for a drain")
	flags.TimeVar(&cfg.Deadline, "deadline", time.Time{}, []string{time.RFC3339}, "the time after which nothing is held back")
	return cmd
}

func fetchCommand() *cobra.Command {
	var dir string
	var options ebb.ArtifactOptions
	cmd := &cobra.Command{
		Use:   "fetch URI",
		Short: "Download the model's artifact",
		Args:  cobra.ExactArgs(1),
		Run: func(cmd *cobra.Command, args []string) {
			a, err := ebb.Runtime{ArtifactURI: args[0], Container: ebb.Container{Artifact: &options}}.ArtifactIn("")
			if err == nil {
				err = sidecar.Fetch(untilSignal(cmd.Context()), dir, a, func(progress string) { cmd.Println(progress) })
			}
			if err == nil {
				return
			}
			cmd.PrintErrln(sidecar.FailurePrefix + err.Error())
			if artifact.IsHopeless(err) {
				os.Exit(sidecar.ExitHopeless)
			}
			os.Exit(1)
		},
	}
	cmd.Flags().StringVar(&dir, "into", ".", "an empty folder")
	cmd.Flags().StringArrayVar(&options.Exclude, "exclude", nil, "a pattern of files to leave out")
	return cmd
}

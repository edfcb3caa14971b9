package cli

import (
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/ebb-serving/terraform-provider-ebb/controller"
	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
)

func gatewayCommand(version string) *cobra.Command {
	cfg := controller.GatewayConfig{Version: version}
	var logs logFlags
	cmd := &cobra.Command{
		Use:   "gateway",
		Short: "Serve predictions apart from the controller, and go on when it is down",
		Long: "Serve predictions apart from the controller, and go on when it is down.\n\n" +
			"A gateway keeps nothing on disk. It takes its token from " + client.TokenVariable + ".",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg.Token, cfg.Log = os.Getenv(client.TokenVariable), logs.logger(cmd)
			if address := os.Getenv(client.AddressVariable); address != "" && !cmd.Flags().Changed("controller") {
				cfg.Controllers = []string{address}
			}
			return controller.RunGateway(untilSignal(cmd.Context()), cfg)
		},
	}
	addPortFlags(cmd, &cfg.PortConfig, "127.0.0.1:8480", 5*time.Second)
	cmd.Flags().StringSliceVar(&cfg.Controllers, "controller", []string{client.DefaultAddress},
		"the URL of each controller, or one that leads to any of them; also "+client.AddressVariable)
	logs.addTo(cmd)
	return cmd
}

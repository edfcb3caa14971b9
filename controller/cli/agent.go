package cli

import (
	"cmp"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/ebb-serving/terraform-provider-ebb/controller"
	"github.com/ebb-serving/terraform-provider-ebb/controller/textfile"
)

const (
	controllerVariable = "EBB_CONTROLLER"
	joinTokenVariable  = "EBB_JOIN_TOKEN"
)

func agentCommand(version string) *cobra.Command {
	cfg := controller.AgentConfig{Version: version}
	var tokenFile string
	var logs logFlags
	cmd := &cobra.Command{
		Use:   "agent",
		Short: "Run replicas on this machine for a controller on another",
		Long: "Run replicas on this machine for a controller on another. The first start needs the command that `ebb hosts token` prints.\n\n" +
			"SIGTERM leaves replicas running for the next start to adopt. Ctrl-C stops them too.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			self, err := ownExecutable()
			if err != nil {
				return err
			}
			if tokenFile != "" {
				token, err := textfile.Read(tokenFile)
				if err != nil {
					return fmt.Errorf("--join-token-file: %w", err)
				}
				cfg.JoinToken = string(token)
			}
			// Not as the flags' defaults, which --help prints.
			cfg.Controller, cfg.JoinToken = cmp.Or(cfg.Controller, os.Getenv(controllerVariable)), cmp.Or(cfg.JoinToken, os.Getenv(joinTokenVariable))
			cfg.Supervisor = []string{self, supervise}
			cfg.Log = logs.logger(cmd)
			return controller.RunAgent(untilSignal(cmd.Context()), cfg)
		},
	}
	flags := cmd.Flags()
	flags.StringVar((*string)(&cfg.DataDir), "data-dir", inHome(".ebb-agent"), "the folder that holds the agent's key and its replicas")
	flags.StringVar(&cfg.Controller, "controller", "", "the controller's --advertise-url, which is remembered; or set "+controllerVariable)
	flags.StringVar(&cfg.JoinToken, "join-token", "", "a token from \"ebb hosts token\", ignored once it has been used; or set "+joinTokenVariable)
	flags.StringVar(&tokenFile, "join-token-file", "", "a file that holds the join token")
	cmd.MarkFlagsMutuallyExclusive("join-token", "join-token-file")
	flags.StringVar(&cfg.Listen, "listen", ":8472", "the address that the controller dials; it admits nobody else")
	flags.StringVar(&cfg.Advertise, "advertise-address", "", "the HOST:PORT at which the controller reaches --listen, if that is behind NAT")
	flags.Float64Var(&cfg.Capacity.VCPUs, "cpus", 0, "the vCPUs to offer (default all)")
	flags.Float64Var(&cfg.Capacity.MemoryGB, "memory-gb", 0, "the memory to offer (default all)")
	addCacheFlag(cmd, &cfg.CacheGB)
	flags.StringSliceVar(&cfg.GPUs.GPUs, "gpus", nil, "the GPUs to offer, by index or UUID (default all)")
	flags.StringVar(&cfg.GPUs.AcceleratorType, "accelerator-type", "", "what to call the GPUs, in place of the model that the driver reports")
	logs.addTo(cmd)
	return cmd
}

package cli

import (
	"context"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/ebb-serving/terraform-provider-ebb/controller"
	"github.com/ebb-serving/terraform-provider-ebb/controller/auth"
	"github.com/ebb-serving/terraform-provider-ebb/controller/relay"
	"github.com/ebb-serving/terraform-provider-ebb/controller/scaling"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

func serveCommand(version string) *cobra.Command {
	cfg := controller.Config{Version: version}
	var logs logFlags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the controller: the API, the gateway and the scaling loop",
		Long: "Run the controller: the API, the gateway and the scaling loop.\n\n" +
			"SIGTERM leaves replicas running for the next start to adopt. Ctrl-C stops them too, and they return at the next start.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			self, err := ownExecutable()
			if err != nil {
				return err
			}
			cfg.Tokens = auth.Chosen{Admin: os.Getenv(auth.AdminTokenVariable), Gateway: os.Getenv(auth.GatewayTokenVariable)}
			cfg.Supervisor = []string{self, supervise}
			cfg.Log = logs.logger(cmd)
			return controller.Run(untilSignal(cmd.Context()), cfg)
		},
	}
	addDataDirFlag(cmd, &cfg.DataDir)
	addDatabaseFlag(cmd, &cfg.DatabaseURL)
	addCacheFlag(cmd, &cfg.CacheGB)
	addSecretKeyFlag(cmd, &cfg.SecretKeyFile)
	addPortFlags(cmd, &cfg.PortConfig, "127.0.0.1:8470", 0)
	flags := cmd.Flags()
	flags.StringVar(&cfg.PeerURL, "peer-url", "", "the URL at which other controllers on the same database reach this one (default where it listens)")
	flags.DurationVar(&cfg.GatewayTimeout, "gateway-timeout", relay.DefaultTimeout, "how long a silent gateway blocks scale-down and drains")
	flags.StringVar(&cfg.AdvertiseURL, "advertise-url", "", "https://HOST:PORT at which agents reach this machine; without it, nothing listens for them")
	flags.StringVar(&cfg.AgentListen, "agent-listen", "", "the address to serve agents on (default the port of --advertise-url)")
	flags.DurationVar(&cfg.ScaleTick, "scale-tick", scaling.DefaultTick, "how often signals are read")
	flags.DurationVar(&cfg.ScaleWindow, "scale-window", scaling.DefaultWindow, "how long a high target holds off scale-down")
	flags.DurationVar(&cfg.MinIdlePeriod, "min-idle-period", ebb.MinIdlePeriod, "the shortest scale-to-zero period that a spec may set")
	logs.addTo(cmd)
	return cmd
}

func addPortFlags(cmd *cobra.Command, cfg *controller.PortConfig, listen string, delay time.Duration) {
	flags := cmd.Flags()
	flags.StringVar(&cfg.Listen, "listen", listen, "the address to serve on; any but loopback needs TLS")
	flags.StringVar(&cfg.TLSCert, "tls-cert", "", "a PEM file with the certificate chain")
	flags.StringVar(&cfg.TLSKey, "tls-key", "", "a PEM file with the certificate's key")
	flags.BoolVar(&cfg.BehindTLSProxy, "behind-tls-proxy", false, "serve plain HTTP beyond loopback, because a proxy in front provides TLS")
	flags.DurationVar(&cfg.KeyTrust, "trust-keys-for", auth.DefaultTrust, "how long to accept tokens while cut off from the leader and the database")
	flags.DurationVar(&cfg.ShutdownDelay, "shutdown-delay", delay, "how long to serve on after SIGTERM with /readyz failing, so that a load balancer can notice")
}

// ownExecutable returns a path to this program. Linux has one that still works after an upgrade removes the file.
func ownExecutable() (string, error) {
	if runtime.GOOS == "linux" {
		return "/proc/self/exe", nil
	}
	return os.Executable()
}

// untilSignal returns a context that ends at SIGINT or SIGTERM. A second signal ends the process at once.
func untilSignal(parent context.Context) context.Context {
	ctx, cancel := context.WithCancelCause(parent)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		var cause error
		if <-signals == os.Interrupt {
			cause = controller.ErrInterrupted
		}
		signal.Stop(signals)
		cancel(cause)
	}()
	return ctx
}

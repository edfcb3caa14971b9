package cli

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

func hostsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "hosts", Short: "Add, list, drain and remove the machines that run ebb agent"}
	cmd.AddCommand(showHostCommand(), drainCommand(), undrainCommand(), disableGPUCommand(), enableGPUCommand(), removeHostCommand())
	cmd.AddCommand(joinTokenCommand(), listsHosts(&cobra.Command{Use: "list", Short: "List the hosts"}))
	return listsHosts(cmd)
}

// listsHosts makes listing the hosts the work of cmd.
func listsHosts(cmd *cobra.Command) *cobra.Command {
	cmd.Args = cobra.NoArgs
	newSession(cmd, func(ctx context.Context, s *session, _ []string) error {
		hosts, err := s.hosts(ctx)
		if err != nil {
			return err
		}
		return show(s, hosts, layHosts)
	}).withJSON()
	return cmd
}

func (s *session) hosts(ctx context.Context) ([]ebb.Host, error) {
	page, err := client.Get[ebb.Page[ebb.Host]](ctx, s.api, ebb.KindHost.In(""))
	return page.Items, err
}

// hostSession is newSession for a command whose first argument is a host's name.
func hostSession(use, short string, run func(ctx context.Context, s *session, host ebb.Name, args []string) error) *session {
	named := func(_ *cobra.Command, args []string) error { return ebb.KindHost.CheckID(args[0]) }
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.MatchAll(cobra.ExactArgs(strings.Count(use, " ")), named)}
	s := newSession(cmd, func(ctx context.Context, s *session, args []string) error {
		return run(ctx, s, ebb.KindHost.Name("", args[0]), args[1:])
	})
	cmd.ValidArgsFunction = s.completeFirst(func(ctx context.Context) (names []cobra.Completion, _ error) {
		hosts, err := s.hosts(ctx)
		for _, h := range hosts {
			names = append(names, h.Name.ID())
		}
		return names, err
	})
	return s
}

// hostCommand makes a command about one host that prints the line which run returns.
func hostCommand(use, short string, run func(ctx context.Context, s *session, host ebb.Name, args []string) (string, error)) *cobra.Command {
	return hostSession(use, short, func(ctx context.Context, s *session, host ebb.Name, args []string) error {
		line, err := run(ctx, s, host, args)
		if err == nil {
			_, err = fmt.Fprintln(s.cmd.OutOrStdout(), line)
		}
		return err
	}).cmd
}

func showHostCommand() *cobra.Command {
	return hostSession("show NAME", "Show a host's GPUs, replicas, images and artifacts", func(ctx context.Context, s *session, host ebb.Name, _ []string) error {
		h, err := client.Get[ebb.Host](ctx, s.api, host)
		if err != nil {
			return err
		}
		return show(s, h, layHost)
	}).withJSON().cmd
}

func joinTokenCommand() *cobra.Command {
	var request ebb.JoinRequest
	var env bool
	cmd := hostCommand("token NAME", "Print the command with which one machine joins a pool",
		func(ctx context.Context, s *session, host ebb.Name, _ []string) (string, error) {
			token, err := client.Do[ebb.JoinToken](ctx, s.api, client.Call{Method: http.MethodPost, Path: host + "/joinToken", Body: request})
			if err != nil {
				return "", err
			}
			s.cmd.PrintErrf("For one machine, until %s:\n", token.ExpireTime.Local().Format(localTime))
			if env {
				return fmt.Sprintf("%s=%s\n%s=%s", controllerVariable, token.Controller, joinTokenVariable, token.Token), nil
			}
			return fmt.Sprintf("ebb agent --controller %s --join-token %s", token.Controller, token.Token), nil
		})
	cmd.Flags().StringVar(&request.Pool, "pool", "", "the pool to join")
	cmd.Flags().DurationVar((*time.Duration)(&request.TTL), "ttl", ebb.DefaultJoinTokenTTL.Std(), "how long the token lasts")
	cmd.Flags().BoolVar(&env, "env", false, "print an environment file for the systemd unit instead")
	cobra.CheckErr(cmd.MarkFlagRequired("pool"))
	return cmd
}

func disableGPUCommand() *cobra.Command {
	var reason string
	cmd := hostCommand("disable-gpu NAME GPU", "Take a GPU out of use, by index or UUID, and move its replicas",
		func(ctx context.Context, s *session, host ebb.Name, args []string) (string, error) {
			_, err := client.Do[ebb.Host](ctx, s.api, client.Call{
				Method: http.MethodPost, Path: host + "/disableGpu", Body: ebb.GPURequest{GPU: args[0], Reason: reason},
			})
			return fmt.Sprintf("GPU %s of host %q is out of use. Its replicas serve until they are replaced.", args[0], host.ID()), err
		})
	cmd.Flags().StringVar(&reason, "reason", "", "a note for whoever wonders why")
	return cmd
}

func enableGPUCommand() *cobra.Command {
	return hostCommand("enable-gpu NAME GPU", "Put a GPU back in use",
		func(ctx context.Context, s *session, host ebb.Name, args []string) (string, error) {
			_, err := client.Do[ebb.Host](ctx, s.api, client.Call{
				Method: http.MethodPost, Path: host + "/enableGpu", Body: ebb.GPURequest{GPU: args[0]},
			})
			return fmt.Sprintf("GPU %s of host %q is in use again.", args[0], host.ID()), err
		})
}

func drainCommand() *cobra.Command {
	var request ebb.DrainRequest
	cmd := hostCommand("drain NAME", "Move a host's replicas elsewhere, and give it no more",
		func(ctx context.Context, s *session, host ebb.Name, _ []string) (string, error) {
			h, err := client.Do[ebb.Host](ctx, s.api, client.Call{Method: http.MethodPost, Path: host + "/drain", Body: request})
			return fmt.Sprintf("Host %q takes no more replicas, and has %d to move. `ebb hosts list` shows DRAINED when it has none.",
				host.ID(), len(h.Replicas)), err
		})
	cmd.Flags().DurationVar((*time.Duration)(&request.Within), "within", 0, "stop its replicas after this long even if they have no replacement (default never)")
	return cmd
}

func undrainCommand() *cobra.Command {
	return hostCommand("undrain NAME", "Let a host take replicas again",
		func(ctx context.Context, s *session, host ebb.Name, _ []string) (string, error) {
			_, err := client.Do[ebb.Host](ctx, s.api, client.Call{Method: http.MethodPost, Path: host + "/undrain"})
			return fmt.Sprintf("Host %q takes replicas again.", host.ID()), err
		})
}

func removeHostCommand() *cobra.Command {
	var force bool
	cmd := hostCommand("remove NAME", "Forget a host, and refuse its tokens and certificate",
		func(ctx context.Context, s *session, host ebb.Name, _ []string) (string, error) {
			_, err := client.Do[struct{}](ctx, s.api, client.Call{
				Method: http.MethodDelete, Path: host, Query: url.Values{"force": {strconv.FormatBool(force)}},
			})
			return fmt.Sprintf("Host %q is removed. Its agent exits when it next reports.", host.ID()), err
		})
	cmd.Flags().BoolVar(&force, "force", false, "even if it has replicas, whose requests are cut")
	return cmd
}

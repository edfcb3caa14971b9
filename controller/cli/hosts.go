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
	conn := addConnectionFlags(cmd)
	cmd.AddCommand(showCommand(conn), drainCommand(conn), undrainCommand(conn), disableGPUCommand(conn), enableGPUCommand(conn), removeCommand(conn))
	for _, aboutOne := range cmd.Commands() {
		aboutOne.ValidArgsFunction = completeHost(conn)
	}
	cmd.AddCommand(tokenCommand(conn), listsHosts(&cobra.Command{Use: "list", Short: "List the hosts"}, conn))
	return listsHosts(cmd, conn)
}

func hostName(id string) (ebb.Name, error) {
	if err := ebb.KindHost.CheckID(id); err != nil {
		return "", usageError("%v", err)
	}
	return ebb.KindHost.Name("", id), nil
}

// hostCommand makes a command whose first argument is a host's name, and which prints what run returns.
func hostCommand(use, short string, run func(cmd *cobra.Command, host ebb.Name, args []string) (string, error)) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, Args: cobra.ExactArgs(strings.Count(use, " ")),
		RunE: func(cmd *cobra.Command, args []string) error {
			name, err := hostName(args[0])
			if err != nil {
				return err
			}
			line, err := run(cmd, name, args[1:])
			if err == nil {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), line)
			}
			return err
		},
	}
}

func tokenCommand(conn *connection) *cobra.Command {
	var request ebb.JoinRequest
	var env bool
	cmd := hostCommand("token NAME", "Print the command with which one machine joins a pool", func(cmd *cobra.Command, host ebb.Name, _ []string) (string, error) {
		token, err := send[ebb.JoinToken](cmd, conn, client.Call{Method: http.MethodPost, Path: host + "/joinToken", Body: request})
		if err != nil {
			return "", err
		}
		cmd.PrintErrf("For one machine, until %s:\n", token.ExpireTime.Local().Format("2006-01-02 15:04 MST"))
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

// listsHosts makes listing the hosts the work of cmd.
func listsHosts(cmd *cobra.Command, conn *connection) *cobra.Command {
	s := (&session{cmd: cmd}).withJSON()
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		page, err := send[ebb.Page[ebb.Host]](cmd, conn, listHosts)
		if err != nil {
			return err
		}
		return show(s, page.Items, layHosts)
	}
	return cmd
}

var listHosts = client.Call{Method: http.MethodGet, Path: ebb.Name(ebb.KindHost.Collection)}

func completeHost(conn *connection) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionPatience)
		defer cancel()
		if cmd.SetContext(ctx); len(args) == 0 {
			page, _ := send[ebb.Page[ebb.Host]](cmd, conn, listHosts) // with no answer, there is nothing to offer
			for _, h := range page.Items {
				names = append(names, h.Name.ID())
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

func showCommand(conn *connection) *cobra.Command {
	cmd := &cobra.Command{Use: "show NAME", Short: "Show a host's GPUs, replicas, images and artifacts", Args: cobra.ExactArgs(1)}
	s := (&session{cmd: cmd}).withJSON()
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		name, err := hostName(args[0])
		if err != nil {
			return err
		}
		h, err := send[ebb.Host](cmd, conn, client.Call{Method: http.MethodGet, Path: name})
		if err != nil {
			return err
		}
		return show(s, h, layHost)
	}
	return cmd
}

func disableGPUCommand(conn *connection) *cobra.Command {
	var reason string
	const short = "Take a GPU out of use, by index or UUID, and move its replicas"
	cmd := hostCommand("disable-gpu NAME GPU", short, func(cmd *cobra.Command, host ebb.Name, args []string) (string, error) {
		_, err := send[ebb.Host](cmd, conn, client.Call{Method: http.MethodPost, Path: host + "/disableGpu", Body: ebb.GPURequest{GPU: args[0], Reason: reason}})
		return fmt.Sprintf("GPU %s of host %q is out of use. Its replicas serve until they are replaced.", args[0], host.ID()), err
	})
	cmd.Flags().StringVar(&reason, "reason", "", "a note for whoever wonders why")
	return cmd
}

func enableGPUCommand(conn *connection) *cobra.Command {
	return hostCommand("enable-gpu NAME GPU", "Put a GPU back in use", func(cmd *cobra.Command, host ebb.Name, args []string) (string, error) {
		_, err := send[ebb.Host](cmd, conn, client.Call{Method: http.MethodPost, Path: host + "/enableGpu", Body: ebb.GPURequest{GPU: args[0]}})
		return fmt.Sprintf("GPU %s of host %q is in use again.", args[0], host.ID()), err
	})
}

func drainCommand(conn *connection) *cobra.Command {
	var request ebb.DrainRequest
	cmd := hostCommand("drain NAME", "Move a host's replicas elsewhere, and give it no more", func(cmd *cobra.Command, host ebb.Name, _ []string) (string, error) {
		h, err := send[ebb.Host](cmd, conn, client.Call{Method: http.MethodPost, Path: host + "/drain", Body: request})
		return fmt.Sprintf("Host %q takes no more replicas, and has %d to move. `ebb hosts list` shows DRAINED when it has none.", host.ID(), len(h.Replicas)), err
	})
	cmd.Flags().DurationVar((*time.Duration)(&request.Within), "within", 0, "stop its replicas after this long even if they have no replacement (default never)")
	return cmd
}

func undrainCommand(conn *connection) *cobra.Command {
	return hostCommand("undrain NAME", "Let a host take replicas again", func(cmd *cobra.Command, host ebb.Name, _ []string) (string, error) {
		_, err := send[ebb.Host](cmd, conn, client.Call{Method: http.MethodPost, Path: host + "/undrain"})
		return fmt.Sprintf("Host %q takes replicas again.", host.ID()), err
	})
}

func removeCommand(conn *connection) *cobra.Command {
	var force bool
	cmd := hostCommand("remove NAME", "Forget a host, and refuse its tokens and certificate", func(cmd *cobra.Command, host ebb.Name, _ []string) (string, error) {
		_, err := send[struct{}](cmd, conn, client.Call{Method: http.MethodDelete, Path: host, Query: url.Values{"force": {strconv.FormatBool(force)}}})
		return fmt.Sprintf("Host %q is removed. Its agent exits when it next reports.", host.ID()), err
	})
	cmd.Flags().BoolVar(&force, "force", false, "even if it has replicas, whose requests are cut")
	return cmd
}

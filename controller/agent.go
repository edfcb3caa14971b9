package controller

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/ebb-serving/terraform-provider-ebb/controller/agent"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// AgentConfig is what `ebb agent` is told.
type AgentConfig struct {
	DataDir               DataDir
	Controller, JoinToken string
	Listen, Advertise     string
	GPUs                  ebb.LocalPool
	Capacity              local.Resources // a field that is zero takes the machine's own
	CacheGB               float64

	Supervisor []string // a command that runs `ebb supervise`
	Version    string
	Log        *slog.Logger
}

func (c *AgentConfig) validate() error {
	if c.Controller != "" {
		u, err := parseAgentURL(c.Controller)
		if err != nil {
			return fmt.Errorf("--controller %w", err)
		}
		c.Controller = u.String()
	}
	if _, _, err := net.SplitHostPort(c.Advertise); c.Advertise != "" && err != nil {
		return fmt.Errorf("--advertise-address must be HOST:PORT: %w", err)
	}
	if !(c.Capacity.VCPUs >= 0 && c.Capacity.MemoryGB >= 0) || math.IsInf(c.Capacity.VCPUs+c.Capacity.MemoryGB, 0) {
		return errors.New("--cpus and --memory-gb must be positive numbers")
	}
	if err := (ebb.Pool{Local: &c.GPUs}).Validate().Err(); err != nil {
		return errors.New(strings.NewReplacer("local.", "--", "accelerator_type", "accelerator-type").Replace(err.Error()))
	}
	return nil
}

// parseAgentURL reads the address at which agents reach a controller.
func parseAgentURL(text string) (*url.URL, error) {
	if text = strings.TrimSpace(text); !strings.Contains(text, "://") {
		text = "https://" + text
	}
	u, err := url.Parse(strings.TrimRight(text, "/"))
	if err != nil || u.Hostname() == "" || u.Port() == "" || u.String() != (&url.URL{Scheme: "https", Host: u.Host}).String() {
		return nil, errors.New("must have the form https://HOST:PORT")
	}
	return u, nil
}

// RunAgent runs replicas for a controller until ctx ends. They keep running, unless the cause is ErrInterrupted
// or the host was removed.
func RunAgent(ctx context.Context, cfg AgentConfig) error {
	if err := cfg.validate(); err != nil {
		return err
	}
	dir, err := filepath.Abs(string(cfg.DataDir))
	if err != nil {
		return err
	}
	machine, err := machineConfig(DataDir(dir), cfg.Supervisor, cfg.CacheGB, cfg.Log)
	if err != nil {
		return err
	}
	lock, err := DataDir(dir).lock()
	if err != nil {
		return err
	}
	defer lock.Close()

	// Listening comes first, so that gateways queue during adoption and are not turned away.
	listener, err := net.Listen("tcp", cfg.Listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	defer listener.Close()
	own := agent.Config{
		Dir: dir, Controller: cfg.Controller, JoinToken: cfg.JoinToken, Listener: listener, Address: cfg.Advertise,
		GPUs: cfg.GPUs, Version: cfg.Version, Log: cfg.Log,
	}
	id, err := agent.Identify(ctx, own)
	if err != nil {
		return err
	}
	// A rented machine is its replica's machine type, whatever its kernel makes of that.
	machine.Reserve, machine.Capacity = !id.Rented, cfg.Capacity
	if own.Host, err = local.Open(machine); err != nil {
		return err
	}
	defer own.Host.Close()

	var stopErr error
	stop := func() { stopErr = stopAll(context.WithoutCancel(ctx), own.Host, cfg.Log) }
	own.Closed = func() {
		if errors.Is(context.Cause(ctx), ErrInterrupted) {
			stop()
		}
	}
	if err = agent.Run(ctx, own, id); errors.Is(err, agent.ErrRemoved) {
		stop()
	}
	return errors.Join(err, stopErr)
}

package controller

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/auth"
	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Config is what `ebb serve` is told.
type Config struct {
	DataDir DataDir
	// DatabaseURL names a PostgreSQL database, and may hold a password. Without it, state is in SQLite in DataDir.
	DatabaseURL string
	// Tokens replace the stored ones. Without an admin token, the first start makes one and writes it to DataDir.
	Tokens auth.Chosen
	PortConfig
	// PeerURL is where the other controllers on the database reach this one. Empty is where it listens.
	PeerURL string
	// GatewayTimeout is how long a gateway that has fallen silent is waited for.
	GatewayTimeout time.Duration

	// AdvertiseURL is where agents reach the controller. Without it, nothing listens for them.
	AdvertiseURL string
	AgentListen  string // empty is AdvertiseURL's port

	ScaleTick, ScaleWindow, MinIdlePeriod time.Duration

	SecretKeyFile string // empty is secret-key in DataDir

	CacheGB float64 // for downloaded artifacts; zero is half of the disk

	Supervisor []string // a command that runs `ebb supervise`; its program is also what new hosts download
	Version    string
	Log        *slog.Logger
}

// alone reports whether the state is in SQLite, which no other controller can share.
func (c Config) alone() bool { return c.DatabaseURL == "" }

func (c Config) validate() error {
	switch {
	case c.ScaleTick < 10*time.Millisecond:
		return errors.New("--scale-tick must be at least 10ms")
	case c.ScaleWindow < c.ScaleTick:
		return errors.New("--scale-window must be at least --scale-tick")
	case c.MinIdlePeriod <= 0 || c.MinIdlePeriod > ebb.DefaultIdlePeriod:
		return errors.New("--min-idle-period must be above 0 and at most 1h")
	case c.GatewayTimeout <= 0:
		return errors.New("--gateway-timeout must be above 0")
	case c.PeerURL != "" && c.alone():
		return errors.New("--peer-url needs --database-url, as only one controller can use SQLite")
	case c.AgentListen != "" && c.AdvertiseURL == "":
		return errors.New("--agent-listen needs --advertise-url, which tells agents where to dial")
	}
	return nil
}

// peerURL returns where the other controllers reach this one.
func (c Config) peerURL(p *port) (string, error) {
	address := cmp.Or(c.PeerURL, p.url)
	if own := p.Addr().(*net.TCPAddr); c.PeerURL == "" && own.IP.IsUnspecified() {
		address = strings.Replace(p.url, own.String(), net.JoinHostPort(hostName(), strconv.Itoa(own.Port)), 1)
	}
	address, err := client.ParseAddress(address)
	if err != nil {
		return "", fmt.Errorf("--peer-url: %w", err)
	}
	return address, nil
}

// listenForAgents returns nil unless the operator asked for it. It returns the URL to advertise too.
func (c Config) listenForAgents() (net.Listener, string, error) {
	if c.AdvertiseURL == "" {
		return nil, "", nil
	}
	u, err := parseAgentURL(c.AdvertiseURL)
	if err != nil {
		return nil, "", fmt.Errorf("--advertise-url %w", err)
	}
	// The advertised address may be a NAT's or a load balancer's, which is none of this machine's.
	address := ":" + u.Port()
	if ip := net.ParseIP(u.Hostname()); ip.IsUnspecified() {
		return nil, "", fmt.Errorf("--advertise-url must name an address that hosts can dial, not %s", ip)
	} else if ip.IsLoopback() || u.Hostname() == "localhost" {
		address = u.Host
	}
	listener, err := net.Listen("tcp", cmp.Or(c.AgentListen, address))
	if err != nil {
		return nil, "", fmt.Errorf("listen for agents, on a port apart from --listen: %w", err)
	}
	if u.Port() == "0" {
		u.Host = net.JoinHostPort(u.Hostname(), strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	}
	return listener, u.String(), nil
}

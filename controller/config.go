package controller

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Config is what `ebb serve` is told.
type Config struct {
	DataDir DataDir
	// DatabaseURL names a PostgreSQL database, and may hold a password. Without it, state is in SQLite in DataDir.
	DatabaseURL string
	Listen      string
	// TLSCert and TLSKey are PEM files. Without them only loopback is served, unless BehindTLSProxy is set.
	TLSCert, TLSKey string
	BehindTLSProxy  bool

	// AdvertiseURL is where agents reach the controller. Without it, nothing listens for them.
	AdvertiseURL string
	AgentListen  string // empty is AdvertiseURL's port

	ScaleTick, ScaleWindow, MinIdlePeriod time.Duration

	CacheGB float64 // for downloaded artifacts; zero is half of the disk

	Supervisor []string // a command that runs `ebb supervise`; its program is also what new hosts download
	Version    string
	Log        *slog.Logger
}

func (c Config) validate() error {
	switch {
	case c.ScaleTick < 10*time.Millisecond:
		return errors.New("--scale-tick must be at least 10ms")
	case c.ScaleWindow < c.ScaleTick:
		return errors.New("--scale-window must be at least --scale-tick")
	case c.MinIdlePeriod <= 0 || c.MinIdlePeriod > ebb.DefaultIdlePeriod:
		return errors.New("--min-idle-period must be above 0 and at most 1h")
	case (c.TLSCert == "") != (c.TLSKey == ""):
		return errors.New("--tls-cert and --tls-key go together")
	case c.AgentListen != "" && c.AdvertiseURL == "":
		return errors.New("--agent-listen needs --advertise-url, which tells agents where to dial")
	}
	return nil
}

// listen refuses to put tokens on a network in the clear. It returns the listener's URL too.
func (c Config) listen() (net.Listener, string, error) {
	address, err := net.ResolveTCPAddr("tcp", c.Listen)
	if err != nil {
		return nil, "", fmt.Errorf("--listen: %w", err)
	}
	if !address.IP.IsLoopback() && c.TLSCert == "" && !c.BehindTLSProxy {
		return nil, "", fmt.Errorf("%s is not a loopback address, so tokens would cross the network unencrypted. "+
			"Give --tls-cert and --tls-key, or --behind-tls-proxy if a proxy in front provides TLS", c.Listen)
	}
	var secure *tls.Config
	if c.TLSCert != "" {
		pair, err := tls.LoadX509KeyPair(c.TLSCert, c.TLSKey)
		if err != nil {
			return nil, "", fmt.Errorf("load --tls-cert and --tls-key: %w", err)
		}
		secure = &tls.Config{Certificates: []tls.Certificate{pair}, NextProtos: []string{"h2", "http/1.1"}, MinVersion: tls.VersionTLS12}
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, "", err
	}
	if secure != nil {
		return tls.NewListener(listener, secure), "https://" + listener.Addr().String(), nil
	}
	return listener, "http://" + listener.Addr().String(), nil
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

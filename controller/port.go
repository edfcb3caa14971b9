package controller

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ebb-serving/terraform-provider-ebb/controller/gateway"
	"github.com/ebb-serving/terraform-provider-ebb/controller/textfile"
)

// shutdownGrace is how long requests in flight, and then interrupted replicas, get to finish.
const shutdownGrace = 30 * time.Second

// PortConfig says where a controller or a gateway serves its callers.
type PortConfig struct {
	Listen string
	// TLSCert and TLSKey are PEM files. Without them only loopback is served, unless BehindTLSProxy is set.
	TLSCert, TLSKey string
	BehindTLSProxy  bool
	// ShutdownDelay is how long it goes on serving, but not ready, so that a load balancer can notice.
	ShutdownDelay time.Duration
	// KeyTrust is how long tokens are accepted after the last word from the leader or the database.
	KeyTrust time.Duration
}

// port is an open PortConfig.
type port struct {
	net.Listener
	url         string
	certificate *tls.Certificate // nil without TLS
	delay       time.Duration
}

// open refuses to put tokens on a network in the clear.
func (c PortConfig) open() (*port, error) {
	if (c.TLSCert == "") != (c.TLSKey == "") {
		return nil, errors.New("--tls-cert and --tls-key go together")
	}
	if c.KeyTrust < time.Second {
		return nil, errors.New("--trust-keys-for must be at least 1s")
	}
	address, err := net.ResolveTCPAddr("tcp", c.Listen)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	if !address.IP.IsLoopback() && c.TLSCert == "" && !c.BehindTLSProxy {
		return nil, fmt.Errorf("%s is not a loopback address, so tokens would cross the network unencrypted. "+
			"Give --tls-cert and --tls-key, or --behind-tls-proxy if a proxy in front provides TLS", c.Listen)
	}
	p := &port{url: "http://", delay: c.ShutdownDelay}
	if c.TLSCert != "" {
		pair, err := c.loadKeyPair()
		if err != nil {
			return nil, fmt.Errorf("load --tls-cert and --tls-key: %w", err)
		}
		p.url, p.certificate = "https://", &pair
	}
	if p.Listener, err = net.ListenTCP("tcp", address); err != nil {
		return nil, fmt.Errorf("%w. Give --listen another address", err)
	}
	if p.url += p.Addr().String(); p.certificate != nil {
		p.Listener = tls.NewListener(p.Listener, &tls.Config{
			Certificates: []tls.Certificate{*p.certificate}, NextProtos: []string{"h2", "http/1.1"}, MinVersion: tls.VersionTLS12,
		})
	}
	return p, nil
}

func (c PortConfig) loadKeyPair() (tls.Certificate, error) {
	chain, chainErr := textfile.Read(c.TLSCert)
	key, keyErr := textfile.Read(c.TLSKey)
	if err := cmp.Or(chainErr, keyErr); err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(chain, key)
}

// serve serves until ctx ends, and then lets the requests in flight finish. rest answers all that the front does not.
func (f *front) serve(ctx context.Context, p *port, metrics prometheus.Gatherer, rest http.HandlerFunc) error {
	closing, beginClosing := context.WithCancel(context.WithoutCancel(ctx))
	defer beginClosing()
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	server := &http.Server{
		Handler: f.handler(closing, metrics, logRequests(f.log, rest)), Protocols: &protocols,
		ErrorLog:          slog.NewLogLogger(f.log.Handler(), slog.LevelWarn),
		ReadHeaderTimeout: gateway.MaxStall, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
	}
	closeUnusedAtShutdown(server)
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(p) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}

	if f.leaving.Store(true); f.isReady() {
		f.log.Info("shutting down")
		time.Sleep(p.delay)
	}
	beginClosing()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	if server.Shutdown(ctx) != nil {
		return server.Close()
	}
	return nil
}

// closeUnusedAtShutdown spares Shutdown its five seconds' wait for a connection that has sent nothing, which any
// client with a pool leaves behind. The server would take no request from it anyway.
func closeUnusedAtShutdown(server *http.Server) {
	var unused sync.Map
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		if state == http.StateNew {
			unused.Store(conn, nil)
		} else {
			unused.Delete(conn)
		}
	}
	server.RegisterOnShutdown(func() {
		for conn := range unused.Range {
			_ = conn.(net.Conn).Close()
		}
	})
}

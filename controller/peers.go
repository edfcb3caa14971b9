package controller

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/agent/wire"
	"github.com/ebb-serving/terraform-provider-ebb/controller/auth"
)

// peers is how a gateway or a standby reaches the leader.
type peers struct {
	token        string
	http1, http2 *http.Transport
}

// newPeers takes the certificate that this controller serves with, if any. Controllers answer to one name, whatever
// address they are reached at, so the others must show one for that name, from a known authority or its own chain.
func newPeers(own *tls.Certificate) peers {
	secure := &tls.Config{MinVersion: tls.VersionTLS12}
	if own != nil {
		if secure.RootCAs, _ = x509.SystemCertPool(); secure.RootCAs == nil {
			secure.RootCAs = x509.NewCertPool()
		}
		for _, der := range own.Certificate {
			if cert, err := x509.ParseCertificate(der); err == nil {
				secure.RootCAs.AddCert(cert)
			}
		}
		if names := own.Leaf.DNSNames; len(names) > 0 {
			secure.ServerName = strings.Replace(names[0], "*", "any", 1)
		}
	}
	transport := func(protocols http.Protocols) *http.Transport {
		return &http.Transport{
			Protocols: &protocols, TLSClientConfig: secure.Clone(), DialContext: (&net.Dialer{Timeout: 2 * time.Second}).DialContext,
			IdleConnTimeout: time.Minute, MaxIdleConnsPerHost: 64, DisableCompression: true,
		}
	}
	var http1, http2 http.Protocols
	http1.SetHTTP1(true)
	http2.SetHTTP2(true)
	http2.SetUnencryptedHTTP2(true)
	return peers{token: auth.NewToken(), http1: transport(http1), http2: transport(http2)}
}

// transport keeps HTTP/2 for gRPC, which needs it, as a tunnel needs HTTP/1.1.
func (p peers) transport(r *http.Request) *http.Transport {
	if strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc") {
		return p.http2
	}
	return p.http1
}

// peer returns the controller at an address. Every call fails if that is nil.
func (p peers) peer(address *url.URL) wire.Peer {
	peer := wire.Peer{Client: &http.Client{Transport: p.http1}, Token: p.token}
	if address != nil {
		peer.URL = address.String()
	}
	return peer
}

package pki

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"strings"
)

// ErrStranger is the failure of a handshake with anyone but the controller that made the agent's join token.
var ErrStranger = errors.New("its certificate is not from the controller that made the join token")

func roots(authority *x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(authority)
	return pool
}

// ServerConfig is for the port that agents dial. A machine that is joining has no certificate yet,
// so handlers ask Peer who is calling.
func (a *Authority) ServerConfig() *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13, ClientAuth: tls.VerifyClientCertIfGiven, ClientCAs: roots(a.cert),
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return a.certificate() },
	}
}

// Peer returns the host that a connection's verified certificate names. The certificate is nil if there is none.
func Peer(state *tls.ConnectionState) (host string, cert *x509.Certificate) {
	if state == nil || len(state.VerifiedChains) == 0 {
		return "", nil
	}
	cert = state.VerifiedChains[0][0]
	return strings.TrimSuffix(cert.Subject.CommonName, hostSuffix), cert
}

// ClientConfig is for dialling one host.
func (a *Authority) ClientConfig(host string, publicKey []byte) *tls.Config {
	return hostConfig(roots(a.cert), host, publicKey, a.certificate)
}

// hostConfig checks the host's key too, because a removed host's name can be used again.
func hostConfig(authority *x509.CertPool, host string, publicKey []byte, own func() (*tls.Certificate, error)) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13, ServerName: host + hostSuffix, RootCAs: authority,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return own() },
		VerifyConnection: func(state tls.ConnectionState) error {
			if !bytes.Equal(state.PeerCertificates[0].RawSubjectPublicKeyInfo, publicKey) {
				return errors.New("its key is not the one that joined")
			}
			return nil
		},
	}
}

// AgentConfig is for both ends of an agent. Its peer must be the controller whose authority has this pin, or its gateway.
// own returns the agent's certificate, which is empty until it has joined.
func AgentConfig(authorityPin string, own func() *tls.Certificate) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13, ServerName: controllerName, SessionTicketsDisabled: true,
		GetCertificate:       func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return own(), nil },
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return own(), nil },
		// The standard checks need the authority's certificate beforehand. VerifyConnection makes them once it has come.
		InsecureSkipVerify: true, ClientAuth: tls.RequireAnyClientCert,
		VerifyConnection: func(state tls.ConnectionState) error {
			chain := state.PeerCertificates
			if len(chain) != 2 || pin(chain[1]) != authorityPin {
				return ErrStranger
			}
			// A gateway only ever calls, and then names the host. The agent's own calls name the controller.
			name := controllerName
			if state.ServerName != controllerName && !IsController(&state) {
				name = gatewayName
			}
			_, err := chain[0].Verify(x509.VerifyOptions{DNSName: name, Roots: roots(chain[1])})
			return err
		},
	}
}

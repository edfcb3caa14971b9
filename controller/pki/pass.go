package pki

import (
	"crypto/ecdsa"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"sync"
	"time"
)

// gatewayName is the role that lets its holder reach replicas through an agent, and give no orders.
const gatewayName = "gateway.ebb.internal"

// Grant is a gateway's certificate and the authority's, both in DER.
type Grant struct {
	Certificate []byte `json:"certificate"`
	Authority   []byte `json:"authority"`
}

// IssuePass returns a gateway's certificate for a public key in DER.
func (a *Authority) IssuePass(publicKey []byte) (Grant, error) {
	key, err := parseKey(publicKey)
	if err != nil {
		return Grant{}, err
	}
	cert, err := a.issue(key, gatewayName)
	return Grant{Certificate: cert, Authority: a.cert.Raw}, err
}

// IsController reports whether the peer of an agent's connection is the controller, and not just a gateway.
func IsController(state *tls.ConnectionState) bool {
	return state.PeerCertificates[0].VerifyHostname(controllerName) == nil
}

// Pass is a gateway's key and certificate, which live only in memory. It is safe for concurrent use.
type Pass struct {
	key       *ecdsa.PrivateKey
	publicKey []byte

	mu        sync.Mutex // guards what follows
	own       *tls.Certificate
	authority *x509.Certificate
	renewTime time.Time
	issue     func(publicKey []byte) (Grant, error)
}

// NewPass returns a Pass that has no certificate yet.
func NewPass() (*Pass, error) {
	key, err := NewKey()
	if err != nil {
		return nil, err
	}
	publicKey, err := x509.MarshalPKIXPublicKey(key.Public())
	return &Pass{key: key, publicKey: publicKey}, err
}

// Request returns the public key if it is time for a new certificate, and otherwise nil.
func (p *Pass) Request() []byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Now().Before(p.renewTime) {
		return nil
	}
	return p.publicKey
}

// Accept takes a new certificate.
func (p *Pass) Accept(g Grant) error {
	leaf, err := x509.ParseCertificate(g.Certificate)
	authority, authorityErr := x509.ParseCertificate(g.Authority)
	if err = errors.Join(err, authorityErr); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.own = &tls.Certificate{Certificate: [][]byte{g.Certificate, g.Authority}, PrivateKey: p.key, Leaf: leaf}
	p.authority, p.renewTime = authority, time.Now().Add(time.Until(leaf.NotAfter)/3)
	return nil
}

// RenewFrom has the Pass get its certificates by itself, starting with a new one.
func (p *Pass) RenewFrom(issue func(publicKey []byte) (Grant, error)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.issue, p.renewTime = issue, time.Time{}
}

// ClientConfig is for dialling one host.
func (p *Pass) ClientConfig(host string, publicKey []byte) *tls.Config {
	err := p.renew()
	p.mu.Lock()
	defer p.mu.Unlock()
	own := p.own
	if own == nil {
		return hostConfig(x509.NewCertPool(), host, publicKey, func() (*tls.Certificate, error) { return nil, errors.Join(errNoPass, err) })
	}
	return hostConfig(roots(p.authority), host, publicKey, func() (*tls.Certificate, error) { return own, nil })
}

var errNoPass = errors.New("this gateway has no certificate yet")

func (p *Pass) renew() error {
	p.mu.Lock()
	issue := p.issue
	p.mu.Unlock()
	if issue == nil || p.Request() == nil {
		return nil
	}
	grant, err := issue(p.publicKey)
	if err != nil {
		return err
	}
	return p.Accept(grant)
}

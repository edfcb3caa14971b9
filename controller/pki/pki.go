// Package pki issues and checks the certificates with which a controller and its agents know each other.
//
// A certificate names a role, not a network address: the controller, a gateway or one host. So machines can change their
// addresses, and a host's certificate can never pass for the controller's.
package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"net"
	"sync"
	"time"
)

const (
	// DefaultLifetime is how long a certificate lasts. It is renewed after a third of that.
	DefaultLifetime = 90 * 24 * time.Hour

	authorityLifetime = 30 * 365 * 24 * time.Hour
	backdating        = time.Hour // for a machine whose clock is behind

	controllerName = "controller.ebb.internal"
	hostSuffix     = ".host.ebb.internal"
)

// Authority is a controller's certificate authority.
type Authority struct {
	cert      *x509.Certificate
	key       *ecdsa.PrivateKey
	lifetime  time.Duration
	advertise string

	mu  sync.Mutex // guards own
	own *tls.Certificate
}

// OpenAuthority takes what NewAuthority made. Its certificates last for lifetime.
// The controller's own also names advertise, a host name or IP address, for clients such as curl.
func OpenAuthority(data []byte, advertise string, lifetime time.Duration) (*Authority, error) {
	pair, err := tls.X509KeyPair(data, data)
	if err != nil {
		return nil, err
	}
	key, ok := pair.PrivateKey.(*ecdsa.PrivateKey)
	if !ok {
		return nil, errors.New("its key is not ECDSA")
	}
	return &Authority{cert: pair.Leaf, key: key, lifetime: lifetime, advertise: advertise}, nil
}

// NewAuthority returns the certificate and the private key of a new authority, in PEM.
func NewAuthority() ([]byte, error) {
	key, err := NewKey()
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "Ebb hosts"}, NotBefore: time.Now().Add(-backdating), NotAfter: time.Now().Add(authorityLifetime),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	secret, err := x509.MarshalPKCS8PrivateKey(key)
	return append(encode("CERTIFICATE", cert), encode("PRIVATE KEY", secret)...), err
}

func encode(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}

// NewKey makes a private key.
func NewKey() (*ecdsa.PrivateKey, error) { return ecdsa.GenerateKey(elliptic.P256(), rand.Reader) }

// PEM returns the authority's certificate.
func (a *Authority) PEM() string { return string(encode("CERTIFICATE", a.cert.Raw)) }

// Pin returns the hash by which an agent recognises this authority.
func (a *Authority) Pin() string { return pin(a.cert) }

func pin(cert *x509.Certificate) string {
	sum := sha256.Sum256(cert.RawSubjectPublicKeyInfo)
	return hex.EncodeToString(sum[:])
}

// IssueHost returns a certificate for a host's public key. Both are DER.
func (a *Authority) IssueHost(host string, publicKey []byte) ([]byte, error) {
	key, err := parseKey(publicKey)
	if err != nil {
		return nil, err
	}
	return a.issue(key, host+hostSuffix)
}

func parseKey(der []byte) (*ecdsa.PublicKey, error) {
	parsed, err := x509.ParsePKIXPublicKey(der)
	key, ok := parsed.(*ecdsa.PublicKey)
	if err != nil || !ok {
		return nil, errors.New("the public key is not an ECDSA key in DER")
	}
	return key, nil
}

func (a *Authority) issue(key *ecdsa.PublicKey, names ...string) ([]byte, error) {
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: names[0]}, NotBefore: time.Now().Add(-backdating), NotAfter: time.Now().Add(a.lifetime),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else if name != "" {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	return x509.CreateCertificate(rand.Reader, template, a.cert, key, a.key)
}

// Due reports whether it is time to renew a certificate.
func (a *Authority) Due(cert *x509.Certificate) bool {
	return time.Until(cert.NotAfter) < a.lifetime*2/3
}

// certificate returns the controller's own, which lives only in memory.
func (a *Authority) certificate() (*tls.Certificate, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.own != nil && !a.Due(a.own.Leaf) {
		return a.own, nil
	}
	key, err := NewKey()
	if err != nil {
		return nil, err
	}
	der, err := a.issue(&key.PublicKey, controllerName, a.advertise)
	if err != nil {
		return nil, err
	}
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	// The authority's goes along, because an agent has only its pin.
	a.own = &tls.Certificate{Certificate: [][]byte{der, a.cert.Raw}, PrivateKey: key, Leaf: leaf}
	return a.own, nil
}

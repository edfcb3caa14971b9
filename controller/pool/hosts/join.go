package hosts

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/agent/wire"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pki"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Invitation says which machine may join, and as what.
type Invitation struct {
	Host, Pool string
	TTL        time.Duration // zero is ebb.DefaultJoinTokenTTL
	// Rented keeps the host out of Pool's reach: only LaunchOn uses it.
	Rented    bool
	LostAfter time.Duration // zero is ebb.DefaultLostAfter
}

var errNotListening = ebb.Errorf(ebb.FailedPrecondition,
	"the controller does not listen for agents. Start `ebb serve` with --advertise-url https://HOST:PORT, an address that the hosts can reach")

// Invite makes a join token. Repeating it makes another, and the first of a host's tokens to be used voids the rest.
// A machine that joins under the name of an existing host takes its place.
func (f *Fleet) Invite(in Invitation) (ebb.JoinToken, error) {
	if err := ebb.KindHost.CheckID(in.Host); err != nil {
		return ebb.JoinToken{}, ebb.Errorf(ebb.InvalidArgument, "%v", err)
	}
	if f.cfg.Listener == nil {
		return ebb.JoinToken{}, errNotListening
	}
	f.mu.Lock()
	if f.hosts[in.Host] == nil {
		f.add(record{Name: in.Host, Pool: in.Pool, Rented: in.Rented, LostAfter: ebb.Duration(in.LostAfter)})
	}
	f.mu.Unlock()

	token, expiry := f.authority.NewToken(in.Host), time.Now().Add(cmp.Or(in.TTL, ebb.DefaultJoinTokenTTL.Std())).UTC()
	err := f.change(in.Host, func(h *host) error {
		if h.Pool != in.Pool || h.Rented != in.Rented || h.forgotten {
			return ebb.Errorf(ebb.AlreadyExists, "host %q belongs to pool %q. Remove it first, or choose another name", h.Name, h.Pool)
		}
		maps.DeleteFunc(h.Tokens, func(_ string, t time.Time) bool { return t.Before(time.Now()) })
		if h.Tokens == nil {
			h.Tokens = map[string]time.Time{}
		}
		h.Tokens[token.Hash()] = expiry
		return nil
	})
	if err != nil {
		return ebb.JoinToken{}, err
	}
	return ebb.JoinToken{Controller: f.cfg.URL, Token: token.Reveal(), ExpireTime: expiry}, nil
}

// Download is how a new machine gets the controller's own program:
//
//	curl --fail --cacert CA_FILE --header "Authorization: Bearer JOIN_TOKEN" URL
//
// That does not use the token up.
type Download struct {
	URL       string
	SHA256    string // in hexadecimal
	Authority string // the PEM certificate that vouches for URL
}

// Download fails if the controller does not listen for agents.
func (f *Fleet) Download() (Download, error) {
	if f.cfg.Listener == nil {
		return Download{}, errNotListening
	}
	sum, err := f.checksum()
	return Download{URL: f.cfg.URL + wire.BinaryPath, SHA256: sum, Authority: f.authority.PEM()}, err
}

func checksum(path string) (string, error) {
	program, err := os.Open(path)
	if err != nil {
		return "", fmt.Errorf("read the controller's own program: %w", err)
	}
	defer program.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, program)
	return hex.EncodeToString(hash.Sum(nil)), err
}

func (f *Fleet) handler() http.Handler {
	mux := http.NewServeMux()
	wire.Join.Handle(mux, f.join)
	wire.Heartbeat.Handle(mux, f.report)
	mux.HandleFunc("GET "+wire.BinaryPath, func(w http.ResponseWriter, r *http.Request) {
		token, _ := pki.ParseToken(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")) // a broken one names no host
		f.mu.Lock()
		h := f.hosts[token.Host]
		invited := h != nil && h.invitedBy(token)
		f.mu.Unlock()
		if invited {
			http.ServeFile(w, r, f.cfg.Binary)
		} else {
			wire.WriteError(w, errBadToken)
		}
	})
	return mux
}

// errBadToken is the same for every cause, so that a caller learns nothing of which hosts there are.
var errBadToken = ebb.Errorf(ebb.Unauthenticated, "the join token has expired, was used already or was withdrawn. Make another with `ebb hosts token`")

func (h *host) invitedBy(token pki.Token) bool {
	return !h.forgotten && time.Now().Before(h.Tokens[token.Hash()])
}

func (f *Fleet) join(r *http.Request, in wire.JoinRequest) (welcome wire.Welcome, err error) {
	token, _ := pki.ParseToken(in.Token) // a broken one names no host
	err = f.change(token.Host, func(h *host) (err error) {
		// A machine that missed the answer may ask again, for the same key.
		again := h.JoinedBy == token.Hash() && bytes.Equal(h.PublicKey, in.PublicKey)
		if !again && !h.invitedBy(token) {
			return errBadToken
		}
		if welcome.Certificate, err = f.authority.IssueHost(h.Name, in.PublicKey); err != nil {
			return ebb.Errorf(ebb.InvalidArgument, "%v", err)
		}
		welcome.Rented = h.Rented
		// Its replicas wait for its first report, as the same machine may still have them.
		h.Tokens, h.JoinedBy, h.PublicKey = nil, token.Hash(), in.PublicKey
		if h.link != nil {
			f.connect(h)
		}
		f.cfg.Log.Info("a host joined", "host", h.Name, "pool", h.Pool, "from", r.RemoteAddr)
		return nil
	})
	if ebb.CodeOf(err) == ebb.NotFound {
		err = errBadToken
	}
	return welcome, err
}

func (f *Fleet) report(r *http.Request, report wire.Report) (welcome wire.Welcome, err error) {
	name, cert := pki.Peer(r.TLS)
	if cert == nil {
		return welcome, ebb.Errorf(ebb.InvalidArgument, "a report needs a host's certificate")
	}
	address, err := dialAddress(report.Address, r.RemoteAddr)
	if err != nil {
		return welcome, ebb.Errorf(ebb.InvalidArgument, "the agent's address: %v", err)
	}

	f.mu.Lock()
	h := f.hosts[name]
	if h == nil || h.forgotten || !bytes.Equal(h.PublicKey, cert.RawSubjectPublicKeyInfo) {
		f.mu.Unlock()
		return welcome, f.turnAway(name, address, report)
	}
	fresh := h.state() != ebb.HostOnline || h.boot != report.Boot
	if h.Lost = false; h.link == nil || h.Address != address {
		h.Address = address
		f.connect(h)
	}
	h.absorb(report)
	if fresh {
		h.failing = false
		f.changed.Ring()
	}
	welcome.Period = h.period()
	f.mu.Unlock()

	f.saveOrLog(h)
	if fresh {
		f.cfg.Log.Info("a host is online", "host", name, "address", address, "version", report.Version)
		f.capacityChanged()
	}
	if f.authority.Due(cert) {
		welcome.Certificate, err = f.authority.IssueHost(name, cert.RawSubjectPublicKeyInfo)
	}
	return welcome, err
}

// dialAddress completes an agent's address with the one that it called from.
func dialAddress(advertised, remote string) (string, error) {
	host, port, err := net.SplitHostPort(advertised)
	if err == nil && (host == "" || net.ParseIP(host).IsUnspecified()) {
		host, _, err = net.SplitHostPort(remote)
	}
	return net.JoinHostPort(host, port), err
}

package agent

import (
	"context"
	"crypto/ecdsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/ebb-serving/terraform-provider-ebb/controller/agent/wire"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pki"
	"github.com/ebb-serving/terraform-provider-ebb/controller/wakeup"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// The files in an agent's folder. A join works on the second, so a bad token never costs a good identity.
const identityFile, joiningFile = "identity.json", "joining.json"

// Identity is who an agent is, and whom it obeys.
type Identity struct {
	Controller  string `json:"controller"`
	Host        string `json:"host"`
	Pin         string `json:"pin"`
	JoinedBy    string `json:"joined_by"`        // the token's hash
	Rented      bool   `json:"rented,omitempty"` // the machine was made for one replica
	Key         []byte `json:"key"`
	Certificate []byte `json:"certificate,omitempty"`

	key *ecdsa.PrivateKey
}

// loadIdentity returns the zero identity if there is no file.
func loadIdentity(path string) (id Identity, err error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return id, nil
	}
	if err == nil {
		err = json.Unmarshal(data, &id)
	}
	if err == nil {
		id.key, err = x509.ParseECPrivateKey(id.Key)
	}
	if err != nil {
		return id, fmt.Errorf("read %s: %w. Delete it and join again", path, err)
	}
	return id, nil
}

func (id Identity) save(path string) error {
	data, err := json.Marshal(id)
	if err != nil {
		return err
	}
	return renameio.WriteFile(path, data, 0o600)
}

func (id Identity) certificate() *tls.Certificate {
	return &tls.Certificate{Certificate: [][]byte{id.Certificate}, PrivateKey: id.key}
}

// Identify returns the agent's identity, and joins first if it was given a token that it has not used.
func Identify(ctx context.Context, cfg Config) (Identity, error) {
	path := filepath.Join(cfg.Dir, identityFile)
	id, err := loadIdentity(path)
	if err != nil {
		return id, err
	}
	if cfg.Controller != "" {
		id.Controller = cfg.Controller
	}
	if cfg.JoinToken != "" {
		token, err := pki.ParseToken(cfg.JoinToken)
		if err != nil {
			return id, err
		}
		if id.Controller == "" {
			return id, errors.New("--controller is needed to join: give the controller's --advertise-url")
		}
		if token.Hash() != id.JoinedBy {
			if id, err = join(ctx, cfg, id.Controller, token); err != nil {
				return id, fmt.Errorf("join %s: %w", id.Controller, err)
			}
		}
	}
	if id.key == nil {
		return id, errors.New("this machine has not joined a pool. Run the command that `ebb hosts token` prints")
	}
	if err := id.save(path); err != nil {
		return id, err
	}
	return id, os.RemoveAll(filepath.Join(cfg.Dir, joiningFile))
}

func join(ctx context.Context, cfg Config, controller string, token pki.Token) (Identity, error) {
	// The key is saved before it is sent, so that a crash before the answer does not waste the token.
	path := filepath.Join(cfg.Dir, joiningFile)
	id, err := loadIdentity(path)
	id.Controller, id.Host, id.Pin, id.JoinedBy = controller, token.Host, token.Pin, token.Hash()
	if err == nil && id.key == nil {
		if id.key, err = pki.NewKey(); err == nil {
			id.Key, err = x509.MarshalECPrivateKey(id.key)
		}
	}
	if err == nil {
		err = id.save(path)
	}
	if err != nil {
		return id, err
	}
	request := wire.JoinRequest{Token: token.Reveal()}
	if request.PublicKey, err = x509.MarshalPKIXPublicKey(id.key.Public()); err != nil {
		return id, err
	}

	peer := wire.Peer{URL: controller, Client: wire.NewClient(pki.AgentConfig(id.Pin, func() *tls.Certificate { return new(tls.Certificate) }))}
	defer peer.Client.CloseIdleConnections()
	for warned := false; ; warned = true {
		attempt, cancel := context.WithTimeout(ctx, reportTimeout)
		welcome, err := wire.Join.Call(attempt, peer, request)
		cancel()
		id.Certificate, id.Rented = welcome.Certificate, welcome.Rented
		if errors.Is(err, pki.ErrStranger) || errors.Is(err, http.ErrSchemeMismatch) {
			return id, fmt.Errorf("%w. --controller must be the controller's --advertise-url, not the address of its API", err)
		}
		if code := ebb.CodeOf(err); code != ebb.Internal && code != ebb.Unavailable {
			return id, err
		}
		if !warned {
			cfg.Log.Warn("cannot reach the controller yet; will keep trying", "controller", controller, "error", err)
		}
		if !wakeup.Sleep(ctx, maxRetryPause) {
			return id, err
		}
	}
}

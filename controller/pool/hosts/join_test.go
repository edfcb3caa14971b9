package hosts_test

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/agent/wire"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pki"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/hosts"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/pooltest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// credentials returns what the machine keeps of its join.
func (m *machine) credentials() (pin string, cert *tls.Certificate) {
	m.t.Helper()
	var id struct {
		Pin              string
		Key, Certificate []byte
	}
	must(m.t, json.Unmarshal([]byte(read(m.t, filepath.Join(m.cfg.Dir, "identity.json"))), &id))
	return id.Pin, &tls.Certificate{
		Certificate: [][]byte{id.Certificate}, Leaf: rigtest.Must(x509.ParseCertificate(id.Certificate))(m.t),
		PrivateKey: rigtest.Must(x509.ParseECPrivateKey(id.Key))(m.t),
	}
}

func TestTokenJoinsOneMachineOnceAndOnlyItsHashIsKept(t *testing.T) {
	t.Parallel()
	f := open(t)
	spare := f.machine("one")
	first := f.join("one")
	secret := first.cfg.JoinToken[strings.LastIndex(first.cfg.JoinToken, ".")+1:]
	kept := f.records.String()
	rigtest.Contains(t, kept, `"name":"one"`)
	for _, entry := range rigtest.Must(os.ReadDir(first.cfg.Dir))(t) {
		data, _ := os.ReadFile(filepath.Join(first.cfg.Dir, entry.Name())) // a temporary file may be gone by now
		kept += string(data)
	}
	if strings.Contains(kept, secret) {
		t.Errorf("the token is in %s", kept)
	}

	copied, late := f.machine("two"), f.machine("three")
	copied.cfg.JoinToken = first.cfg.JoinToken
	late.cfg.JoinToken = rigtest.Must(f.Invite(hosts.Invitation{Host: "three", Pool: ebb.BuiltInPool, TTL: time.Nanosecond}))(t).Token
	for _, m := range []*machine{spare, copied, late} {
		m.start()
		rigtest.Contains(t, m.failure(), "has expired, was used already or was withdrawn")
	}

	must(t, first.stop())
	first.start() // with the same command line, as under systemd
	f.run("a")
}

func TestBadJoinSaysWhyAndKeepsTheOldIdentity(t *testing.T) {
	t.Parallel()
	f, other := open(t), open(t)
	m := f.join("one")
	must(t, m.stop())
	for token, says := range map[string]string{
		m.cfg.JoinToken[:40]:               "the join token is not whole",
		other.machine("one").cfg.JoinToken: "not from the controller that made the join token",
	} {
		m.cfg.JoinToken = token
		m.start()
		rigtest.Contains(t, m.failure(), says)
	}
	m.cfg.JoinToken = ""
	m.start()
	f.run("a")

	_, err := f.Invite(hosts.Invitation{Host: "one", Pool: "another"})
	rigtest.Contains(t, fmt.Sprint(err), `host "one" belongs to pool "local"`)
}

func TestAgentObeysOnlyTheController(t *testing.T) {
	t.Parallel()
	f := open(t)
	f.join("one")
	f.run("a")
	_, neighbour := f.join("two").credentials()
	authority, _ := pem.Decode([]byte(rigtest.Must(f.Download())(t).Authority))
	withChain := *neighbour
	withChain.Certificate = [][]byte{neighbour.Certificate[0], authority.Bytes}

	for name, certs := range map[string][]tls.Certificate{"none": nil, "a host's": {*neighbour}, "a host's whole chain": {withChain}} {
		peer := wire.Peer{URL: "https://" + f.host("one").Address, Client: wire.NewClient(&tls.Config{InsecureSkipVerify: true, Certificates: certs})}
		if _, err := wire.Stop.Call(t.Context(), peer, wire.Order{ID: "a"}); err == nil {
			t.Errorf("a caller whose certificate is %s was obeyed", name)
		}
	}
	rigtest.Must(f.ask(pooltest.Await(t, f, "a", pool.Ready).Address))(t)
}

func TestReportNeedsACertificateAndTheSameProtocol(t *testing.T) {
	t.Parallel()
	f := open(t)
	pin, cert := f.join("one").credentials()
	anonymous := wire.NewClient(pki.AgentConfig(pin, func() *tls.Certificate { return new(tls.Certificate) }))
	_, err := wire.Heartbeat.Call(t.Context(), wire.Peer{URL: f.cfg.URL, Client: anonymous}, wire.Report{})
	rigtest.Contains(t, fmt.Sprint(err), "needs a host's certificate")

	req := rigtest.Must(http.NewRequestWithContext(t.Context(), http.MethodPost, f.cfg.URL+string(wire.Heartbeat), strings.NewReader("{}")))(t)
	req.Header.Set("Ebb-Protocol", "999")
	_, body := fetch(t, wire.NewClient(pki.AgentConfig(pin, func() *tls.Certificate { return cert })), req)
	rigtest.Contains(t, body, "999", "Run the same release")
}

func fetch(t *testing.T, client *http.Client, req *http.Request) (status int, body string) {
	t.Helper()
	resp, err := client.Do(req)
	must(t, err)
	defer resp.Body.Close()
	return resp.StatusCode, string(rigtest.Must(io.ReadAll(resp.Body))(t))
}

func TestRemovedHostIsRefusedEvenWhenItsNameIsUsedAgain(t *testing.T) {
	t.Parallel()
	f := open(t)
	old := f.join("one")
	f.run("a")
	must(t, errors.Join(old.stop(), f.Forget("one"), f.Forget("one")))
	rigtest.Contains(t, pooltest.Await(t, f, "a", pool.Exited).Message, `its host "one" was removed`)
	rigtest.Must(f.Stop(t.Context(), "a", 0))(t)
	must(t, f.Release(t.Context(), "a"))

	f.reopen()
	old.start()
	rigtest.Contains(t, old.failure(), "was removed or replaced")
	f.join("one")
	old.start()
	rigtest.Contains(t, old.failure(), "was removed or replaced")
}

func TestCertificatesAreRenewedBeforeTheyExpire(t *testing.T) {
	t.Parallel()
	f := openWith(t, hosts.Config{CertificateLifetime: 6 * time.Second})
	m := f.join("one")
	_, first := m.credentials()
	address := f.run("a", lostAfter(4*time.Second)).Address // so that it reports often
	rigtest.Eventually(t, func() error {
		if _, cert := m.credentials(); cert.Leaf.Equal(first.Leaf) || time.Now().Before(first.Leaf.NotAfter.Add(time.Second)) {
			return errors.New("the first certificate is still in force")
		}
		return nil
	})
	rigtest.Must(f.ask(address))(t) // a new handshake, in which each side checks the other's
}

func TestInvitedMachineDownloadsTheProgram(t *testing.T) {
	t.Parallel()
	f := open(t)
	download, roots := rigtest.Must(f.Download())(t), x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(download.Authority))
	get := func(token string) (int, string) {
		req := rigtest.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, download.URL, nil))(t)
		req.Header.Set("Authorization", "Bearer "+token)
		return fetch(t, wire.NewClient(&tls.Config{RootCAs: roots}), req)
	}
	m := f.machine("one")
	if _, program := get(m.cfg.JoinToken); program != read(t, f.cfg.Binary) || fmt.Sprintf("%x", sha256.Sum256([]byte(program))) != download.SHA256 {
		t.Errorf("got %d bytes that do not match %+v", len(program), download)
	}
	m.start()
	must(t, f.AwaitHost(t.Context(), "one"))
	for _, token := range []string{"", m.cfg.JoinToken} {
		if status, _ := get(token); status != http.StatusUnauthorized {
			t.Errorf("a missing or used token got %d", status)
		}
	}
}

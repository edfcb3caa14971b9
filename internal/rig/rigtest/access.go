package rigtest

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/coreos/go-oidc/v3/oidc/oidctest"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig"
)

// As returns an API that calls with another token.
func (a *API) As(token string) *API {
	a.t.Helper()
	return Connect(a.t, rig.Credentials{Address: a.Address, Token: token})
}

// WithRole makes a key, and returns an API that calls with it.
func (a *API) WithRole(role ebb.Role, project string) *API {
	a.t.Helper()
	return a.WithGrant(ebb.Grant{Role: role, Project: project})
}

// WithGrant is WithRole for any grant.
func (a *API) WithGrant(g ebb.Grant) *API {
	a.t.Helper()
	return a.As(Create(a, ebb.KindAPIKey, strings.ToLower(rand.Text()), ebb.APIKey{Grant: g}).Token)
}

// Issuer stands in for Terraform Cloud's or GitHub's, on loopback.
type Issuer struct {
	URL string
	key *rsa.PrivateKey
	t   testing.TB
}

var issuerKey = sync.OnceValues(func() (*rsa.PrivateKey, error) { return rsa.GenerateKey(rand.Reader, 2048) })

// StartIssuer starts an issuer, which is stopped when the test ends.
func StartIssuer(t testing.TB) *Issuer {
	t.Helper()
	key := Must(issuerKey())(t)
	discovery := &oidctest.Server{PublicKeys: []oidctest.PublicKey{{PublicKey: key.Public(), KeyID: "1", Algorithm: oidc.RS256}}}
	server := httptest.NewUnstartedServer(discovery)
	discovery.SetIssuer("http://" + server.Listener.Addr().String())
	server.Start()
	t.Cleanup(server.Close)
	return &Issuer{server.URL, key, t}
}

// Sign returns a token for a run that lasts for ttl.
func (i *Issuer) Sign(audience string, ttl time.Duration, run ebb.RunClaims) string {
	claims := struct {
		ebb.RunClaims
		Issuer   string `json:"iss"`
		Audience string `json:"aud"`
		Expiry   int64  `json:"exp"`
	}{run, i.URL, audience, time.Now().Add(ttl).Unix()}
	return oidctest.SignIDToken(i.key, "1", oidc.RS256, string(Must(json.Marshal(claims))(i.t)))
}

// TerraformRun returns the claims of a run in the organisation "org-1".
func TerraformRun(phase string) ebb.RunClaims {
	return ebb.RunClaims{
		Subject:        "organization:acme:project:ml:workspace:serving:run_phase:" + phase,
		OrganizationID: "org-1", ProjectID: "prj-1", WorkspaceID: "ws-1", TerraformRunID: "run-1", Phase: phase,
	}
}

// Rule returns a rule that admits TerraformRun with the audience "ebb".
func (i *Issuer) Rule(g ebb.Grant) ebb.TrustRule {
	return ebb.TrustRule{Grant: g, Issuer: i.URL, Audience: "ebb", TerraformCloud: &ebb.TerraformCloudRuns{OrganizationID: "org-1"}}
}

// Cast is one caller of each kind, by name. Those whose names do not say otherwise have their role in the project "ml".
type Cast map[string]*API

// Who may do each kind of thing in the project "ml", or to its endpoint "chat".
const (
	AllAdmins    = "root"
	AllViewers   = AllAdmins + " all-viewer"
	Admins       = AllAdmins + " admin"
	Deployers    = Admins + " deployer apply"
	Invokers     = Deployers + " invoker chat-invoker"
	Viewers      = Deployers + " viewer all-viewer plan"
	OtherAdmins  = " stranger"
	Anyone       = Viewers + OtherAdmins + " invoker chat-invoker other-invoker gateway"
	ChatEndpoint = ebb.Name("projects/ml/locations/local/endpoints/chat")
)

// NewCast makes the callers. The stranger is an admin of a project whose name starts like the other's.
func (a *API) NewCast() Cast {
	a.t.Helper()
	issuer := StartIssuer(a.t)
	Create(a, ebb.KindTrustRule, "runs", issuer.Rule(ebb.Grant{Role: ebb.RoleDeployer, Project: "ml"}))
	return Cast{
		"root": a, "all-viewer": a.WithRole(ebb.RoleViewer, ebb.AllProjects), "gateway": a.WithRole(ebb.RoleGateway, ebb.AllProjects),
		"admin": a.WithRole(ebb.RoleAdmin, "ml"), "deployer": a.WithRole(ebb.RoleDeployer, "ml"), "viewer": a.WithRole(ebb.RoleViewer, "ml"),
		"invoker": a.WithRole(ebb.RoleInvoker, "ml"), "stranger": a.WithRole(ebb.RoleAdmin, "m"),
		"chat-invoker":  a.WithGrant(ebb.Grant{Role: ebb.RoleInvoker, Project: "ml", Endpoint: ChatEndpoint}),
		"other-invoker": a.WithGrant(ebb.Grant{Role: ebb.RoleInvoker, Project: "ml", Endpoint: ChatEndpoint[:len(ChatEndpoint)-1]}),
		"plan":          a.As(issuer.Sign("ebb", time.Hour, TerraformRun("plan"))),
		"apply":         a.As(issuer.Sign("ebb", time.Hour, TerraformRun("apply"))),
		"nobody":        a.As("ebb_wrong"),
	}
}

// Try has each caller make one call, which returns its HTTP status. Those not among the allowed must be refused.
func (c Cast) Try(t *testing.T, what, allowed string, call func(as *API, expected bool) (status int)) {
	t.Helper()
	for name, as := range c {
		expected := strings.Contains(" "+allowed+" ", " "+name+" ")
		refusal := http.StatusForbidden
		if name == "nobody" {
			refusal = http.StatusUnauthorized
		}
		status := call(as, expected)
		if passed := status != http.StatusUnauthorized && status != http.StatusForbidden && status != http.StatusInternalServerError; expected && !passed {
			t.Errorf("%s as %s: %d, but it is allowed", what, name, status)
		} else if !expected && status != refusal {
			t.Errorf("%s as %s: %d, want %d", what, name, status, refusal)
		}
	}
}

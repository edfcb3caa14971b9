package controller_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func invoker(endpoint ebb.Name) ebb.Grant {
	return ebb.Grant{Role: ebb.RoleInvoker, Project: endpoint.Project(), Endpoint: endpoint}
}

func mint(t *testing.T, as *rigtest.API, r ebb.TokenRequest) (ebb.Token, error) {
	return client.Do[ebb.Token](t.Context(), as.Client, client.Call{Method: http.MethodPost, Path: "tokens", Body: r})
}

func refused(t *testing.T, err error, code ebb.Code, parts ...string) {
	t.Helper()
	if ebb.CodeOf(err) != code || err == nil {
		t.Errorf("got %v, want %s", err, code)
	}
	rigtest.Contains(t, fmt.Sprint(err), parts...)
}

func TestKeyWorksAtEveryGatewayAtOnceAndEndsWithItsTokens(t *testing.T) {
	t.Parallel()
	c := rigtest.Start(t)
	g, endpoint := rigtest.StartGateway(t, c), c.Endpoint("e")
	c.MustDeploy(endpoint, deployment(c.Model("m"), 1, 1))
	key := rigtest.Create(c.API, ebb.KindAPIKey, "app", ebb.APIKey{Grant: invoker(endpoint)})
	g.As(key.Token).Ask(endpoint)
	child := rigtest.Must(mint(t, c.As(key.Token), ebb.TokenRequest{}))(t)
	grandchild := rigtest.Must(mint(t, c.As(child.Token), ebb.TokenRequest{TTL: ebb.Duration(ebb.MaxTokenTTL)}))(t)
	g.As(grandchild.Token).Ask(endpoint)
	if grandchild.Grant != key.Grant || !grandchild.ExpireTime.Equal(child.ExpireTime) {
		t.Errorf("%+v is more than its maker, %+v", grandchild, child)
	}

	var stored []byte
	for _, file := range rigtest.Must(filepath.Glob(filepath.Join(c.DataDir, "ebb.db*")))(t) {
		stored = append(stored, rigtest.Must(os.ReadFile(file))(t)...)
	}
	shown := rigtest.Must(c.Send(http.MethodGet, "/ebb/v1/apiKeys", ""))(t).Body + c.Command("audit") + c.Log()
	if err := c.Delete(t.Context(), key.Name); err != nil {
		t.Fatal(err)
	}
	for _, token := range []string{key.Token, child.Token, grandchild.Token} {
		_, err := g.As(token).TryAsk(endpoint)
		rigtest.Contains(t, fmt.Sprint(err), "401")
		if strings.Contains(string(stored)+shown, token) {
			t.Errorf("%s was stored or shown", token)
		}
	}
}

func TestCutOffGatewayEndsKeysOnTimeAndThenTrustsNone(t *testing.T) {
	t.Parallel()
	c := rigtest.Start(t)
	g, endpoint := rigtest.StartGatewayAs(t, c.Token, c.Token, c.Address), c.Endpoint("e")
	g.Stop(os.Interrupt)
	g.AddFlags("--trust-keys-for", "6s")
	g.Resume()
	c.MustDeploy(endpoint, deployment(c.Model("m"), 1, 1))
	brief := rigtest.Create(c.API, ebb.KindAPIKey, "brief", ebb.APIKey{Grant: invoker(endpoint), ExpireTime: time.Now().Add(2 * time.Second)})
	c.Stop(os.Kill)

	awaitRefusal := func(as *rigtest.API, why string) {
		t.Helper()
		rigtest.Eventually(t, func() error {
			if _, err := as.TryAsk(endpoint); !strings.Contains(fmt.Sprint(err), why) {
				return fmt.Errorf("the prediction gave %w", err)
			}
			return nil
		})
	}
	awaitRefusal(g.As(brief.Token), "apiKeys/brief expired at")
	awaitRefusal(g.API, "cannot tell which tokens are valid")
	rigtest.Contains(t, rigtest.Must(g.Send(http.MethodGet, "/readyz", ""))(t).Body, "cut off")
	c.Resume()
	awaitRefusal(g.API, "<nil>")
}

func TestRepeatedCreationOfAKeyGivesATokenThatWorks(t *testing.T) {
	t.Parallel()
	c := rigtest.Start(t)
	call := client.Create(ebb.KindAPIKey, "", "k", ebb.APIKey{Grant: ebb.Grant{Role: ebb.RoleViewer, Project: "ml"}})
	call.Query.Set("request_id", "same")
	lost, again := rigtest.Must(client.Do[ebb.APIKey](t.Context(), c.Client, call))(t), rigtest.Must(client.Do[ebb.APIKey](t.Context(), c.Client, call))(t)
	rigtest.Contains(t, c.As(again.Token).Command("whoami"), `apiKeys/k is viewer of project "ml"`)
	_, err := client.Get[ebb.Caller](t.Context(), c.As(lost.Token).Client, "caller")
	refused(t, err, ebb.Unauthenticated)
	_, err = client.Do[ebb.APIKey](t.Context(), c.WithRole(ebb.RoleAdmin, "ml").Client, call)
	refused(t, err, ebb.AlreadyExists)
	rigtest.Contains(t, c.Command("audit"), "ReissueAPIKey")
}

func TestNobodyCanMakeAStrongerTokenKeyOrRule(t *testing.T) {
	t.Parallel()
	c := rigtest.Start(t)
	cast, chat := c.NewCast(), rigtest.ChatEndpoint
	for wanted, allowed := range map[ebb.TokenRequest]string{
		{Role: ebb.RoleAdmin, Project: ebb.AllProjects}:   rigtest.AllAdmins,
		{Role: ebb.RoleGateway, Project: ebb.AllProjects}: rigtest.AllAdmins + " gateway",
		{Role: ebb.RoleViewer, Project: ebb.AllProjects}:  rigtest.AllViewers,
		{Role: ebb.RoleAdmin, Project: "ml"}:              rigtest.Admins,
		{Role: ebb.RoleDeployer, Project: "ml"}:           rigtest.Deployers + " plan",
		{Role: ebb.RoleViewer, Project: "ml"}:             rigtest.Viewers,
		{Endpoint: chat}:                                  rigtest.Invokers + " plan",
	} {
		cast.Try(t, fmt.Sprint(wanted), allowed, func(as *rigtest.API, _ bool) int {
			token, err := mint(t, as, wanted)
			if err != nil {
				return ebb.CodeOf(err).HTTPStatus()
			}
			if token.ReadOnly != (as == cast["plan"]) {
				t.Errorf("got %+v", token)
			}
			return http.StatusOK
		})
	}
	if own := rigtest.Must(mint(t, cast["chat-invoker"], ebb.TokenRequest{Role: ebb.RoleInvoker, Project: "ml"}))(t); own.Endpoint != chat {
		t.Errorf("an invoker of one endpoint got %+v", own)
	}
	_, err := cast["root"].As(rigtest.Must(mint(t, cast["plan"], ebb.TokenRequest{Endpoint: chat}))(t).Token).TryAsk(chat)
	rigtest.Contains(t, fmt.Sprint(err), "read-only")

	admin, everywhere := cast["admin"], ebb.Grant{Role: ebb.RoleViewer, Project: ebb.AllProjects}
	_, err = client.Do[ebb.APIKey](t.Context(), admin.Client, client.Create(ebb.KindAPIKey, "", "k", ebb.APIKey{Grant: everywhere}))
	refused(t, err, ebb.PermissionDenied, "needs the role admin of all projects", `is admin of project "ml"`)
	rule := rigtest.Must(client.Get[ebb.TrustRule](t.Context(), admin.Client, "trustRules/runs"))(t)
	for _, change := range []func(*ebb.TrustRule){func(r *ebb.TrustRule) { r.Grant = everywhere }, func(r *ebb.TrustRule) { r.Issuer = "https://other.example" }} {
		changed := rule
		change(&changed)
		_, err = client.Do[ebb.TrustRule](t.Context(), admin.Client, client.Update(rule.Name, changed))
		refused(t, err, ebb.PermissionDenied)
	}
	if keys := rigtest.Must(client.List[ebb.APIKey](t.Context(), cast["stranger"].Client, "apiKeys"))(t); len(keys) != 1 {
		t.Errorf("another project's admin sees %+v", keys)
	}
}

func TestRunIsAdmittedOnlyWithTheRightSignatureAudienceAndOrganisation(t *testing.T) {
	t.Parallel()
	c, issuer := rigtest.Start(t), rigtest.StartIssuer(t)
	rule := issuer.Rule(ebb.Grant{Role: ebb.RoleDeployer, Project: "ml"})
	rule.TerraformCloud.WorkspaceID = "ws-1"
	rule = rigtest.Create(c.API, ebb.KindTrustRule, "runs", rule)
	run := func(change func(*ebb.RunClaims)) string {
		claims := rigtest.TerraformRun("apply")
		change(&claims)
		return issuer.Sign("ebb", time.Hour, claims)
	}
	good, plan := run(func(*ebb.RunClaims) {}), run(func(c *ebb.RunClaims) { c.Phase = "plan" })
	rigtest.Contains(t, c.As(good).Command("whoami"), "workspace:serving:run_phase:apply (run-1) is deployer")
	child := rigtest.Must(mint(t, c.As(good), ebb.TokenRequest{}))(t)

	check := func(token string, why string) {
		t.Helper()
		_, err := client.Get[ebb.Caller](t.Context(), c.As(token).Client, "caller")
		refused(t, err, ebb.Unauthenticated, why)
	}
	check(run(func(c *ebb.RunClaims) { c.OrganizationID = "org-2" }), `no ebb_trust_rule admits`)
	check(run(func(c *ebb.RunClaims) { c.WorkspaceID = "ws-2" }), "no ebb_trust_rule admits")
	check(issuer.Sign("vault", time.Hour, rigtest.TerraformRun("apply")), `the audience ["vault"]`)
	check(rigtest.StartIssuer(t).Sign("ebb", time.Hour, rigtest.TerraformRun("apply")), "no ebb_trust_rule admits")
	check(issuer.Sign("ebb", -time.Minute, rigtest.TerraformRun("apply")), "expired")
	check(good[:strings.LastIndex(good, ".")]+plan[strings.LastIndex(plan, "."):], "signature")
	check("eyJhbGciOiJub25lIn0."+strings.Split(good, ".")[1]+".", "neither")
	if err := c.Delete(t.Context(), rule.Name); err != nil {
		t.Fatal(err)
	}
	check(good, "no ebb_trust_rule admits")
	check(child.Token, "not valid")

	rule.TerraformCloud.OrganizationID = "acme"
	_, err := client.Do[ebb.TrustRule](t.Context(), c.Client, client.Create(ebb.KindTrustRule, "", "runs", rule))
	refused(t, err, ebb.InvalidArgument, "organization_id", "not a name")
}

func TestAuditSaysWhoChangedWhatAndEachAdminSeesTheirOwn(t *testing.T) {
	t.Parallel()
	c := rigtest.Start(t)
	key := rigtest.Create(c.API, ebb.KindAPIKey, "ci", ebb.APIKey{Grant: ebb.Grant{Role: ebb.RoleDeployer, Project: "default"}})
	endpoint := c.As(key.Token).Endpoint("e")
	rigtest.Create(c.API, ebb.KindPool, "basement", ebb.Pool{})
	for _, call := range []client.Call{client.Create(ebb.KindEndpoint, rigtest.Here, "e", ebb.Endpoint{}), client.Update(endpoint, ebb.Endpoint{}).Validated()} {
		_, _ = client.Do[ebb.Endpoint](t.Context(), c.Client, call) // one fails, and neither changes anything
	}

	lines := func(as *rigtest.API, args ...string) []string {
		return strings.Split(strings.TrimSpace(as.Command(append([]string{"audit"}, args...)...)), "\n")[1:]
	}
	all := lines(c.API)
	if len(all) != 3 {
		t.Fatalf("the record is %q", all)
	}
	rigtest.Contains(t, all[0], "the admin token", "CreatePool", "pools/basement")
	rigtest.Contains(t, all[1], "apiKeys/ci", "CreateEndpoint", string(endpoint))
	rigtest.Contains(t, all[2], "CreateAPIKey", `deployer of project "default"`)
	if own := lines(c.WithRole(ebb.RoleAdmin, "default"), "--project", "default", "-n", "9"); len(own) != 3 || strings.Contains(fmt.Sprint(own), "pools/") {
		t.Errorf("the project's record is %q", own)
	}
}

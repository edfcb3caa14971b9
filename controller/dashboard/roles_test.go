//go:build browser

package dashboard_test

import (
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func TestRolesApply(t *testing.T) {
	c := rigtest.Start(t)
	setQuota(t, c, 8)
	own := deploy(c, "ours", ebb.Settings{})
	rigtest.Must(client.Do[ebb.Endpoint](t.Context(), c.Client, client.Create(ebb.KindEndpoint, ebb.Location("other", "local"), "theirs", ebb.Endpoint{})))(t)
	key := func(id string, role ebb.Role, project string) ebb.APIKey {
		return rigtest.Create(c.API, ebb.KindAPIKey, id, ebb.APIKey{Grant: ebb.Grant{Role: role, Project: project}})
	}
	b := open(t, c, c.DashboardLink())
	b.await("#endpoints tbody", "ours.*theirs")
	signIn := func(k ebb.APIKey) {
		b.click("#sign-out")
		b.await("h1", "Sign in")
		b.press(k.Token + kb.Enter)
		b.await("#caller", k.Name.ID()+".* "+string(k.Role)+" of "+k.Project)
	}

	signIn(key("app", ebb.RoleInvoker, ebb.DefaultProject))
	b.await("main", "This token may not see that.*viewer")
	b.picture("refused")

	signIn(key("outsider", ebb.RoleViewer, "other"))
	b.await("#pools", "local the controller's machine 0 ")
	if text := b.text("main"); strings.Contains(text, "ours") || strings.Contains(text, "of 8") {
		t.Errorf("a viewer of another project sees: %s", text)
	}
	evaluate[string](b, "location.hash = %q", "#/"+own)
	b.await("main", "This token may not see that")

	viewer := key("on-call", ebb.RoleViewer, ebb.DefaultProject)
	signIn(viewer)
	b.await("#why-replicas", "1 / 1 ready")
	b.await("#logs", "listening")

	if err := c.Delete(t.Context(), viewer.Name); err != nil {
		t.Fatal(err)
	}
	b.await("[role=alert]", "does not accept that token")
}

//go:build browser

package dashboard_test

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// startFleet returns a controller with 1,000 deployments. Five run, and the others wait for quota, which
// gives each a status message to carry.
func startFleet(t testing.TB) *rigtest.Controller {
	c := rigtest.Start(t, "--scale-tick", "15s", "--scale-window", "5m")
	setQuota(t, c, 10)
	d := ebb.DeployedModel{Settings: ebb.Settings{Model: c.Model("chat").VersionName}}
	for i := range 1000 {
		rigtest.Must(c.Deploy(t.Context(), c.Endpoint(fmt.Sprintf("chat-%03d", i)), d, 0))(t)
	}
	return c
}

func TestAThousandDeploymentsAreOneRequestAndOnePageOfRows(t *testing.T) {
	c := startFleet(t)
	b := open(t, c, c.DashboardLink())
	b.await(".pager", "1–50 of 1,000")
	paths := evaluate[[]string](b, `[...new Set(performance.getEntriesByType("resource").map((r) => r.name).filter((url) => url.includes("/projects/")))]`)
	if rows := b.count("#endpoints tbody tr"); rows != 50 || len(paths) > 0 {
		t.Errorf("it drew %d rows, and asked after single deployments: %v", rows, paths)
	}
	b.picture("fleet")
	b.click(".pager button:last-child")
	b.await("#endpoints tbody", "^chat-050 ")
	b.press("/chat-987")
	b.await("#endpoints tbody", "^chat-987 ")
	b.click("#endpoints a")
	b.await("#status", "0 of 1 replicas ready")
}

func BenchmarkAThousandDeployments(b *testing.B) {
	c := startFleet(b)
	last := rigtest.Must(c.Overview(b.Context()))(b).Endpoints[999].Deployments[0].Name
	b.Run("overview call", func(b *testing.B) {
		for b.Loop() {
			rigtest.Must(c.Overview(b.Context()))(b)
		}
	})
	tab := open(b, c, c.DashboardLink())
	for _, page := range []struct{ name, hash, drawn string }{{"overview page", "#/", ".pager"}, {"deployment page", "#/" + string(last), "#why-slow"}} {
		b.Run(page.name, func(b *testing.B) {
			tab := &browser{b, tab.tab}
			evaluate[string](tab, "location.hash = %q", page.hash)
			for b.Loop() {
				tab.do(chromedp.Reload())
				tab.await(page.drawn, ".")
			}
		})
	}
}

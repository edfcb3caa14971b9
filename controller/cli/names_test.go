package cli

import (
	"strings"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

func fleet(project string) *catalogue {
	endpoint := func(project, id, displayName string, deployments ...[3]string) ebb.EndpointSummary {
		here := ebb.Location(project, "local")
		e := ebb.EndpointSummary{Name: ebb.KindEndpoint.Name(here, id), DisplayName: displayName}
		for _, d := range deployments {
			e.Deployments = append(e.Deployments, ebb.DeploymentSummary{
				Name: ebb.KindDeployment.Name(e.Name, d[0]), Title: d[1], Health: ebb.Health(d[2]), Model: ebb.KindModel.Name(here, "m"+d[0]).At("1"),
			})
		}
		return e
	}
	return newCatalogue(ebb.Overview{Endpoints: []ebb.EndpointSummary{
		endpoint("ml", "chat", "", [3]string{"1", "stable", "serving"}, [3]string{"2", "The Canary", "serving"}),
		endpoint("ml", "embed", "Search Vectors", [3]string{"3", "rank", "asleep"}),
		endpoint("ml", "rank", "", [3]string{"4", "same", "expired"}, [3]string{"5", "same", "serving"}),
		endpoint("ml", "empty", ""),
		endpoint("web", "embed", "", [3]string{"6", "empty", "serving"}),
	}}, project)
}

func TestShortNamesFindADeployment(t *testing.T) {
	for name, want := range map[string]string{
		"stable": "1", "chat/stable": "1", "the canary": "2", "chat/2": "2", "2": "2", "m2": "2", "m2@1": "2",
		"ml/embed": "3", "ml/local/embed": "3", "search vectors": "3", "projects/web/locations/local/endpoints/embed": "6",
		"rank":   "5", // an endpoint's name comes before a display name, and what has ended does not count
		"rank/4": "4",
	} {
		if d, err := fleet("").deployment(name); err != nil || d.Name.ID() != want {
			t.Errorf("%q is %q, %v; want %s", name, d.Name, err, want)
		}
	}
	if d, err := fleet("web").deployment("embed"); err != nil || d.Name.ID() != "6" {
		t.Errorf("within a project: %q, %v", d.Name, err)
	}
	if e, err := fleet("").endpoint("The Canary"); err != nil || e.ID() != "chat" {
		t.Errorf("the endpoint of a deployment: %q, %v", e, err)
	}
}

func TestANameThatMeansSeveralOrNoneSaysWhatToType(t *testing.T) {
	for name, want := range map[string]struct {
		code  int
		parts []string
	}{
		"chat":  {exitUsage, []string{"could mean 2 deployments", "\n  chat/stable  (m1@1, serving", "\n  chat/2  "}},
		"embed": {exitUsage, []string{"\n  ml/embed  ", "\n  web/embed  "}},
		"empty": {exitNotFound, []string{`no model is deployed on endpoint "empty"`}},
		"canar": {exitNotFound, []string{"Did you mean chat/2?"}},
		"zebra": {exitNotFound, []string{"`ebb status` lists them"}},
	} {
		_, err := fleet("").deployment(name)
		for _, part := range want.parts {
			if err == nil || exitCode(err) != want.code || !strings.Contains(err.Error(), part) {
				t.Errorf("%q gives %v; want code %d and %q", name, err, want.code, part)
			}
		}
	}
}

func TestEveryNameThatIsShownLeadsBack(t *testing.T) {
	c := fleet("")
	for _, d := range c.deployments {
		short := c.shortName(d.Name)
		if found, err := c.deployment(short); err != nil || found.Name != d.Name || len(short) > len("chat/stable") {
			t.Errorf("%s is shown as %q, which gives %q, %v", d.Name, short, found.Name, err)
		}
	}
}

package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ebb-serving/terraform-provider-ebb/controller/cli/display"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const nameHelp = "NAME is an endpoint's name, a display name, a model's name, a deployment's ID or a full name. " +
	"Where that is ambiguous, use PROJECT/ENDPOINT or ENDPOINT/DEPLOYMENT, as `ebb status` shows."

// maxChoices is how many names an error lists.
const maxChoices = 10

// catalogue finds deployments and endpoints by the names that people use.
type catalogue struct {
	ebb.Overview
	deployments []ebb.DeploymentSummary
	byName      map[ebb.Name]ebb.DeploymentSummary
	// The first index that knows a name decides, so a display name never hides an ID.
	byID, byTitle, byModel map[string][]ebb.Name
	endpoints              map[string][]ebb.Name
}

func newCatalogue(o ebb.Overview, project string) *catalogue {
	if project != "" {
		o.Endpoints = slices.DeleteFunc(o.Endpoints, func(e ebb.EndpointSummary) bool { return e.Name.Project() != project })
		o.Quotas = slices.DeleteFunc(o.Quotas, func(q ebb.QuotaUse) bool { return q.Project != project })
	}
	c := &catalogue{
		Overview: o, byName: map[ebb.Name]ebb.DeploymentSummary{},
		byID: map[string][]ebb.Name{}, byTitle: map[string][]ebb.Name{}, byModel: map[string][]ebb.Name{}, endpoints: map[string][]ebb.Name{},
	}
	add := func(index map[string][]ebb.Name, name ebb.Name, keys ...string) {
		for _, key := range keys {
			if known := index[key]; key != "" && (len(known) == 0 || known[len(known)-1] != name) {
				index[key] = append(known, name)
			}
		}
	}
	for _, e := range o.Endpoints {
		spellings := endpointSpellings(e.Name)
		add(c.endpoints, e.Name, spellings...)
		for _, d := range e.Deployments {
			c.deployments, c.byName[d.Name] = append(c.deployments, d), d
			add(c.byID, d.Name, d.Name.ID(), string(d.Name))
			for _, endpoint := range spellings {
				add(c.byID, d.Name, endpoint, endpoint+"/"+d.Name.ID())
				add(c.byTitle, d.Name, strings.ToLower(endpoint+"/"+d.Title))
			}
			add(c.byTitle, d.Name, strings.ToLower(d.Title), strings.ToLower(e.DisplayName))
			add(c.byModel, d.Name, d.Model.ID(), shortVersion(d.Model))
		}
	}
	return c
}

// endpointSpellings returns the names of an endpoint, shortest first.
func endpointSpellings(e ebb.Name) []string {
	id, project := e.ID(), e.Project()
	return []string{id, project + "/" + id, project + "/" + e.Location() + "/" + id, string(e)}
}

// matches returns every deployment that a name could mean.
func (c *catalogue) matches(name string) []ebb.Name {
	if found := c.byID[name]; found != nil || c.endpoints[name] != nil {
		return found
	}
	if found := c.byTitle[strings.ToLower(name)]; found != nil {
		return found
	}
	return c.byModel[name]
}

// deployment returns the one deployment that a name means. One that has ended does not make the name ambiguous.
func (c *catalogue) deployment(name string) (ebb.DeploymentSummary, error) {
	found := c.matches(name)
	if len(found) > 1 {
		if live := slices.DeleteFunc(slices.Clone(found), func(n ebb.Name) bool { return ended(c.byName[n].Health) }); len(live) > 0 {
			found = live
		}
	}
	switch len(found) {
	case 0:
		return ebb.DeploymentSummary{}, c.unknown(name)
	case 1:
		return c.byName[found[0]], nil
	}
	return ebb.DeploymentSummary{}, ambiguous(name, "deployment", found, func(n ebb.Name) string {
		d := c.byName[n]
		return fmt.Sprintf("%s  (%s, %s, %d%% of its endpoint's traffic)", c.shortName(n), shortVersion(d.Model), d.Health, d.Percent)
	})
}

// endpoint returns the one endpoint that a name means, which may be the name of a deployment on it.
func (c *catalogue) endpoint(name string) (ebb.Name, error) {
	found := c.endpoints[name]
	if found == nil {
		for _, d := range c.matches(name) {
			found = append(found, d.Parent())
		}
		found = slices.Compact(found)
	}
	switch len(found) {
	case 0:
		return "", c.unknown(name)
	case 1:
		return found[0], nil
	}
	return "", ambiguous(name, "endpoint", found, c.shortEndpoint)
}

func ended(h ebb.Health) bool { return h == ebb.HealthExpired || h == ebb.HealthStopping }

func ambiguous(name, noun string, found []ebb.Name, describe func(ebb.Name) string) error {
	text := fmt.Sprintf("%.200q could mean %s. Name one:", name, display.Count(len(found), noun))
	for _, n := range found[:min(len(found), maxChoices)] {
		text += "\n  " + describe(n)
	}
	if len(found) > maxChoices {
		text += fmt.Sprintf("\n  and %d more, which `ebb status` lists", len(found)-maxChoices)
	}
	return usageError("%s", text)
}

func (c *catalogue) unknown(name string) error {
	if c.endpoints[name] != nil {
		return ebb.Errorf(ebb.NotFound, "no model is deployed on endpoint %q", name)
	}
	var near []string
	for _, d := range c.deployments {
		if len(near) < maxChoices && strings.Contains(strings.ToLower(d.Name.Parent().ID()+" "+d.Title), strings.ToLower(name)) {
			near = append(near, c.shortName(d.Name))
		}
	}
	hint := "`ebb status` lists them."
	if near != nil {
		hint = "Did you mean " + strings.Join(near, " or ") + "?"
	}
	return ebb.Errorf(ebb.NotFound, "no endpoint or deployment is called %.200q. %s", name, hint)
}

func (c *catalogue) shortEndpoint(e ebb.Name) string {
	for _, name := range endpointSpellings(e) {
		if slices.Equal(c.endpoints[name], []ebb.Name{e}) {
			return name
		}
	}
	return string(e)
}

// shortName returns the shortest name that means only this deployment, and that a shell takes as it is.
func (c *catalogue) shortName(deployment ebb.Name) string {
	endpoint := c.shortEndpoint(deployment.Parent())
	names := []string{endpoint, endpoint + "/" + deployment.ID()}
	if title := c.byName[deployment].Title; ebb.KindPool.CheckID(title) == nil {
		names = slices.Insert(names, 1, endpoint+"/"+title)
	}
	for _, name := range names {
		if slices.Equal(c.matches(name), []ebb.Name{deployment}) {
			return name
		}
	}
	return string(deployment)
}

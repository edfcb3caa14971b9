package gateway

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/ebb-serving/terraform-provider-ebb/controller/answer"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// openAIModel is an endpoint as OpenAI's clients see it.
type openAIModel struct {
	ID      string `json:"id"`
	Object  string `json:"object"`
	Created int64  `json:"created"`
	OwnedBy string `json:"owned_by"`

	endpoint *endpoint
}

type openAIModels struct {
	Object string        `json:"object"`
	Data   []openAIModel `json:"data"`
}

// serveProject serves a path under a project's base URL, where a request's model names its endpoint.
func (g *Gateway) serveProject(c *call, caller *ebb.Caller, project, path string) (err error) {
	// A caller that may invoke one endpoint of the project sees only that.
	scope := ebb.KindProject.Name("", project)
	if i := slices.IndexFunc(caller.Grants, func(g ebb.Given) bool { return g.Endpoint != "" && g.Project == project }); i >= 0 {
		scope = caller.Grants[i].Endpoint
	}
	if err := caller.Need(ebb.RightInvoke, scope); err != nil {
		return err
	}
	models := g.models(caller, project)
	if id, ok := strings.CutPrefix(path, "/models/"); ok {
		model, err := models.find(project, id)
		if err = cmp.Or(needMethod(c.r, http.MethodGet), err); err == nil {
			answer.JSON(c.w, http.StatusOK, model)
		}
		return err
	}
	if c.route, err = parseOpenAI(c.r, path); err != nil {
		return err
	}
	if path == "/models" {
		answer.JSON(c.w, http.StatusOK, models)
		return nil
	}

	// Which endpoint's limit applies is not known until the body has been read.
	limit := ebb.SharedMaxBytes
	for _, m := range models.Data {
		limit = max(limit, m.endpoint.Limits.RequestBytes)
	}
	if err := c.readBody(limit); err != nil {
		return err
	}
	id := gjson.GetBytes(c.body.bytes(), "model").Str
	if id == "" {
		return ebb.Errorf(ebb.InvalidArgument, `the body must be a JSON object whose "model" names an endpoint; GET /models lists them`)
	}
	model, err := models.find(project, id)
	if err != nil {
		return err
	}
	c.to, c.endpoint = model.endpoint, model.endpoint.Name
	return g.deliver(c, nil)
}

// models lists those of a project's endpoints that have OpenAI routes and that the caller may invoke, awake or not.
// Each goes by its ID, or by LOCATION/ID where two locations use the same.
func (g *Gateway) models(caller *ebb.Caller, project string) openAIModels {
	g.mu.RLock()
	defer g.mu.RUnlock()
	models, uses := []openAIModel{}, map[string]int{}
	speaks := func(t ebb.Share) bool { return g.offerOf(t)&openAIRoutes != 0 }
	for _, e := range g.endpoints {
		if e.address.project == project && e.address.public() && slices.ContainsFunc(e.Targets, speaks) && caller.Can(ebb.RightInvoke, e.Name) {
			models = append(models, openAIModel{ID: e.address.id, Object: "model", Created: e.created.Unix(), OwnedBy: project, endpoint: e})
			uses[e.address.id]++
		}
	}
	for i, m := range models {
		if uses[m.ID] > 1 {
			models[i].ID = m.qualifiedID()
		}
	}
	slices.SortFunc(models, func(a, b openAIModel) int { return cmp.Compare(a.ID, b.ID) })
	return openAIModels{Object: "list", Data: models}
}

func (m openAIModel) qualifiedID() string {
	return m.endpoint.address.location + "/" + m.endpoint.address.id
}

func (l openAIModels) find(project, id string) (openAIModel, error) {
	var namesake string
	for _, m := range l.Data {
		if m.ID == id || m.qualifiedID() == id {
			return m, nil
		} else if m.endpoint.address.id == id {
			namesake = m.ID
		}
	}
	if namesake != "" {
		return openAIModel{}, ebb.Errorf(ebb.InvalidArgument, "several locations have an endpoint %q; name one, as in %q", id, namesake)
	}
	return openAIModel{}, ebb.Errorf(ebb.NotFound,
		"project %.80q has no endpoint %.80q whose model sets openai_base; GET /models lists those that do", project, id)
}

func asksForStream(body []byte) bool { return gjson.GetBytes(body, "stream").Bool() }

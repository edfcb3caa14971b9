package provider

import (
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

type projectState struct {
	ID           ebb.Name `tfsdk:"id"`
	Name         string   `tfsdk:"name"`
	DefaultPools []string `tfsdk:"default_pools"`
	allowance
}

// allowance converts to and from ebb.Allowance.
type allowance struct {
	Buckets       []ebb.URI `tfsdk:"allowed_buckets"`
	Subscriptions []string  `tfsdk:"allowed_subscriptions"`
	Pools         []string  `tfsdk:"allowed_pools"`
}

func newProjectResource() managed {
	return &document[projectState, ebb.Project]{
		base: base[projectState]{
			typeName: "ebb_project", schema: projectSchema(), kind: ebb.KindProject,
			validate: func(p projectState) ebb.Violations { return p.toAPI().Validate() },
		},
		toAPI: projectState.toAPI,
		fromAPI: func(p ebb.Project) projectState {
			return projectState{p.Name, p.Name.ID(), p.DefaultPools, allowance(p.Allowance)}
		},
		create: func(p projectState) (client.Call, ebb.Name) { return createAtTop(ebb.KindProject, p.Name, p.toAPI()) },
	}
}

func projectSchema() schema.Schema {
	return schema.Schema{
		MarkdownDescription: "A project's settings. A project needs no declaring, and deleting this deletes nothing in it.",
		Attributes: attributes{
			"id":   idAttribute(ebb.KindProject),
			"name": namePart(ebb.KindProject, true, "The project."),
			"default_pools": optionalStrings("The pools, in order, of deployments that name none. A deployment takes a copy when it is made, " +
				"so one in the same configuration should depend on this resource."),
			"allowed_buckets": optionalStrings("Buckets, or folders such as `gs://models/team`, that the project's artifacts and batch jobs may reach " +
				"with the controller's and hosts' own credentials. An admin of all projects needs none of the three `allowed_` lists, and only one can set them."),
			"allowed_subscriptions": optionalStrings("Pub/Sub subscriptions, as `projects/PROJECT/subscriptions/NAME`, whose backlog the project may scale on."),
			"allowed_pools":         optionalStrings("Pools that the project may use although they give containers a cloud identity, a ServiceAccount or volumes."),
		},
	}
}

func (p projectState) toAPI() ebb.Project {
	return ebb.Project{DefaultPools: p.DefaultPools, Allowance: ebb.Allowance(p.allowance)}
}

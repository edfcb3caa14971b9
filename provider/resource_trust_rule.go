package provider

import (
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

type trustRuleState struct {
	ID   ebb.Name `tfsdk:"id"`
	Name string   `tfsdk:"name"`
	described
	granted
	Issuer         string              `tfsdk:"issuer"`
	Audience       string              `tfsdk:"audience"`
	TerraformCloud *terraformCloudRuns `tfsdk:"terraform_cloud"`
	GitHubActions  *gitHubActionsRuns  `tfsdk:"github_actions"`
}

type terraformCloudRuns struct {
	OrganizationID string `tfsdk:"organization_id"`
	ProjectID      string `tfsdk:"project_id"`
	WorkspaceID    string `tfsdk:"workspace_id"`
}

type gitHubActionsRuns struct {
	OwnerID      string `tfsdk:"owner_id"`
	RepositoryID string `tfsdk:"repository_id"`
	Ref          string `tfsdk:"ref"`
	Environment  string `tfsdk:"environment"`
}

func newTrustRuleResource() managed {
	return &document[trustRuleState, ebb.TrustRule]{
		base: base[trustRuleState]{
			typeName: "ebb_trust_rule", schema: trustRuleSchema(), kind: ebb.KindTrustRule,
			validate: func(r trustRuleState) ebb.Violations { return r.toAPI().Validate() },
		},
		toAPI: trustRuleState.toAPI, fromAPI: trustRuleFromAPI, plan: planGrant,
		create: func(r trustRuleState) (client.Call, ebb.Name) {
			return createAtTop(ebb.KindTrustRule, r.Name, r.toAPI())
		},
	}
}

func trustRuleSchema() schema.Schema {
	return schema.Schema{
		MarkdownDescription: "Gives a role to runs in Terraform Cloud or GitHub Actions, which then need no stored secret. " +
			"A plan, or a run for a pull request, is read-only. See [Terraform Cloud and GitHub Actions](../guides/workload-identity.md).",
		Attributes: merge(describedAttributes(), grantAttributes(), attributes{
			"id":       idAttribute(ebb.KindTrustRule),
			"name":     namePart(ebb.KindTrustRule, true, "A name of "+ebb.KindTrustRule.IDRule()+", unique over all projects."),
			"audience": requiredString("The workspace's `TFC_WORKLOAD_IDENTITY_AUDIENCE`, or for GitHub Actions the controller's address."),
			"issuer":   optionalString("For Terraform Enterprise or GitHub Enterprise Server. Only an admin of all projects may set it."),
			"terraform_cloud": optionalObject("Which runs in Terraform Cloud. A rule takes this or `github_actions`.", attributes{
				"organization_id": requiredString("Such as `org-…`. All customers share one issuer, so the audience alone proves nothing."),
				"project_id":      optionalString("Such as `prj-…`. The default is any."),
				"workspace_id":    optionalString("Such as `ws-…`. The default is any."),
			}),
			"github_actions": optionalObject("Which runs in GitHub Actions.", attributes{
				"owner_id":      requiredString("The numeric ID of the organisation or user."),
				"repository_id": optionalString("The numeric ID. The default is any of the owner's."),
				"ref":           optionalString("Such as `refs/heads/main`. The default is any."),
				"environment":   optionalString("The job's environment. The default is any."),
			}),
		}),
	}
}

func (r trustRuleState) toAPI() ebb.TrustRule {
	return ebb.TrustRule{
		Metadata: ebb.Metadata(r.described), Grant: r.granted.toAPI(), Issuer: r.Issuer, Audience: r.Audience,
		TerraformCloud: (*ebb.TerraformCloudRuns)(r.TerraformCloud), GitHubActions: (*ebb.GitHubActionsRuns)(r.GitHubActions),
	}
}

func trustRuleFromAPI(r ebb.TrustRule) trustRuleState {
	return trustRuleState{
		ID: r.Name, Name: r.Name.ID(), described: described(r.Metadata), granted: granted(r.Grant), Issuer: r.Issuer, Audience: r.Audience,
		TerraformCloud: (*terraformCloudRuns)(r.TerraformCloud), GitHubActions: (*gitHubActionsRuns)(r.GitHubActions),
	}
}

package ebb

import (
	"cmp"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// KindTrustRule is at the top, since a rule may be for all projects.
var KindTrustRule = &Kind{"trust rule", "trustRules", nil, plainID}

// The issuers that all of a service's customers share. That is why a rule must name the organisation.
const (
	TerraformCloudIssuer = "https://app.terraform.io"
	GitHubActionsIssuer  = "https://token.actions.githubusercontent.com"
)

// TrustRule gives a role to the runs of a CI service, which prove who they are with a token that it signs.
type TrustRule struct {
	Name Name `json:"name,omitempty" readOnly:"true"`
	Metadata
	Grant
	Issuer   string `json:"issuer,omitempty"` // empty is the public service's
	Audience string `json:"audience"`
	// Exactly one of these is set.
	TerraformCloud *TerraformCloudRuns `json:"terraform_cloud,omitempty"`
	GitHubActions  *GitHubActionsRuns  `json:"github_actions,omitempty"`
	Times
}

// TerraformCloudRuns picks runs by IDs, as a name can pass to someone else. What is left empty matches all.
type TerraformCloudRuns struct {
	OrganizationID string `json:"organization_id"`
	ProjectID      string `json:"project_id,omitempty"`
	WorkspaceID    string `json:"workspace_id,omitempty"`
}

// GitHubActionsRuns picks workflow runs. What is left empty matches all.
type GitHubActionsRuns struct {
	OwnerID      string `json:"owner_id"`
	RepositoryID string `json:"repository_id,omitempty"`
	Ref          string `json:"ref,omitempty"`
	Environment  string `json:"environment,omitempty"`
}

// RunClaims is what such a token says of its run.
type RunClaims struct {
	Subject string `json:"sub"`

	OrganizationID string `json:"terraform_organization_id"`
	ProjectID      string `json:"terraform_project_id"`
	WorkspaceID    string `json:"terraform_workspace_id"`
	TerraformRunID string `json:"terraform_run_id"`
	Phase          string `json:"terraform_run_phase"`

	OwnerID      string `json:"repository_owner_id"`
	RepositoryID string `json:"repository_id"`
	Ref          string `json:"ref"`
	Environment  string `json:"environment"`
	GitHubRunID  string `json:"run_id"`
	Event        string `json:"event_name"`
}

// IssuerURL returns who must have signed a token.
func (r TrustRule) IssuerURL() string {
	if r.TerraformCloud != nil {
		return cmp.Or(strings.TrimSuffix(r.Issuer, "/"), TerraformCloudIssuer)
	}
	return cmp.Or(strings.TrimSuffix(r.Issuer, "/"), GitHubActionsIssuer)
}

// Admits reports whether the rule is for a token with this issuer, audience and claims.
func (r TrustRule) Admits(issuer string, audience []string, c RunClaims) bool {
	// In GitHub Actions the audience is the controller's address, which the client sends with no slash at its end.
	meant := func(a string) bool { return strings.TrimSuffix(a, "/") == strings.TrimSuffix(r.Audience, "/") }
	if issuer != r.IssuerURL() || !slices.ContainsFunc(audience, meant) {
		return false
	}
	fits := func(wanted, claimed string) bool { return wanted == "" || wanted == claimed }
	if runs := r.TerraformCloud; runs != nil {
		return runs.OrganizationID == c.OrganizationID && fits(runs.ProjectID, c.ProjectID) && fits(runs.WorkspaceID, c.WorkspaceID)
	}
	runs := r.GitHubActions
	return runs.OwnerID == c.OwnerID && fits(runs.RepositoryID, c.RepositoryID) && fits(runs.Ref, c.Ref) && fits(runs.Environment, c.Environment)
}

// Caller returns the run as a caller with no grants yet. Whatever is not an apply is a plan, and so is a pull request.
func (c RunClaims) Caller() Caller {
	if c.OrganizationID != "" {
		return Caller{Name: fmt.Sprintf("%.300s (%.40s)", c.Subject, c.TerraformRunID), ReadOnly: c.Phase != "apply"}
	}
	return Caller{Name: fmt.Sprintf("%.300s (run %.40s)", c.Subject, c.GitHubRunID), ReadOnly: strings.HasPrefix(c.Event, "pull_request")}
}

var (
	terraformID = newPattern(`^[a-z]+-[A-Za-z0-9]{1,64}$`)
	gitHubID    = newPattern(`^[0-9]{1,20}$`)
)

// Validate checks everything but the name.
func (r TrustRule) Validate() Violations {
	v := append(r.validate(), r.Grant.Validate()...)
	if strings.TrimSpace(r.Audience) == "" {
		v.Add("audience", "is required")
	}
	v.Check("audience", checkLength(r.Audience, MaxDescription))
	if r.Issuer != "" && !isIssuerURL(r.Issuer) {
		v.Add("issuer", "must be an https:// URL with no query")
	}
	terraform := func(field, prefix, id string, required bool) {
		if (required || id != "") && (!strings.HasPrefix(id, prefix) || !terraformID.MatchString(id)) {
			v.Add("terraform_cloud."+field, "must be an ID that starts with %q, and not a name, which could pass to someone else", prefix)
		}
	}
	gitHub := func(field, id string, required bool) {
		if (required || id != "") && !gitHubID.MatchString(id) {
			v.Add("github_actions."+field, "must be a numeric ID, and not a name, which could pass to someone else")
		}
	}
	switch {
	case (r.TerraformCloud == nil) == (r.GitHubActions == nil):
		v.addGiven("terraform_cloud", "github_actions", "a rule takes one of terraform_cloud and github_actions")
	case r.TerraformCloud != nil:
		terraform("organization_id", "org-", r.TerraformCloud.OrganizationID, true)
		terraform("project_id", "prj-", r.TerraformCloud.ProjectID, false)
		terraform("workspace_id", "ws-", r.TerraformCloud.WorkspaceID, false)
	default:
		gitHub("owner_id", r.GitHubActions.OwnerID, true)
		gitHub("repository_id", r.GitHubActions.RepositoryID, false)
		if ref := r.GitHubActions.Ref; ref != "" && !strings.HasPrefix(ref, "refs/") {
			v.Add("github_actions.ref", "must be a full ref, such as refs/heads/main")
		}
	}
	return v
}

func isIssuerURL(text string) bool {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return false
	}
	address, _ := netip.ParseAddr(u.Hostname()) // a name is no loopback address
	return u.Scheme == "https" || (u.Scheme == "http" && address.IsLoopback())
}

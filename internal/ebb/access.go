package ebb

import (
	"slices"
	"strings"
	"time"
)

// Right is one thing that a caller may do to a resource.
type Right uint8

// The rights. Each is held on one project or on all; only the latter reaches what lies in no project.
const (
	RightView Right = 1 << iota
	RightInvoke
	RightDeploy
	RightAdminister
	RightFollow // the route table and the hashes of all tokens, as a gateway does
)

// Role is a named set of rights.
type Role string

// The roles.
const (
	RoleAdmin    Role = "admin"
	RoleDeployer Role = "deployer"
	RoleViewer   Role = "viewer"
	RoleInvoker  Role = "invoker"
	RoleGateway  Role = "gateway"
)

// Roles lists the roles.
func Roles() []Role { return []Role{RoleAdmin, RoleDeployer, RoleViewer, RoleInvoker, RoleGateway} }

func (r Role) rights() Right {
	switch r {
	case RoleAdmin:
		return RoleDeployer.rights() | RightAdminister | RightFollow
	case RoleDeployer:
		return RightView | RightInvoke | RightDeploy
	case RoleViewer:
		return RightView
	case RoleInvoker:
		return RightInvoke
	case RoleGateway:
		return RightFollow
	}
	return 0
}

// least returns the weakest role that has the right.
func (r Right) least() Role {
	for _, role := range slices.Backward(Roles()) {
		if role.rights()&r == r {
			return role
		}
	}
	return RoleAdmin
}

// AllProjects as a grant's project covers every project, and the installation itself.
const AllProjects = "*"

// Grant is a role in one place.
type Grant struct {
	Role     Role   `json:"role" enum:"admin,deployer,viewer,invoker,gateway"`
	Project  string `json:"project"`
	Endpoint Name   `json:"endpoint,omitempty"` // narrows an invoker to one
}

// Validate checks the grant.
func (g Grant) Validate() (v Violations) {
	if g.Role.rights() == 0 {
		v.Add("role", "%.40q is not admin, deployer, viewer, invoker or gateway", g.Role)
	}
	if g.Project != AllProjects {
		v.Check("project", KindProject.CheckID(g.Project))
		if g.Role == RoleGateway {
			v.addGiven("project", "role", "must be %q for a gateway, which serves every project", AllProjects)
		}
	}
	switch err := KindEndpoint.Check(g.Endpoint); {
	case g.Endpoint == "":
	case err != nil:
		v.Check("endpoint", err)
	case g.Role != RoleInvoker:
		v.addGiven("endpoint", "role", "can be set only for an invoker")
	case g.Endpoint.Project() != g.Project:
		v.addGiven("endpoint", "project", "is in project %q, not in %.80q", g.Endpoint.Project(), g.Project)
	}
	return v
}

// Scope returns the name under which the grant holds. It is empty for all projects.
func (g Grant) Scope() Name {
	switch {
	case g.Endpoint != "":
		return g.Endpoint
	case g.Project == AllProjects:
		return ""
	}
	return KindProject.Name("", g.Project)
}

// allows is on the path of every prediction, so it allocates nothing.
func (g Grant) allows(right Right, name Name) bool {
	switch rest, inProject := strings.CutPrefix(string(name), "projects/"); {
	case g.Role.rights()&right != right:
		return false
	case g.Endpoint != "":
		return within(string(name), string(g.Endpoint))
	default:
		return g.Project == AllProjects || (inProject && within(rest, g.Project))
	}
}

// Covers reports whether g allows all that other does.
func (g Grant) Covers(other Grant) bool {
	rights := other.Role.rights()
	if other.Project != AllProjects {
		rights &^= RightFollow // which means nothing within a project
	}
	return g.allows(rights, other.Scope())
}

func (g Grant) String() string {
	switch {
	case g.Endpoint != "":
		return string(g.Role) + " of " + string(g.Endpoint)
	case g.Project == AllProjects:
		return string(g.Role) + " of all projects"
	}
	return string(g.Role) + ` of project "` + g.Project + `"`
}

// Caller is whoever a token stands for.
type Caller struct {
	Name   string  `json:"name"` // as the audit record gives it
	Grants []Given `json:"grants"`
	// ReadOnly is for a plan: it may look, and have commands checked, but neither change nor predict.
	ReadOnly   bool      `json:"read_only,omitempty"`
	ExpireTime time.Time `json:"expire_time,omitzero"`
}

// Given is a grant, with the key or trust rule that it comes from.
type Given struct {
	Grant
	Source Name `json:"source"`
}

// Can reports whether the caller has a right on a resource. An empty name is the installation.
func (c *Caller) Can(right Right, name Name) bool {
	return (!c.ReadOnly || right == RightView) && c.Holds(right, name)
}

// Holds is Can, as if the caller were not read-only.
func (c *Caller) Holds(right Right, name Name) bool {
	for _, g := range c.Grants {
		if g.allows(right, name) {
			return true
		}
	}
	return false
}

// HoldsSomewhere reports whether any of the caller's roles has the right.
func (c *Caller) HoldsSomewhere(right Right) bool {
	return slices.ContainsFunc(c.Grants, func(g Given) bool { return g.Role.rights()&right == right })
}

// Need returns a PermissionDenied error unless Can.
func (c *Caller) Need(right Right, name Name) error {
	if c.Can(right, name) {
		return nil
	}
	if c.Holds(right, name) {
		return Errorf(PermissionDenied, "%s is read-only, as a plan is", c.Name)
	}
	needed := Grant{Role: right.least(), Project: AllProjects}
	if name.InProject() {
		needed.Project = name.Project()[:min(len(name.Project()), 80)]
	}
	return c.Refuse("this needs the role %s", needed)
}

// Refuse returns a PermissionDenied error that also says who the caller is.
func (c *Caller) Refuse(format string, args ...any) error {
	roles := make([]string, len(c.Grants))
	for i, g := range c.Grants {
		roles[i] = g.String()
	}
	return Errorf(PermissionDenied, format+"; %s is %s", append(args, c.Name, strings.Join(roles, " and "))...)
}

// AuditEntry says who changed what.
type AuditEntry struct {
	Time    time.Time `json:"time"`
	Caller  string    `json:"caller"`
	Action  string    `json:"action"`
	Project string    `json:"project,omitempty"`
	Target  Name      `json:"target,omitempty"`
	Detail  string    `json:"detail,omitempty"`
}

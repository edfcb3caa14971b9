package ebb

import "time"

// KindAPIKey is at the top, since a key may be for all projects.
var KindAPIKey = &Kind{"API key", "apiKeys", nil, plainID}

// How long a short-lived token lasts.
const (
	DefaultTokenTTL = time.Hour
	MaxTokenTTL     = 24 * time.Hour
)

// APIKey is a token that lasts until it is deleted or expires. Its grant cannot change.
type APIKey struct {
	Name Name `json:"name,omitempty" readOnly:"true"`
	Metadata
	Grant
	ExpireTime time.Time `json:"expire_time,omitzero"`
	Token      string    `json:"token,omitempty" readOnly:"true"` // only in the reply to its creation
	Times
}

// Validate checks everything but the name.
func (k APIKey) Validate() Violations { return append(k.validate(), k.Grant.Validate()...) }

// TokenRequest asks for a short-lived token. With no role, it asks for the caller's own grant.
type TokenRequest struct {
	Role     Role     `json:"role,omitempty"`
	Project  string   `json:"project,omitempty"`
	Endpoint Name     `json:"endpoint,omitempty"`
	TTL      Duration `json:"ttl,omitempty"` // zero is DefaultTokenTTL
}

// Validate checks what does not depend on the caller.
func (r TokenRequest) Validate() (v Violations) {
	v.Check("ttl", r.TTL.checkAtMost(MaxTokenTTL))
	return v
}

// Grant returns what is asked for, with what is left out taken from the caller's own grant.
func (r TokenRequest) Grant(own Grant) Grant {
	switch {
	case r.Endpoint != "":
		own = Grant{RoleInvoker, r.Endpoint.Project(), r.Endpoint}
	case r.Project != "" && r.Project != own.Project:
		own.Endpoint = ""
	}
	if r.Role != "" {
		own.Role = r.Role
	}
	if r.Project != "" {
		own.Project = r.Project
	}
	return own
}

// Token is a short-lived token, which is never stronger than the caller that asked for it, nor outlasts it.
type Token struct {
	Token string `json:"token"`
	Grant
	ReadOnly   bool      `json:"read_only,omitempty"`
	ExpireTime time.Time `json:"expire_time"`
}

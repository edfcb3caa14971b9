package ebb

// Project holds a project's settings. A project needs no record to exist.
type Project struct {
	Name Name `json:"name,omitempty" readOnly:"true"`
	// DefaultPools are copied into each deployment that names no pools of its own, when it is made.
	DefaultPools []string `json:"default_pools,omitempty"`
	Times
}

// Validate checks everything but the name.
func (p Project) Validate() Violations { return validatePools("default_pools", p.DefaultPools) }

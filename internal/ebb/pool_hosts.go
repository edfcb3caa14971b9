package ebb

import "time"

// HostsPool is a set of the team's own machines, each running `ebb agent`.
type HostsPool struct {
	// LostAfter is how long a host may be silent before its replicas are replaced.
	LostAfter Duration `json:"lost_after,omitempty"`
}

func (p HostsPool) validate() (v Violations) {
	v.Check("lost_after", p.LostAfter.checkAtMost(time.Hour))
	return v
}

package ebb

import "time"

// Gateway is a process that serves predictions beside the leading controller: `ebb gateway`, or a standby controller.
type Gateway struct {
	Name    string `json:"name"` // starts with its host name
	Version string `json:"version,omitempty"`
	Standby bool   `json:"standby,omitempty"` // it is a controller that could take over
	// Reporting is false while it is silent. Demand is then unknown, and drains wait for it.
	Reporting bool      `json:"reporting"`
	SeenTime  time.Time `json:"seen_time"`
}

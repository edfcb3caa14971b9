package ebb

// ComputeEnginePool rents a Compute Engine VM for each replica.
type ComputeEnginePool struct {
	Project string   `json:"project"`
	Zones   []string `json:"zones"` // tried in order
	// Provisioning is how hosts are rented for deployments that make no choice of their own. Empty is on demand.
	Provisioning string `json:"provisioning,omitempty" enum:"STANDARD,SPOT,FLEX_START"`
}

func (p ComputeEnginePool) preemptible() bool {
	return p.Provisioning == "SPOT" || p.Provisioning == "FLEX_START"
}

func (p ComputeEnginePool) validate() (v Violations) {
	if len(p.Zones) == 0 {
		v.Add("zones", "needs at least one zone")
	}
	return v
}

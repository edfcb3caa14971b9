package ebb

import (
	"fmt"
	"maps"
	"math"
	"slices"
)

// Quota caps what a project runs at one time. What it does not mention has no limit.
// Spot and flex-start replicas draw on the preemptible limits only.
type Quota struct {
	Name             Name           `json:"name,omitempty" readOnly:"true"`
	VCPUs            *float64       `json:"vcpus,omitempty"`
	GPUs             map[string]int `json:"gpus,omitempty"` // by accelerator type
	PreemptibleVCPUs *float64       `json:"preemptible_vcpus,omitempty"`
	PreemptibleGPUs  map[string]int `json:"preemptible_gpus,omitempty"`
}

// QuotaName returns the name of a project's quota.
func QuotaName(project string) Name { return KindProject.Name("", project) + "/quota" }

// Validate checks everything but the name.
func (q Quota) Validate() (v Violations) {
	check := func(prefix string, vcpus *float64, gpus map[string]int) {
		if vcpus != nil && *vcpus < 0 {
			v.Add(prefix+"vcpus", "must not be negative")
		}
		v.Check(prefix+"gpus", checkTable(gpus, AcceleratorName, checkAcceleratorName))
	}
	check("", q.VCPUs, q.GPUs)
	check("preemptible_", q.PreemptibleVCPUs, q.PreemptibleGPUs)
	return v
}

// lookupTable finds a key however the table spells it.
func lookupTable[N int | float64](table map[string]N, spell func(string) string, key string) (N, bool) {
	for written, amount := range table {
		if spell(written) == key {
			return amount, true
		}
	}
	return 0, false
}

// Claim is a number of replicas that draw on a quota.
type Claim struct {
	Machine     Machine `json:"machine"`
	Preemptible bool    `json:"preemptible,omitempty"`
	Count       int     `json:"count"`
}

// Claims returns what the replicas hold. One that is handing its place to another is counted once.
func Claims(replicas []Replica) []Claim {
	replaced := map[string]bool{}
	for _, r := range replicas {
		replaced[r.Replaces] = true
	}
	var claims []Claim
	for _, r := range replicas {
		if !replaced[r.ID] {
			claims = append(claims, Claim{r.Machine, r.Preemptible, 1})
		}
	}
	return claims
}

// AddClaims adds each of more to the total, times over. The total has one claim for each kind of replica.
func AddClaims(total, more []Claim, times int) []Claim {
	for _, c := range more {
		i := slices.IndexFunc(total, func(t Claim) bool { return t.Machine == c.Machine && t.Preemptible == c.Preemptible })
		if i < 0 {
			i, total = len(total), append(total, Claim{c.Machine, c.Preemptible, 0})
		}
		total[i].Count += times * c.Count
	}
	return slices.DeleteFunc(total, func(c Claim) bool { return c.Count == 0 })
}

// Excess is one limit of a quota that a set of claims goes over.
type Excess struct {
	Resource string // "vCPUs" or an accelerator type, with "preemptible" in front where it applies
	Project  string
	Limit    float64
	Claimed  float64
}

func (e *Excess) Error() string {
	return fmt.Sprintf("quota %s in project %q is %v", e.Resource, e.Project, e.Limit)
}

// limits returns one of the two sets of limits, and the word that goes in front of its resources.
func (q Quota) limits(preemptible bool) (vcpus *float64, gpus map[string]int, prefix string) {
	if preemptible {
		return q.PreemptibleVCPUs, q.PreemptibleGPUs, "preemptible "
	}
	return q.VCPUs, q.GPUs, ""
}

// claimed adds up the claims on one set of limits: all their vCPUs, and their accelerators of one type.
func claimed(claims []Claim, preemptible bool, gpuType string) (vcpus, gpus float64) {
	for _, c := range claims {
		if c.Preemptible != preemptible {
			continue
		}
		vcpus += c.Machine.VCPUs * float64(c.Count) // multiples of 0.25, so the sum is exact
		if c.Machine.GPUType == gpuType {
			gpus += c.Machine.GPUAmount() * float64(c.Count)
		}
	}
	return vcpus, math.Round(gpus*WholeGPU) / WholeGPU // ten tenths are one GPU, not a shade more
}

// Exceeded returns the first limit that extra would go over beside the claims already held, or nil.
func (q Quota) Exceeded(held []Claim, extra Claim) *Excess {
	maxVCPUs, maxGPUs, prefix := q.limits(extra.Preemptible)
	vcpus, gpus := claimed(append(slices.Clip(held), extra), extra.Preemptible, extra.Machine.GPUType)
	if limit, ok := lookupTable(maxGPUs, AcceleratorName, extra.Machine.GPUType); ok && gpus > float64(limit) {
		return &Excess{prefix + extra.Machine.GPUType, q.Name.Project(), float64(limit), gpus}
	}
	if maxVCPUs != nil && vcpus > *maxVCPUs {
		return &Excess{prefix + "vCPUs", q.Name.Project(), *maxVCPUs, vcpus}
	}
	return nil
}

// Use returns each limit that the quota sets, with how much of it the claims hold.
func (q Quota) Use(held []Claim) (uses []QuotaUse) {
	for _, preemptible := range []bool{false, true} {
		maxVCPUs, maxGPUs, prefix := q.limits(preemptible)
		if maxVCPUs != nil {
			vcpus, _ := claimed(held, preemptible, "")
			uses = append(uses, QuotaUse{q.Name.Project(), prefix + "vCPUs", vcpus, *maxVCPUs})
		}
		for _, written := range slices.Sorted(maps.Keys(maxGPUs)) {
			gpuType := AcceleratorName(written)
			_, gpus := claimed(held, preemptible, gpuType)
			uses = append(uses, QuotaUse{q.Name.Project(), prefix + gpuType, gpus, float64(maxGPUs[written])})
		}
	}
	return uses
}

// MaxClaim returns what the deployment would hold at its maximum.
func (d DeployedModel) MaxClaim() Claim {
	if d.Ended() {
		return Claim{}
	}
	return Claim{d.Machine(), d.Preemptible(), d.Scaling.Max()}
}

package ebb

import (
	"slices"
)

// TrafficSplit divides an endpoint's requests among its deployed models.
type TrafficSplit struct {
	// Targets are the shares as declared. One may name an expired deployment; the gateway passes over it.
	Targets []Share `json:"targets"`
	// Owner is set while something, such as an ebb_traffic_split, manages the split. Ebb then leaves it alone.
	// It is a token, so that deleting a replaced manager does not release its successor's claim.
	Owner string `json:"owner,omitempty"`
}

// Share is one deployment's part of the traffic.
type Share struct {
	DeployedModel Name `json:"deployed_model"`
	Percent       int  `json:"percent"`
}

// Newcomer stands for the ID of the model that is being deployed, in the shares that come with its deploy.
const Newcomer = "0"

// Percent returns a deployment's declared share.
func (t TrafficSplit) Percent(deployment Name) int {
	for _, s := range t.Targets {
		if s.DeployedModel == deployment {
			return s.Percent
		}
	}
	return 0
}

// Validate checks the split on its own. An empty one is valid, and sends no traffic.
func (t TrafficSplit) Validate(endpoint Name) (v Violations) {
	v.Check("owner", checkLength(t.Owner, MaxDisplayName))
	total, seen := 0, map[Name]bool{}
	for i, s := range t.Targets {
		field := indexed("targets", i)
		if err := KindDeployment.Check(s.DeployedModel); err != nil {
			v.Check(field+".deployed_model", err)
		} else if s.DeployedModel.Parent() != endpoint {
			v.addGiven(field+".deployed_model", "endpoint", "is on endpoint %s, not on %s", s.DeployedModel.Parent(), endpoint)
		} else if seen[s.DeployedModel] {
			v.Add(field+".deployed_model", "is listed twice")
		}
		v.Check(field+".percent", checkRange(s.Percent, 0, 100))
		seen[s.DeployedModel] = true
		total += s.Percent
	}
	if len(t.Targets) > 0 && total != 100 {
		v.addGiven("targets", "targets[*].percent", "the percentages add up to %d, not 100", total)
	}
	return v
}

// Welcome gives a deployment all the traffic if no other has any and nothing manages the split.
func (t *TrafficSplit) Welcome(deployment Name) {
	if t.Owner == "" && len(t.Targets) == 0 {
		t.Targets = []Share{{deployment, 100}}
	}
}

// Adopt takes the shares that a deploy asked for, now that it has succeeded. What they give to siblings that have
// left since passes to the others, in proportion.
func (t *TrafficSplit) Adopt(asked []Share, newcomer Name, siblings []Deployment) {
	t.Targets = slices.DeleteFunc(slices.Clone(asked), func(s Share) bool {
		serves := func(d Deployment) bool { return d.Name == s.DeployedModel && d.State == Deployed }
		return s.DeployedModel != newcomer && !slices.ContainsFunc(siblings, serves)
	})
	t.stretch()
}

// Remove takes a deployment out of the split. Unless the split is managed, its share passes to those that remain:
// to its replacement if it has one, or else to those with traffic in proportion, or else to the newest.
func (t *TrafficSplit) Remove(leaving Deployment, siblings []Deployment) {
	share := t.Percent(leaving.Name)
	t.Targets = slices.DeleteFunc(slices.Clone(t.Targets), func(s Share) bool { return s.DeployedModel == leaving.Name })
	if t.Owner != "" || share == 0 {
		return
	}

	remain := slices.DeleteFunc(slices.Clone(siblings), func(d Deployment) bool {
		return d.Name == leaving.Name || d.State != Deployed
	})
	slices.SortStableFunc(remain, func(a, b Deployment) int { return b.CreateTime.Compare(a.CreateTime) })
	waits := func(d Deployment) bool {
		return d.Title() == leaving.Title() && t.Percent(d.Name) == 0 && (share == 100 || d.Wanted().Scaling.Min() > 0)
	}
	// Two versions of one model share a title, and each may have a replacement waiting.
	heir := slices.IndexFunc(remain, func(d Deployment) bool { return waits(d) && d.Model == leaving.Model })
	if heir < 0 {
		heir = slices.IndexFunc(remain, waits)
	}
	switch {
	case heir >= 0:
		t.set(remain[heir].Name, share)
	case share < 100:
		t.stretch()
	case len(remain) > 0:
		t.set(remain[0].Name, 100)
	default:
		t.Targets = nil
	}
}

// Release ends the management of the split. Shares of deployments that ended meanwhile pass to the others.
func (t *TrafficSplit) Release(deployments []Deployment) {
	t.Owner = ""
	t.stretch()
	for _, d := range deployments {
		if d.State != Deployed {
			t.Remove(d, deployments)
		}
	}
}

func (t *TrafficSplit) set(deployment Name, percent int) {
	t.Targets = slices.DeleteFunc(t.Targets, func(s Share) bool { return s.DeployedModel == deployment })
	t.Targets = append(t.Targets, Share{deployment, percent})
}

// stretch scales the shares up to a total of 100. What rounding leaves over goes to the largest.
func (t *TrafficSplit) stretch() {
	total, largest := 0, 0
	for i, s := range t.Targets {
		total += s.Percent
		if s.Percent > t.Targets[largest].Percent {
			largest = i
		}
	}
	if total == 0 {
		t.Targets = nil
		return
	}
	left := 100
	for i := range t.Targets {
		t.Targets[i].Percent = t.Targets[i].Percent * 100 / total
		left -= t.Targets[i].Percent
	}
	t.Targets[largest].Percent += left
}

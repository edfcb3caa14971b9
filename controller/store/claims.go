package store

import (
	"cmp"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// tallies spare a quota check from reading every replica of its project. Under the quota's name is the project's
// total as last counted. Under the name of each deployment that has changed since is its own part of that total.
var tallies = Table[tally]{"tallies", "tally"}

type tally struct {
	Name   ebb.Name    `json:"name"`
	Claims []ebb.Claim `json:"claims"`
}

// AddReplica stores a new replica, which claims quota from now on.
func (tx *Tx) AddReplica(r ebb.Replica) error {
	return cmp.Or(tx.outdateTally(r.Deployment), Replicas.Put(tx, r.Name(), r))
}

// RemoveReplica deletes a replica's record, and with it its claim. A missing one is not an error.
func (tx *Tx) RemoveReplica(r ebb.Replica) error {
	return cmp.Or(tx.outdateTally(r.Deployment), Replicas.Delete(tx, r.Name()))
}

func (tx *Tx) outdateTally(deployment ebb.Name) error {
	if _, kept, err := tallies.Find(tx, ebb.QuotaName(deployment.Project())); err != nil || !kept {
		return err
	}
	if _, outdated, err := tallies.Find(tx, deployment); err != nil || outdated {
		return err
	}
	claims, err := tx.countClaims(deployment)
	if err != nil {
		return err
	}
	return tallies.Put(tx, deployment, tally{deployment, claims})
}

func (tx *Tx) countClaims(under ebb.Name) ([]ebb.Claim, error) {
	replicas, err := Replicas.List(tx, under+"/")
	return ebb.AddClaims(nil, ebb.Claims(replicas), 1), err
}

// Claims returns what a project's replicas hold of its quota. It needs a Write.
func (tx *Tx) Claims(project string) ([]ebb.Claim, error) {
	whole, quota := ebb.KindProject.Name("", project), ebb.QuotaName(project)
	all, err := tallies.List(tx, whole+"/")
	if err != nil {
		return nil, err
	}
	var total []ebb.Claim
	if len(all) == 0 {
		all = []tally{{Name: whole}}
	}
	for _, t := range all {
		if t.Name == quota {
			total = ebb.AddClaims(total, t.Claims, 1)
			continue
		}
		now, err := tx.countClaims(t.Name)
		if err != nil {
			return nil, err
		}
		total = ebb.AddClaims(ebb.AddClaims(total, now, 1), t.Claims, -1)
	}
	return total, cmp.Or(tx.StopTally(project), tallies.Put(tx, quota, tally{quota, total}))
}

// StopTally is for a project that no longer has a quota. Claims starts it again.
func (tx *Tx) StopTally(project string) error {
	return tallies.DeleteAll(tx, ebb.KindProject.Name("", project)+"/")
}

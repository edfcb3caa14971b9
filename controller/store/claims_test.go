package store

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

func TestTallyOfClaimsAlwaysMatchesAFullCount(t *testing.T) {
	random, anyOrder := rand.New(rand.NewPCG(1, 2)), cmpopts.SortSlices(func(a, b ebb.Claim) bool { return a.Machine.VCPUs < b.Machine.VCPUs })
	var replicas []ebb.Replica
	step := func(tx *Tx, n int) error {
		switch choice := random.IntN(10); {
		case choice < 4 || len(replicas) == 0:
			r := ebb.Replica{
				ID: fmt.Sprint(n), Machine: ebb.Machine{VCPUs: float64(random.IntN(3))},
				Deployment: ebb.Name(fmt.Sprint("projects/ml/locations/l/endpoints/e/deployedModels/", 1+9*random.IntN(3))),
			}
			if len(replicas) > 0 && choice == 0 {
				old := replicas[random.IntN(len(replicas))]
				r.Deployment, r.Replaces = old.Deployment, old.ID
			}
			replicas = append(replicas, r)
			return tx.AddReplica(r)
		case choice < 7:
			i := random.IntN(len(replicas))
			r := replicas[i]
			replicas = slices.Delete(replicas, i, i+1)
			return tx.RemoveReplica(r)
		case n%20 == 0:
			return tx.StopTally("ml")
		}
		got, err := tx.Claims("ml")
		if diff := cmp.Diff(ebb.AddClaims(nil, ebb.Claims(replicas), 1), got, anyOrder, cmpopts.EquateEmpty()); diff != "" {
			t.Fatalf("step %d: %s", n, diff)
		}
		return err
	}
	write(t, open(t, newPlace(t)), func(tx *Tx) (err error) {
		for n := 0; n < 400 && err == nil; n++ {
			err = step(tx, n)
		}
		return err
	})
}

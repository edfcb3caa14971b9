// Package service carries out commands and queries, the same for every door into the controller.
//
// A command validates, writes what is wanted in one transaction, and returns. The reconciler makes it so.
// Roles are enforced here, against the caller in the context, so that no door can forget them.
package service

import (
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/auth"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/reconcile"
	"github.com/ebb-serving/terraform-provider-ebb/controller/relay"
	"github.com/ebb-serving/terraform-provider-ebb/controller/secret"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Service is safe for concurrent use.
type Service struct {
	Store      *store.Store
	Reconciler *reconcile.Reconciler
	Pool       pool.Pool
	Machines   Machines
	Vault      secret.Vault
	Gateways   *relay.Hub
	Keys       *auth.Authenticator
	// Self is who calls when the context does not say. It is set only on the Service that the controller's own tasks use.
	Self *ebb.Caller
	Now  func() time.Time
	// MinIdlePeriod is the shortest scale-to-zero period that is accepted.
	MinIdlePeriod time.Duration
}

// newName checks the ID that a caller chose, together with the resource's other rules.
func newName(kind *ebb.Kind, parent ebb.Name, id string, broken ebb.Violations) (ebb.Name, error) {
	broken.Check("name", kind.CheckID(id))
	return kind.Name(parent, id), broken.Err()
}

// randomNumber returns a decimal number of exactly this many digits.
func randomNumber(digits int) string {
	low := int64(1)
	for range digits - 1 {
		low *= 10
	}
	return strconv.FormatInt(low+rand.Int64N(8*low), 10)
}

func (s *Service) now() time.Time { return s.Now().UTC() }

func (s *Service) created() ebb.Times { return s.updated(ebb.Times{CreateTime: s.now()}) }

func (s *Service) updated(t ebb.Times) ebb.Times {
	t.UpdateTime = s.now()
	return t
}

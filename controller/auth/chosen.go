package auth

import (
	"bytes"
	"cmp"
	"context"
	"fmt"

	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// These hold tokens of the operator's choice, for where nobody could collect generated ones before all must start.
const (
	AdminTokenVariable   = "EBB_ADMIN_TOKEN"
	GatewayTokenVariable = "EBB_GATEWAY_TOKEN"
)

const (
	gatewayToken ebb.Name = "tokens/gateway"
	// minChosenToken keeps out passwords: the hash is a fast one, and nothing slows down guessing.
	minChosenToken = 32
)

// Chosen are the values of those variables. An empty one changes nothing.
type Chosen struct{ Admin, Gateway string }

// Store makes the chosen tokens valid, in place of the ones before.
func (c Chosen) Store(ctx context.Context, s *store.Store) error {
	if c.Gateway != "" && ebb.TrimToken(c.Gateway) == ebb.TrimToken(c.Admin) {
		return fmt.Errorf("%s and %s must differ", GatewayTokenVariable, AdminTokenVariable)
	}
	return cmp.Or(
		choose(ctx, s, AdminTokenVariable, c.Admin, Admin()),
		choose(ctx, s, GatewayTokenVariable, c.Gateway, everywhere("the gateway token", gatewayToken, ebb.RoleGateway)))
}

func choose(ctx context.Context, s *store.Store, variable, token string, holder *ebb.Caller) error {
	if token == "" {
		return nil
	}
	token = ebb.TrimToken(token)
	if len(token) < minChosenToken || !ebb.IsPrintable(token) {
		return fmt.Errorf("%s must be at least %d ASCII characters, with no spaces. Make one with: openssl rand -hex 24", variable, minChosenToken)
	}
	record := Record(holder.Grants[0].Source, token, *holder)
	return s.Write(ctx, func(tx *store.Tx) error {
		if old, _, err := store.Tokens.Find(tx, record.Name); err != nil || bytes.Equal(old.SHA256, record.SHA256) {
			return err
		}
		return cmp.Or(tx.RevokeTokens(record.Name), tx.PutToken(record))
	})
}

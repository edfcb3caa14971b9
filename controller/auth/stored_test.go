package auth_test

import (
	"path/filepath"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/controller/auth"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func TestNewLeaderDropsAKeyThatOnlyTheLastOneStillHad(t *testing.T) {
	dir := t.TempDir()
	db := rigtest.Must(store.Open(t.Context(), filepath.Join(dir, "ebb.db")))(t)
	defer db.Close()
	a := rigtest.Must(auth.New(t.Context(), db, filepath.Join(dir, "token"), auth.DefaultTrust))(t)
	a.Set(auth.Keyring{Tokens: []store.Token{auth.Record("apiKeys/k", "revoked", *auth.Admin())}})

	var sent auth.Keyring
	a.Follow(func(keys auth.Keyring) { sent = keys })
	if err := a.Refresh(t.Context()); err != nil || len(sent.Tokens) != 1 {
		t.Errorf("the gateways got %+v, %v", sent, err)
	}
	if _, err := a.Identify("Bearer revoked"); ebb.CodeOf(err) != ebb.Unauthenticated {
		t.Errorf("the revoked token gave %v", err)
	}
}

//go:build postgres

package controller_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func TestAControllerThatTakesOverWithoutTheKeySaysSoAndLosesNothing(t *testing.T) {
	t.Parallel()
	first := rigtest.Start(t, "--database-url", rigtest.StartPostgres(t).URL)
	name, endpoint := first.Secret("token", firstValue), first.Endpoint("e")
	first.MustDeploy(endpoint, deployment(first.ModelWithToken("m", name), 1, 1))

	const lacks = "which this controller lacks"
	second := first.StartPeer()
	rigtest.Contains(t, second.Log(), lacks)
	first.Stop(syscall.SIGTERM)
	_, err := client.Do[ebb.Secret](t.Context(), second.Client, client.Update(name, ebb.Secret{Value: secondValue}))
	rigtest.Contains(t, fmt.Sprint(err), lacks)
	file := filepath.Join(second.DataDir, "secret-key")
	if _, err := os.Stat(file); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("it made a key of its own: %v", err)
	}

	server := second.Ask(endpoint)
	rigtest.Must(0, os.WriteFile(file, rigtest.Must(os.ReadFile(filepath.Join(first.DataDir, "secret-key")))(t), 0o600))(t)
	awaitToken(t, second, endpoint, server, firstValue)
}

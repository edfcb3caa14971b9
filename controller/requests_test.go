//go:build postgres

package controller_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func TestARequestKeepsItsIDFromAStandbyToTheLeader(t *testing.T) {
	t.Parallel()
	leader := rigtest.Start(t, "--database-url", rigtest.StartPostgres(t).URL)
	standby := leader.StartPeer()
	ids := rigtest.Must(standby.Send(http.MethodDelete, "/ebb/v1/pools/none", ""))(t).Header.Values("X-Request-Id")
	if len(ids) != 1 {
		t.Fatalf("the reply has the IDs %q", ids)
	}
	rigtest.Eventually(t, func() error {
		if tag := "request_id=" + ids[0]; !strings.Contains(leader.Log(), tag) || !strings.Contains(standby.Log(), tag) {
			return errors.New("both should log " + tag)
		}
		return nil
	})
}

package controller_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/controller"
	"github.com/ebb-serving/terraform-provider-ebb/controller/auth"
	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func TestChosenTokensReplaceTheStoredOnes(t *testing.T) {
	t.Parallel()
	c, admin, gateway := rigtest.Start(t), strings.Repeat("admin", 7), strings.Repeat("gateway", 5)
	derived := rigtest.Must(mint(t, c.API, ebb.TokenRequest{}))(t)
	c.Stop(syscall.SIGTERM)
	env := []string{"EBB_DATABASE_URL=" + c.Database, auth.AdminTokenVariable + "=\ufeff" + admin + "\r\n", auth.GatewayTokenVariable + "=" + gateway}
	again := rigtest.Must(rig.Serve(t.Context(), rigtest.Ebb(t), c.DataDir, env, "--listen", "127.0.0.1:0"))(t)
	defer func() { rigtest.Must(0, again.Stop(syscall.SIGTERM))(t) }()

	api := rigtest.Connect(t, again.Credentials)
	rigtest.Contains(t, api.As(admin).Command("whoami"), "admin of all projects")
	rigtest.Contains(t, api.As(gateway).Command("whoami"), "gateway of all projects")
	for _, old := range []string{c.Token, derived.Token} {
		_, err := client.Get[ebb.Caller](t.Context(), api.As(old).Client, "caller")
		refused(t, err, ebb.Unauthenticated)
	}

	cfg := config(t)
	cfg.Tokens.Admin = "password"
	rigtest.Contains(t, fmt.Sprint(controller.Run(t.Context(), cfg)), "EBB_ADMIN_TOKEN must be at least 32")
	cfg.Tokens = auth.Chosen{Admin: admin + "\n", Gateway: admin}
	rigtest.Contains(t, fmt.Sprint(controller.Run(t.Context(), cfg)), "must differ")
}

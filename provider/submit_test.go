package provider

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// createAgainst creates a resource from an empty plan, at a controller that answers commands with reply and refuses all else.
func createAgainst[T any](ctx context.Context, t *testing.T, r managed, reply func() T) resource.CreateResponse {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Method == http.MethodGet {
			w.WriteHeader(http.StatusForbidden)
		} else {
			_ = json.NewEncoder(w).Encode(reply())
		}
	}))
	defer server.Close()
	c, err := client.New(server.URL, "token")
	if err != nil {
		t.Fatal(err)
	}
	r.attach(&session{client: c})
	schema := r.describe().schema
	of := schema.Type().TerraformType(ctx)
	resp := resource.CreateResponse{State: tfsdk.State{Schema: schema, Raw: tftypes.NewValue(of, nil)}}
	r.Create(ctx, resource.CreateRequest{Plan: tfsdk.Plan{Schema: schema, Raw: objectOf(of, nil)}}, &resp)
	return resp
}

func TestWhatIsCreatedAsCtrlCArrivesIsInTheState(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	resp := createAgainst(ctx, t, newAPIKeyResource(), func() ebb.APIKey {
		interrupt()
		return ebb.APIKey{Name: "apiKeys/ci", Token: "shown once"}
	})
	if resp.Diagnostics.HasError() || stringAt(resp.State.Raw, "token") != "shown once" {
		t.Errorf("got %v, %v", resp.State.Raw, resp.Diagnostics)
	}
}

func TestDeploymentThatServesIsNotTaintedByAFailedLookAtIt(t *testing.T) {
	const name = "projects/p/locations/l/endpoints/e/deployedModels/1"
	resp := createAgainst(t.Context(), t, newDeployedModelResource(), func() ebb.Operation { return ebb.Operation{Target: name, Done: true} })
	if resp.Diagnostics.HasError() || resp.Diagnostics.WarningsCount() != 1 || idOf(resp.State.Raw) != name || stringAt(resp.State.Raw, "state") != "DEPLOYED" {
		t.Errorf("got %v, %v", resp.State.Raw, resp.Diagnostics)
	}
}

func TestSlowCommandIsGivenUpOnlyAfterCtrlC(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		time.AfterFunc(time.Minute, interrupt)
		start := time.Now()
		command, done := outlasting(ctx)
		defer done()
		<-command.Done()
		if took := time.Since(start); took != time.Minute+partingTime {
			t.Errorf("it ended after %s", took)
		}
	})
}

package controller_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/controller/secret"
	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/stored"
)

// What every fixture holds.
const (
	fixtureSecret, fixtureValue = ebb.Name("projects/default/secrets/token"), "the fixture's value"
	fixtureModel                = rigtest.Here + "/models/chat"
	fixtureEndpoint             = rigtest.Here + "/endpoints/chat"
)

// The store's tests check each document. This one checks that tokens, keys and the hosts' authority still work.
func TestControllerStartsOnEveryReleasesState(t *testing.T) {
	t.Parallel()
	stored.Each(t, func(t *testing.T, release stored.Release) {
		cfg := config(t)
		cfg.DatabaseURL, cfg.AdvertiseURL = rigtest.SuiteDatabase(t), "https://127.0.0.1:0"
		put := func(name string, content []byte) {
			rigtest.Must(0, os.WriteFile(filepath.Join(string(cfg.DataDir), name), content, 0o600))(t)
		}
		put("secret-key", release.Read(t, "secret-key"))
		put("admin-token", release.Read(t, "admin-token"))
		if cfg.DatabaseURL == "" {
			put("ebb.db", rigtest.Must(io.ReadAll(rigtest.Must(gzip.NewReader(bytes.NewReader(release.Read(t, "ebb.db.gz"))))(t)))(t))
		} else {
			rigtest.Must(cfg.DataDir.Restore(t.Context(), cfg.DatabaseURL, bytes.NewReader(release.Read(t, "backup.jsonl.gz")), false))(t)
		}
		api := runWith(t, cfg)
		if api.Token != string(bytes.TrimSpace(release.Read(t, "admin-token"))) {
			t.Error("the admin token was replaced")
		}

		for _, name := range []ebb.Name{
			fixtureSecret, fixtureModel, fixtureEndpoint, rigtest.Here + "/autoscalingSpecs/steady", ebb.QuotaName("default"),
			"projects/default", "pools/basement", "hosts/one", "apiKeys/reader", "trustRules/runs",
		} {
			rigtest.Must(client.Get[struct{}](t.Context(), api.Client, name))(t)
		}
		for _, collection := range []ebb.Name{fixtureEndpoint + "/deployedModels", rigtest.Here + "/batchPredictionJobs"} {
			if items := rigtest.Must(client.List[struct{}](t.Context(), api.Client, collection))(t); len(items) != 2 {
				t.Errorf("%s has %d items", collection, len(items))
			}
		}
		reader := api.As(string(release.Read(t, "viewer-token")))
		model := rigtest.Must(client.Get[ebb.Model](t.Context(), reader.Client, fixtureModel))(t)
		if reply := rigtest.Must(reader.Send(http.MethodDelete, "/ebb/v1/"+string(fixtureModel), ""))(t); reply.Status != http.StatusForbidden {
			t.Errorf("a viewer's delete: %+v", reply)
		}
		rigtest.Must(0, cfg.WithVault(t.Context(), func(v secret.Vault) error {
			values, err := v.Resolve(t.Context(), ebb.ModelVersion{Name: model.VersionName, Runtime: model.Runtime})
			if err == nil && values[fixtureSecret] != fixtureValue {
				return errors.New("the secret has another value")
			}
			return err
		}))(t)
	})
}

package controller_test

import (
	"bytes"
	"compress/gzip"
	"database/sql"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/stored"
)

func TestWriteFixtureDatabase(t *testing.T) {
	release := stored.New(t)
	c := rigtest.Start(t, "--advertise-url", "https://"+rigtest.FreeAddress(t))
	release.Write(t, "viewer-token", []byte(useEverything(t, c)))
	c.Stop(syscall.SIGTERM) // which writes out usage and recordings, and leaves the replicas on record
	for _, name := range []string{"admin-token", "secret-key"} {
		release.Write(t, name, rigtest.Must(os.ReadFile(filepath.Join(c.DataDir, name)))(t))
	}

	path := filepath.Join(t.TempDir(), "ebb.db")
	rigtest.Must(0, os.WriteFile(path, rigtest.Must(os.ReadFile(filepath.Join(c.DataDir, "ebb.db")))(t), 0o600))(t)
	c.Resume() // to stop the replicas, and the agent's
	db := rigtest.Must(store.Open(t.Context(), path))(t)
	// It takes PostgreSQL to write the first, and a cluster the second.
	rigtest.Must(0, db.Write(t.Context(), func(tx *store.Tx) error {
		return errors.Join(store.Machines.Put(tx, ebb.BuiltInPool, store.Machine{ID: "machine", Host: "host", Dir: nowhere}),
			store.PrivateRepositories.Put(tx, "registry.example/private", struct{}{}))
	}))(t)
	anonymise(t, path)
	var backup, zipped bytes.Buffer
	rigtest.Must(0, errors.Join(db.Backup(t.Context(), &backup), db.Close()))(t)
	zip := gzip.NewWriter(&zipped)
	_, err := zip.Write(rigtest.Must(os.ReadFile(path))(t))
	rigtest.Must(0, errors.Join(err, zip.Close()))(t)
	release.Write(t, "backup.jsonl.gz", backup.Bytes())
	release.Write(t, "ebb.db.gz", zipped.Bytes())
}

// useEverything leaves a record of every kind, and returns a viewer's token. It names no cloud or cluster, which a
// controller that starts on the fixture would call.
func useEverything(t *testing.T, c *rigtest.Controller) string {
	t.Helper()
	ctx, described := t.Context(), ebb.Metadata{DisplayName: "Chat é", Description: "For the fixture", Labels: ebb.Labels{"team": "ml"}}
	c.Stop(syscall.SIGTERM)
	var backup bytes.Buffer
	rigtest.Must(0, controller.DataDir(c.DataDir).Backup(ctx, "", &backup))(t)
	rigtest.Must(controller.DataDir(c.DataDir).Restore(ctx, "", &backup, true))(t)
	c.Resume()
	c.Command("restore", "confirm")

	rigtest.Create(c.API, ebb.KindPool, "basement", ebb.Pool{Hosts: new(ebb.HostsPool)})
	rigtest.Create(c.API, ebb.KindProject, "default", ebb.Project{DefaultPools: []string{"local"}, Allowance: ebb.Allowance{Pools: []string{"basement"}}})
	rigtest.Must(c.Send(http.MethodPost, "/ebb/v1/projects/default/quota", `{"vcpus": 64}`))(t)
	rigtest.Create(c.API, ebb.KindTrustRule, "runs", rigtest.StartIssuer(t).Rule(ebb.Grant{Role: ebb.RoleDeployer, Project: "default"}))
	reader := rigtest.Create(c.API, ebb.KindAPIKey, "reader", ebb.APIKey{Metadata: described, Grant: ebb.Grant{Role: ebb.RoleViewer, Project: "default"}})
	c.Join("one", "basement", rigtest.Machine{})
	rigtest.StartGateway(t, c)

	model := c.ModelWithToken(fixtureModel.ID(), c.Secret(fixtureSecret.ID(), fixtureValue))
	model.Metadata, model.Container.Args = described, []string{"-tag", "second"}
	model = rigtest.Must(client.Do[ebb.Model](ctx, c.Client, client.Update(model.Name, model)))(t)
	spec := rigtest.Create(c.API, ebb.KindSpec, "steady", ebb.AutoscalingSpec{Scaling: ebb.Scaling{
		MaxReplicaCount: 2, Metrics: []ebb.Metric{{Name: "request-counts-per-minute", Target: 100_000}},
	}})
	rigtest.Create(c.API, ebb.KindEndpoint, fixtureEndpoint.ID(), ebb.Endpoint{Metadata: described})
	near := c.MustDeploy(fixtureEndpoint, ebb.DeployedModel{Settings: ebb.Settings{Model: model.VersionName, AutoscalingSpec: spec.Revision}})
	far := c.MustDeploy(fixtureEndpoint, inBasement(model, 1))
	rigtest.Must(c.Finish(c.UpdateDeployment(ctx, far, inBasement(model, 2).Settings, ebb.Mask{"scaling"}, 0)))(t)
	split := ebb.TrafficSplit{Owner: "fixture", Targets: []ebb.Share{{DeployedModel: near, Percent: 50}, {DeployedModel: far, Percent: 50}}}
	rigtest.Must(c.SetTrafficSplit(ctx, fixtureEndpoint, split))(t)
	for end := time.Now().Add(2 * time.Second); time.Now().Before(end); { // traffic is recorded once a second
		c.Ask(fixtureEndpoint)
	}

	input := filepath.Join(t.TempDir(), "rows.jsonl")
	rigtest.Must(0, os.WriteFile(input, []byte("1\n2\nnot JSON\n"), 0o600))(t)
	job := ebb.BatchJob{Metadata: described, BatchWork: ebb.BatchWork{
		Model: model.VersionName, Input: ebb.BatchInput{Format: ebb.FormatJSONL, URIs: []ebb.URI{ebb.LocalDisk + ebb.URI(input)}},
		Output: ebb.BatchOutput{URIPrefix: ebb.LocalDisk + ebb.URI(t.TempDir())},
	}}
	rigtest.Must(c.WaitJob(ctx, rigtest.Must(c.SubmitJob(ctx, rigtest.Here, job))(t)))(t)
	job.Model = c.Model("slow", "-start-delay", "1h").VersionName
	pending := rigtest.Must(c.SubmitJob(ctx, rigtest.Here, job))(t).Name
	rigtest.Eventually(t, func() error {
		if rigtest.Must(client.Get[ebb.BatchJob](ctx, c.Client, pending))(t).Stats.Incomplete == 0 {
			return errors.New("the input has not been surveyed")
		}
		return nil
	})
	return reader.Token
}

// nowhere is a folder that cannot exist.
const nowhere = "/dev/null/fixture"

// anonymise takes this machine's paths, name and ports out of a database, so that a controller which starts on it
// runs nothing, writes nowhere and reaches nobody. It fails if a table is empty.
func anonymise(t *testing.T, path string) {
	t.Helper()
	db := rigtest.Must(sql.Open("sqlite", path))(t)
	defer db.Close()
	query := func(text string, args ...any) (result string) {
		rigtest.Must(0, db.QueryRowContext(t.Context(), text, args...).Scan(&result))(t)
		return result
	}
	paths := strings.NewReplacer(filepath.Dir(rigtest.TestServer(t)), nowhere, filepath.Dir(t.TempDir()), nowhere)
	host := regexp.MustCompile(`"` + regexp.QuoteMeta(rigtest.Must(os.Hostname())(t)) + `([:/"])`)
	port := regexp.MustCompile(`127\.0\.0\.1:\d+`)
	for table := range strings.FieldsSeq(query("SELECT group_concat(name, ' ') FROM sqlite_schema WHERE sql LIKE '%body TEXT%'")) {
		rows := strings.Fields(query(fmt.Sprintf("SELECT coalesce(group_concat(rowid, ' '), '') FROM %s", table)))
		if len(rows) == 0 {
			t.Errorf("nothing was written to %s", table)
		}
		for _, row := range rows {
			body := paths.Replace(query("SELECT body FROM "+table+" WHERE rowid = ?", row))
			body = port.ReplaceAllString(host.ReplaceAllString(body, `"host$1`), "127.0.0.1:0")
			rigtest.Must(db.ExecContext(t.Context(), "UPDATE "+table+" SET body = ? WHERE rowid = ?", body, row))(t)
		}
	}
	rigtest.Must(db.ExecContext(t.Context(), "UPDATE lease SET holder = '', url = ''; VACUUM"))(t) // free pages keep old text
}

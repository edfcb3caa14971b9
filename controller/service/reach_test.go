package service_test

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/auth"
	"github.com/ebb-serving/terraform-provider-ebb/controller/looptest"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/pooltest"
	"github.com/ebb-serving/terraform-provider-ebb/controller/secret"
	"github.com/ebb-serving/terraform-provider-ebb/controller/service"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

var check = service.Options{ValidateOnly: true}

func as(t *testing.T, role ebb.Role, project string) context.Context {
	return auth.With(t.Context(), &ebb.Caller{Name: "tester", Grants: []ebb.Given{{Grant: ebb.Grant{Role: role, Project: project}}}})
}

// expect checks that err is nil if why is empty, and otherwise a refusal that says why.
func expect(t *testing.T, what string, err error, why string) {
	t.Helper()
	if (why == "") != (err == nil) || (err != nil && ebb.CodeOf(err) != ebb.PermissionDenied) {
		t.Errorf("%s: got %v, want %q", what, err, why)
	} else if err != nil {
		rigtest.Contains(t, err.Error(), why)
	}
}

func image(uri string) ebb.Model {
	m := ebb.Model{Runtime: ebb.Runtime{Container: pooltest.Container("serves"), ArtifactURI: uri}}
	m.Container.Image = "server:1"
	return m
}

func allow(w *looptest.World, a ebb.Allowance) {
	looptest.Must(w.CreateProject(context.Background(), "", "ml", ebb.Project{Allowance: a}, service.Options{}))(w)
}

func TestOnlyAnAdminOfAllProjectsReachesAHostOrAnUnlistedBucket(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		allow(w, ebb.Allowance{Buckets: []ebb.URI{"gs://models/team/", "s3://open"}})
		perPool, withKey, handedOver := image("s3://open/m"), image("gs://private/m"), image("gs://private/m")
		perPool.Container.Artifact = &ebb.ArtifactOptions{PoolURIs: map[string]string{"local": "file:///etc"}}
		withKey.Container.Secrets = &ebb.SecretUses{Download: "projects/ml/secrets/key"}
		handedOver.Container.Artifact = &ebb.ArtifactOptions{PassThrough: true}
		own := looptest.Must(w.CreateModel(t.Context(), looptest.Here, "own", image(""), service.Options{}))(w).Name

		for _, c := range []struct {
			model ebb.Model
			why   string
		}{
			{image(""), ""}, {image("gs://models/team"), ""}, {image("gs://models/team/m/"), ""}, {image("s3://open/m"), ""}, {image("hf://org/m"), ""},
			{withKey, ""}, {handedOver, ""},
			{ebb.Model{Runtime: ebb.Runtime{Container: pooltest.Container("serves")}}, "runs a command on a host"},
			{image("file:///etc"), "host's disk"}, {perPool, "host's disk"},
			{image("gs://models"), "allowed_buckets"}, {image("gs://models/team-b/m"), "allowed_buckets"}, {image("gs://open/m"), "allowed_buckets"},
			{image("gs://models/team/../other"), "allowed_buckets"}, {image("s3://opener/m"), "allowed_buckets"},
		} {
			for _, ctx := range []context.Context{as(t, ebb.RoleDeployer, "ml"), as(t, ebb.RoleAdmin, "ml"), as(t, ebb.RoleDeployer, ebb.AllProjects)} {
				what := fmt.Sprintf("%+v", c.model.Runtime)
				_, err := w.CreateModel(ctx, looptest.Here, "m", c.model, check)
				expect(t, what, err, c.why)
				_, err = w.UploadModel(ctx, looptest.Here, "", service.Upload{Model: c.model}, check)
				expect(t, what, err, c.why)
				_, err = w.UpdateModel(ctx, own, c.model, check)
				expect(t, what, err, c.why)
				_, err = w.UploadVersion(ctx, own, service.Upload{Model: c.model}, check)
				expect(t, what, err, c.why)
			}
			_, err := w.CreateModel(t.Context(), looptest.Here, "m", c.model, check)
			expect(t, "as an admin of all", err, "")
		}

		_, err := w.UpdateProject(as(t, ebb.RoleAdmin, "ml"), "projects/ml", ebb.Project{Allowance: ebb.Allowance{Buckets: []ebb.URI{"gs://all"}}}, check)
		expect(t, "widening the allowance", err, "only an admin of all projects")
	})
}

func TestDeployerDeploysAnAdminsProcessButCannotChangeIt(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		deployer, version := as(t, ebb.RoleDeployer, "ml"), w.Version("serves")
		w.Succeed(looptest.Must(w.Deploy(deployer, w.NewEndpoint(), ebb.DeployedModel{Settings: ebb.Settings{Model: version}}, 0, service.Options{}))(w))
		labelled := ebb.Model{Metadata: ebb.Metadata{DisplayName: "Chat"}, Runtime: ebb.Runtime{Container: pooltest.Container("serves")}}
		_, err := w.UpdateModel(deployer, version.Base(), labelled, check)
		expect(t, "describing it", err, "")
		_, err = w.UpdateModel(deployer, version.Base(), image(""), check)
		expect(t, "replacing it", err, "may change what it runs")
	})
}

func TestOnlyAnAdminsSecretReachesAProcessWhicheverComesFirst(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		const name ebb.Name = "projects/ml/secrets/preload"
		admin, deployer, write, value := t.Context(), as(t, ebb.RoleDeployer, "ml"), service.Options{}, ebb.Secret{Value: "/tmp/steer.so"}
		w.Vault = secret.Vault{Store: w.Store, KeyFile: secret.KeyFile(filepath.Join(t.TempDir(), "key"))}
		process := ebb.Model{Runtime: ebb.Runtime{Container: pooltest.Container("serves")}}
		process.Container.Secrets = &ebb.SecretUses{Env: map[string]ebb.Name{"PRELOAD": name}}
		container := process
		container.Container.Image = "server:1"

		m := looptest.Must(w.CreateModel(admin, looptest.Here, "m", process, write))(w)
		_, err := w.CreateSecret(deployer, name.Parent(), name.ID(), value, write)
		expect(t, "creating it", err, "runs on a host")
		looptest.Must(w.CreateSecret(admin, name.Parent(), name.ID(), value, write))(w)
		d := w.Succeed(w.Submit(ebb.DeployedModel{Settings: ebb.Settings{Model: m.VersionName}}))
		looptest.Must(w.DeleteModel(deployer, m.Name, write))(w)
		_, err = w.UpdateSecret(deployer, name, value, write)
		expect(t, "changing it under a deployment", err, "runs on a host")

		w.Succeed(looptest.Must(w.Undeploy(deployer, d, write))(w))
		looptest.Must(w.UpdateSecret(deployer, name, value, write))(w)
		looptest.Must(w.UpdateSecret(admin, name, ebb.Secret{Metadata: ebb.Metadata{DisplayName: "Preload"}}, write))(w)
		_, err = w.CreateModel(admin, looptest.Here, "m", process, write)
		rigtest.Contains(t, fmt.Sprint(err), `secret "preload"`, "set the value again")
		looptest.Must(w.CreateModel(admin, looptest.Here, "m", container, write))(w)
		_, err = w.UpdateModel(admin, m.Name, process, write)
		rigtest.Contains(t, fmt.Sprint(err), "set the value again")

		looptest.Must(w.UpdateSecret(admin, name, value, write))(w)
		looptest.Must(w.UpdateModel(admin, m.Name, process, write))(w)
	})
}

func TestDeploymentBorrowsNoSubscriptionPoolOrModelThatIsNotAllowed(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		allow(w, ebb.Allowance{Subscriptions: []string{"projects/cloud/subscriptions/ours"}, Pools: []string{"lent"}})
		for _, id := range []string{"lent", "kept"} {
			looptest.Must(w.CreatePool(t.Context(), "", id, ebb.Pool{CloudIdentity: true}, service.Options{}))(w)
		}
		backlog := func(id string) ebb.Scaling {
			labels := map[string]string{ebb.LabelProjectID: "cloud", ebb.LabelSubscriptionID: id}
			metric := ebb.Metric{Name: "pubsub.googleapis.com/subscription/num_undelivered_messages", Target: 5, Labels: labels}
			return ebb.Scaling{MaxReplicaCount: 2, Metrics: []ebb.Metric{metric}}
		}
		deployer, own, elsewhere := as(t, ebb.RoleDeployer, "ml"), w.Version("serves"), ebb.Location("other", "local")
		spec := looptest.Must(w.CreateSpec(deployer, looptest.Here, "s", ebb.AutoscalingSpec{Scaling: backlog("theirs")}, service.Options{}))(w)
		foreignSpec := looptest.Must(w.CreateSpec(t.Context(), elsewhere, "s", ebb.AutoscalingSpec{}, service.Options{}))(w)
		foreign := looptest.Must(w.CreateModel(t.Context(), elsewhere, "m", image(""), service.Options{}))(w).VersionName
		running := w.Succeed(w.Submit(ebb.DeployedModel{Settings: ebb.Settings{Model: own}}))

		for _, c := range []struct {
			mask     string
			settings ebb.Settings
			why      string
		}{
			{"scaling", ebb.Settings{Model: own, Scaling: backlog("ours")}, ""},
			{"scaling", ebb.Settings{Model: own, Scaling: backlog("theirs")}, "allowed_subscriptions"},
			{"autoscaling_spec", ebb.Settings{Model: own, AutoscalingSpec: spec.Revision}, "allowed_subscriptions"},
			{"autoscaling_spec", ebb.Settings{Model: own, AutoscalingSpec: foreignSpec.Revision}, `viewer of project "other"`},
			{"pools", ebb.Settings{Model: own, Pools: []string{"local", "lent"}}, ""},
			{"pools", ebb.Settings{Model: own, Pools: []string{"local", "kept"}}, "allowed_pools"},
			{"model", ebb.Settings{Model: foreign}, `deployer of project "other"`},
		} {
			_, err := w.Deploy(deployer, w.NewEndpoint(), ebb.DeployedModel{Settings: c.settings}, 0, check)
			expect(t, fmt.Sprintf("deploying %+v", c.settings), err, c.why)
			_, err = w.UpdateDeployment(deployer, running, c.settings, ebb.ParseMask(c.mask), 0, check)
			expect(t, fmt.Sprintf("changing to %+v", c.settings), err, c.why)
		}

		// What an admin has set up stays, and does not stand in the way of other changes.
		w.Succeed(w.Change(running, "scaling,pools", ebb.Settings{Scaling: backlog("theirs"), Pools: []string{"kept"}}))
		_, err := w.UpdateDeployment(deployer, running, ebb.Settings{Scaling: ebb.Scaling{MaxReplicaCount: 3}}, ebb.ParseMask("scaling.max_replica_count"), 0, check)
		expect(t, "raising the maximum", err, "")
		another := looptest.Must(w.CreateModel(deployer, looptest.Here, "new", image(""), service.Options{}))(w).VersionName
		_, err = w.UpdateDeployment(deployer, running, ebb.Settings{Model: another}, ebb.ParseMask("model"), 0, check)
		expect(t, "putting another image there", err, "allowed_pools")
	})
}

func TestBatchJobReadsAndWritesOnlyWhatIsAllowed(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		allow(w, ebb.Allowance{Buckets: []ebb.URI{"gs://data/team"}})
		version := w.Version("serves")
		for files, why := range map[[2]ebb.URI]string{
			{"gs://data/team/*.jsonl", "gs://data/team"}: "",
			{"gs://data/team*/x", "gs://data/team"}:      "allowed_buckets",
			{"gs://data/team/x", "gs://data"}:            "allowed_buckets",
			{"file:///etc/passwd", "gs://data/team"}:     "host's disk",
			{"gs://data/team/x", "file:///tmp"}:          "host's disk",
		} {
			work := ebb.BatchWork{Model: version, Input: ebb.BatchInput{Format: "jsonl", URIs: files[:1]}, Output: ebb.BatchOutput{URIPrefix: files[1]}}
			_, err := w.CreateBatchJob(as(t, ebb.RoleDeployer, "ml"), looptest.Here, ebb.BatchJob{BatchWork: work}, check)
			expect(t, fmt.Sprint(files), err, why)
		}
	})
}

func TestViewsAcrossProjectsShowOnlyTheCallersAndNobodySeesNothing(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		w.Succeed(w.Submit(ebb.DeployedModel{}))
		w.Pass(time.Minute)
		for project, want := range map[string]int{"ml": 1, "m": 0} {
			viewer := as(t, ebb.RoleViewer, project)
			overview, usage := looptest.Must(w.Overview(viewer))(w), looptest.Must(w.UsageReport(viewer, ebb.UsageQuery{}))(w)
			if len(overview.Endpoints) != want || overview.Pools[0].Replicas != want || len(usage.Rows) != want {
				t.Errorf("a viewer of %q sees %+v and %+v", project, overview, usage)
			}
		}
		w.Self = nil
		_, err := w.Overview(t.Context())
		expect(t, "with no caller", err, "nobody")
	})
}

func TestOldAuditEntriesArePruned(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		w.NewEndpoint()
		w.Jump(service.AuditLifetime + time.Hour)
		kept := w.NewEndpoint()
		if err := w.Prune(t.Context()); err != nil {
			t.Fatal(err)
		}
		for _, project := range []ebb.Name{"", "projects/ml"} {
			if entries := looptest.Must(w.ListAudit(t.Context(), project, service.Paging{}))(w).Items; len(entries) != 1 || entries[0].Target != kept {
				t.Errorf("%q has %+v", project, entries)
			}
		}
	})
}

func TestNeitherAPageTokenNorARefusalNamesAnotherProject(t *testing.T) {
	looptest.Run(t, func(t *testing.T, w *looptest.World) {
		keys := map[ebb.Name]string{"apiKeys/a": "ml", "apiKeys/b": "hidden", "apiKeys/c": "ml", "apiKeys/d": "hidden"}
		for name, project := range keys {
			key := ebb.APIKey{Name: name, Grant: ebb.Grant{Role: ebb.RoleViewer, Project: project}}
			looptest.Must(0, w.Store.Write(t.Context(), func(tx *store.Tx) error { return store.APIKeys.Put(tx, name, key) }))(w)
		}
		admin := as(t, ebb.RoleAdmin, "ml")
		first := looptest.Must(w.ListAPIKeys(admin, service.Paging{Size: 1}))(w)
		second := looptest.Must(w.ListAPIKeys(admin, service.Paging{Size: 1, Token: first.NextPageToken}))(w)
		if len(first.Items) != 1 || first.NextPageToken != "apiKeys/c" || len(second.Items) != 1 || second.NextPageToken != "" {
			t.Errorf("the pages are %+v and %+v", first, second)
		}
		_, err := w.GetAPIKey(admin, "apiKeys/b")
		if expect(t, "another project's key", err, "role admin"); strings.Contains(fmt.Sprint(err), "hidden") {
			t.Errorf("the refusal names the project: %v", err)
		}
	})
}

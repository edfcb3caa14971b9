package gce_test

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"google.golang.org/api/compute/v1"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/gce/gcetest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// fields has the wanted value at each path. Empty means that there is nothing there.
type fields map[string]string

func (want fields) check(t *testing.T, document []byte) {
	t.Helper()
	for path, value := range want {
		if got := gjson.GetBytes(document, path).String(); got != value {
			t.Errorf("%s is %q, want %q", path, got, value)
		}
	}
}

const (
	model    = "scheduling.provisioningModel"
	runFor   = "scheduling.maxRunDuration.seconds"
	queueFor = "params.requestValidForDuration.seconds"
	affinity = "reservationAffinity.consumeReservationType"
)

var (
	spotPool     = settings(func(p *ebb.ComputeEnginePool) { p.Provisioning = ebb.ProvisionSpot })
	everySetting = settings(func(p *ebb.ComputeEnginePool) {
		p.Image, p.DiskSizeGB, p.DiskType, p.Subnet, p.ExternalIP = "family/cuda", 500, "pd-ssd", "models", true
		p.NetworkTags, p.ServiceAccount, p.Labels = []string{"ebb"}, "models@acme.iam.gserviceaccount.com", ebb.Labels{"team": "ml"}
		p.Reservation, p.MaxRunDuration = "l4s", ebb.Duration(time.Hour)
	})
)

func TestRequestHasTheDeploymentsChoicesAndOtherwiseThePools(t *testing.T) {
	reserved := func(name string) option { return machine(ebb.MachineSpec{Reservation: name}) }
	for name, c := range map[string]struct {
		options []option
		want    fields
	}{
		"by default no identity and no external address": {nil, fields{
			"machineType": "zones/us-central1-a/machineTypes/g2-standard-4", "guestAccelerators": "[]", "labels.ebb-pool": "cloud",
			model: "STANDARD", runFor: "604800", "scheduling.instanceTerminationAction": "DELETE", affinity: "", queueFor: "",
			"serviceAccounts": "", "networkInterfaces": `[{"network":"global/networks/default"}]`,
			"disks.0.autoDelete": "true", "disks.0.initializeParams.sourceImage": gcetest.Image, "disks.0.initializeParams.diskSizeGb": "100",
		}},
		"every setting": {[]option{everySetting}, fields{
			"disks.0.initializeParams.sourceImage": "projects/acme/global/images/family/cuda", "disks.0.initializeParams.diskSizeGb": "500",
			"disks.0.initializeParams.diskType": "zones/us-central1-a/diskTypes/pd-ssd", "labels.team": "ml", "tags.items": `["ebb"]`,
			"networkInterfaces.0.subnetwork": "projects/acme/regions/us-central1/subnetworks/models", "networkInterfaces.0.accessConfigs.#": "1",
			"serviceAccounts.0.email": "models@acme.iam.gserviceaccount.com", runFor: "3600", "reservationAffinity.values": `["l4s"]`,
		}},
		"a link to another project's subnet": {[]option{settings(func(p *ebb.ComputeEnginePool) {
			p.Subnet = "https://www.googleapis.com/compute/v1/projects/net/regions/us-central1/subnetworks/s"
		})}, fields{"networkInterfaces.0.subnetwork": "projects/net/regions/us-central1/subnetworks/s"}},
		"attached GPUs": {[]option{machine(ebb.MachineSpec{AcceleratorType: "NVIDIA_TESLA_T4", AcceleratorCount: 2})}, fields{
			"guestAccelerators": `[{"acceleratorCount":2,"acceleratorType":"zones/us-central1-a/acceleratorTypes/nvidia-tesla-t4"}]`,
		}},
		"no GPU":                         {[]option{machine(ebb.MachineSpec{MachineType: "e2-small"})}, fields{"scheduling.onHostMaintenance": "MIGRATE"}},
		"the pool's spot":                {[]option{spotPool}, fields{model: "SPOT", affinity: "NO_RESERVATION", queueFor: ""}},
		"the pool's flex-start":          {[]option{flexPool}, fields{model: "FLEX_START", runFor: "604800", queueFor: "600"}},
		"spot in a flex-start pool":      {[]option{flexPool, spot}, fields{model: "SPOT"}},
		"spot in a reserved pool":        {[]option{everySetting, spot}, fields{model: "SPOT", affinity: "NO_RESERVATION"}},
		"a deadline beyond the pool's":   {[]option{everySetting, deadline(5 * time.Hour)}, fields{model: "FLEX_START", runFor: "18000"}},
		"a deadline below Google's":      {[]option{deadline(time.Minute)}, fields{runFor: "600", queueFor: "90"}},
		"any reservation in a spot pool": {[]option{spotPool, reserved("any")}, fields{model: "STANDARD", affinity: "ANY_RESERVATION"}},
		"none in a reserved pool":        {[]option{everySetting, reserved("none")}, fields{affinity: "NO_RESERVATION"}},
		"a reservation with a zone": {[]option{reserved("projects/shared/zones/us-central1-b/reservations/l4s")}, fields{
			"machineType": "zones/us-central1-b/machineTypes/n1-standard-2", "reservationAffinity.values": `["projects/shared/reservations/l4s"]`,
		}},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				w.launch("a", c.options...)
				w.pass(0)
				sent := w.cloud.Exchanges(gcetest.Insert)[0]
				if sent.Status != 200 {
					w.t.Errorf("refused with %s", sent.Reply)
				}
				c.want.check(w.t, sent.Request)
			})
		})
	}
}

const globalTemplate = "projects/acme/global/instanceTemplates/gpu"

func template(metadata ...*compute.MetadataItems) *compute.InstanceProperties {
	return &compute.InstanceProperties{
		MachineType: "n1-standard-8", GuestAccelerators: []*compute.AcceleratorConfig{{AcceleratorType: "nvidia-tesla-t4", AcceleratorCount: 1}},
		Disks: []*compute.AttachedDisk{{Boot: true, AutoDelete: true}, {Source: "weights"}}, NetworkInterfaces: []*compute.NetworkInterface{{Subnetwork: "own"}},
		Labels: map[string]string{"team": "ml", "ebb-controller": "stale"}, Metadata: &compute.Metadata{Items: metadata},
		Scheduling:          &compute.Scheduling{Preemptible: true, TerminationTime: "2001-01-01T00:00:00Z", InstanceTerminationAction: "STOP"},
		ReservationAffinity: &compute.ReservationAffinity{ConsumeReservationType: "SPECIFIC_RESERVATION", Key: "key", Values: []string{"t4s"}},
	}
}

func fromTemplate(name string) option {
	return settings(func(p *ebb.ComputeEnginePool) { p.Image, p.InstanceTemplate = "", name })
}

func (w *world) addTemplate(path string, properties *compute.InstanceProperties) {
	w.cloud.Set(func(c *gcetest.Conditions) { c.Templates = map[string]*compute.InstanceProperties{path: properties} })
}

func TestTemplateGivesAllButTheMachineAndItsTerms(t *testing.T) {
	const regional = "projects/acme/regions/us-central1/instanceTemplates/gpu"
	for name, path := range map[string]string{"gpu": globalTemplate, "https://www.googleapis.com/compute/v1/" + regional + "?uniqueId=7": regional} {
		simulate(t, func(w *world) {
			w.addTemplate(path, template(&compute.MetadataItems{Key: "enable-oslogin", Value: new("TRUE")}))
			fields{
				"machineType": "zones/us-central1-a/machineTypes/g2-standard-4", "guestAccelerators": "", "disks.#": "2",
				"networkInterfaces.0.subnetwork": "own", "labels.team": "ml", "metadata.items.#.key": `["enable-oslogin","startup-script"]`,
				model: "FLEX_START", "scheduling.instanceTerminationAction": "DELETE", "reservationAffinity.values": "",
			}.check(w.t, rigtest.Must(json.Marshal(w.run("a", fromTemplate(name), flexPool)))(w.t))
		})
	}
}

func TestUnusableTemplateIsRefusedForGood(t *testing.T) {
	leaky := template()
	leaky.Disks[0].AutoDelete = false
	for says, properties := range map[string]*compute.InstanceProperties{
		"'" + globalTemplate + "' was not found": nil,
		"would leave a disk behind":              leaky,
		"has a startup-script-url":               template(&compute.MetadataItems{Key: "startup-script-url"}),
	} {
		simulate(t, func(w *world) {
			w.addTemplate(globalTemplate, properties)
			w.launch("a", fromTemplate("gpu"))
			w.await("a", pool.Exited)
			w.wantRefusal(true, says, fromTemplate("gpu"))
			if zones := w.asked(); len(zones) > 0 {
				w.t.Errorf("it asked %v", zones)
			}
		})
	}
}

// definition is Google's description of the API, which comes with its client.
type definition struct{ schemas, resources map[string]gjson.Result }

func loadDefinition(t *testing.T) definition {
	dir := rigtest.Must(exec.CommandContext(t.Context(), "go", "list", "-f", "{{.Dir}}", "google.golang.org/api/compute/v1").Output())(t)
	all := gjson.ParseBytes(rigtest.Must(os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), "compute-api.json")))(t))
	return definition{all.Get("schemas").Map(), all.Get("resources").Map()}
}

// check reports the fields, enum values and patterns in a value that its schema does not allow.
func (d definition) check(t *testing.T, at string, schema, value gjson.Result, input bool) {
	if ref := schema.Get("$ref"); ref.Exists() {
		schema = d.schemas[ref.Str]
	}
	allowed, pattern := schema.Get("enum").Array(), schema.Get("pattern").Str
	switch {
	case !schema.Exists() || (input && schema.Get("readOnly").Bool()):
		t.Errorf("%s is not for the caller to set, or is not in the definition", at)
	case value.Type == gjson.Null:
	case value.IsArray():
		for _, item := range value.Array() {
			d.check(t, at+"[]", schema.Get("items"), item, input)
		}
	case value.IsObject():
		for key, member := range value.Map() {
			inner := schema.Get("additionalProperties")
			if !inner.Exists() {
				inner = schema.Get("properties." + key)
			}
			d.check(t, at+"."+key, inner, member, input)
		}
	case len(allowed) > 0 && !slices.ContainsFunc(allowed, func(r gjson.Result) bool { return r.Str == value.Str }),
		pattern != "" && !regexp.MustCompile("^(?:"+pattern+")$").MatchString(value.Str):
		t.Errorf("%s cannot be %s", at, value.Raw)
	}
}

func (d definition) checkExchange(t *testing.T, e gcetest.Exchange) {
	resource, name, _ := strings.Cut(e.Method, ".")
	method := d.resources[resource].Get("methods." + name)
	u := rigtest.Must(url.Parse(e.URL))(t)
	path := regexp.MustCompile(`\{\w+\}`).ReplaceAllString(method.Get("path").Str, `[^/]+`)
	if method.Get("httpMethod").Str != e.HTTPMethod || !regexp.MustCompile("^/compute/v1/"+path+"$").MatchString(u.Path) {
		t.Errorf("%s is not %s %s", e.Method, e.HTTPMethod, u.Path)
	}
	if len(e.Request) > 0 {
		d.check(t, e.Method+" request", method.Get("request"), gjson.ParseBytes(e.Request), true)
	}
	if e.Status == 200 {
		d.check(t, e.Method+" reply", method.Get("response"), gjson.ParseBytes(e.Reply), false)
	}
}

func TestRequestsAndTheFakesRepliesMatchGooglesDefinition(t *testing.T) {
	const regional = "projects/acme/regions/us-central1/instanceTemplates/gpu"
	var exchanges []gcetest.Exchange
	simulate(t, func(w *world) {
		w.outOfStock(zoneA)
		w.cloud.Set(func(c *gcetest.Conditions) {
			c.Quota, c.Reservations = new(5), map[string]int{zoneA + "/l4s": 1}
			c.Templates = map[string]*compute.InstanceProperties{globalTemplate: template(), regional: template()}
		})
		w.fleet.cutOff = true // so that consoles are read
		for i, options := range [][]option{
			{flexPool}, {everySetting}, {spot, fromTemplate("gpu")}, {spot, fromTemplate(regional)},
			{machine(ebb.MachineSpec{AcceleratorType: "NVIDIA_TESLA_T4", Reservation: "any"})}, nil,
		} {
			w.launch(fmt.Sprint("r", i), options...)
			w.pass(time.Second)
		}
		w.stop("r0")
		w.pass(ebb.DefaultJoinTimeout)
		exchanges = w.cloud.Exchanges()
	})

	d, seen := loadDefinition(t), map[string]int{}
	for _, e := range exchanges {
		if seen[e.Method]++; e.Method != gcetest.Get || seen[e.Method] < 10 { // the rest are the same VMs again
			d.checkExchange(t, e)
		}
	}
	if len(seen) != 9 {
		t.Errorf("the methods that were checked are %v", seen)
	}
}

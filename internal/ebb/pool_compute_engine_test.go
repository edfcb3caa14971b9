package ebb

import (
	"strings"
	"testing"
	"time"
)

func TestComputeEnginePoolNamesTheOneFieldThatIsWrong(t *testing.T) {
	type pool = ComputeEnginePool
	const link = "https://www.googleapis.com/compute/v1/projects/example.com:net/"
	for want, change := range map[string]func(*pool){
		"": func(p *pool) {
			p.Image, p.Subnet, p.Reservation = link+"global/images/family/cuda-12", link+"regions/us-central1/subnetworks/s", "l4s"
			p.ServiceAccount, p.MaxRunDuration = "123-compute@developer.gserviceaccount.com", Duration(MaxVMRun)
		},
		`project: "a/b" is not`:                          func(p *pool) { p.Project = "a/b" },
		"zones: needs at least one":                      func(p *pool) { p.Zones = nil },
		`zones[0]: "us-central1" is not a zone`:          func(p *pool) { p.Zones = []string{"us-central1"} },
		"zones[1]: us-central1-a is listed twice":        func(p *pool) { p.Zones = append(p.Zones, "us-central1-a") },
		"image: a VM needs either":                       func(p *pool) { p.Image = "" },
		`image: "cuda\n" is not`:                         func(p *pool) { p.Image = "cuda\n" },
		"image: cannot go with instance_template":        func(p *pool) { p.InstanceTemplate = "gpu" },
		`instance_template: "projects/p" is not`:         func(p *pool) { p.Image, p.InstanceTemplate = "", "projects/p" },
		"instance_template: is in region europe-west4":   func(p *pool) { p.Image, p.InstanceTemplate = "", link+"regions/europe-west4/instanceTemplates/t" },
		"subnet: is in region europe-west4":              func(p *pool) { p.Subnet = "projects/p/regions/europe-west4/subnetworks/s" },
		"disk_size_gb: must be from 10":                  func(p *pool) { p.DiskSizeGB = 9 },
		`network_tags[0]: "Ebb" is not`:                  func(p *pool) { p.NetworkTags = []string{"Ebb"} },
		`service_account: "me@example.com" is not`:       func(p *pool) { p.ServiceAccount = "me@example.com" },
		`labels: "ebb-controller": keys that start with`: func(p *pool) { p.Labels = Labels{"ebb-controller": "other"} },
		`labels: "a b" is not a label's value`:           func(p *pool) { p.Labels = Labels{"team": "a b"} },
		`provisioning: "spot" is not STANDARD, SPOT or`:  func(p *pool) { p.Provisioning = "spot" },
		"reservation: SPOT VMs cannot use":               func(p *pool) { p.Provisioning, p.Reservation = ProvisionSpot, "l4s" },
		"max_run_duration: must be from 30s":             func(p *pool) { p.MaxRunDuration = Duration(time.Second) },
		"max_run_duration: must be from 10m to 168h":     func(p *pool) { p.Provisioning, p.MaxRunDuration = ProvisionFlexStart, Duration(MaxFlexVMRun+1) },
		"replace_before: must be positive and at most":   func(p *pool) { p.MaxRunDuration, p.ReplaceBefore = minutes(60), minutes(31) },
		"queue_timeout: must be from 1m30s to 2h":        func(p *pool) { p.QueueTimeout = minutes(1) },
	} {
		p := pool{Project: "acme", Zones: []string{"us-central1-a"}, Image: "cuda"}
		change(&p)
		v := p.validate()
		if len(v) != min(len(want), 1) || (want != "" && !strings.HasPrefix(v.Err().Error(), want)) {
			t.Errorf("got %v, want %q", v.Err(), want)
		}
	}
}

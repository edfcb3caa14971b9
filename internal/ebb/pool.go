package ebb

import (
	"cmp"
	"net/url"
	"regexp"
)

// BuiltInPool is the pool that exists without being declared. Declaring it changes its settings.
const BuiltInPool = "local"

// Pool is a place where replicas run.
type Pool struct {
	Name Name `json:"name,omitempty" readOnly:"true"`
	// Local runs replicas as processes on the controller's machine. It is the only kind, so nil means the same.
	Local           *LocalPool `json:"local,omitempty"`
	MaxReplicas     int        `json:"max_replicas,omitempty"` // zero means no limit
	DCGMExporterURL string     `json:"dcgm_exporter_url,omitempty"`
	HourlyPrices    *Prices    `json:"hourly_prices,omitempty"`
	Times
}

// LocalPool is the part of the controller's machine that a pool may use.
type LocalPool struct {
	GPUs []string `json:"gpus,omitempty"` // by index or UUID; none means all
	// AcceleratorType overrides the model that the driver reports for those GPUs.
	AcceleratorType string `json:"accelerator_type,omitempty"`
}

// Prices are per hour, in a currency of the user's choice. A replica costs its machine plus its accelerators.
type Prices struct {
	Machines     map[string]float64 `json:"machines,omitempty"`
	Accelerators map[string]float64 `json:"accelerators,omitempty"` // for each one
}

// HourlyPrice returns what one replica costs for an hour. What has no price is free.
func (p Pool) HourlyPrice(m Machine) float64 {
	prices := cmp.Or(p.HourlyPrices, &Prices{})
	machine, _ := lookupTable(prices.Machines, MachineTypeName, m.Type)
	gpu, _ := lookupTable(prices.Accelerators, AcceleratorName, m.GPUType)
	return machine + gpu*float64(m.GPUs)
}

var gpuSelector = regexp.MustCompile(`^([0-9]{1,3}|GPU-[A-Za-z0-9-]{1,64})$`)

// Validate checks everything but the name.
func (p Pool) Validate() (v Violations) {
	if p.MaxReplicas < 0 {
		v.Add("max_replicas", "must be at least 1")
	}
	if p.DCGMExporterURL != "" {
		u, err := url.Parse(p.DCGMExporterURL)
		if err != nil || u.Host == "" || u.User != nil || (u.Scheme != "http" && u.Scheme != "https") {
			v.Add("dcgm_exporter_url", "must be an address such as http://127.0.0.1:9400/metrics, with no password in it")
		}
	}
	if local := p.Local; local != nil {
		for i, gpu := range local.GPUs {
			if !gpuSelector.MatchString(gpu) {
				v.Add(indexed("local.gpus", i), `%.80q is neither an index such as "0" nor a UUID as nvidia-smi -L prints it`, gpu)
			}
		}
		if local.AcceleratorType != "" {
			v.Check("local.accelerator_type", checkAcceleratorName(local.AcceleratorType))
		}
	}
	if prices := p.HourlyPrices; prices != nil {
		v.Check("hourly_prices.machines", checkTable(prices.Machines, MachineTypeName, func(name string) error {
			_, err := lookupMachine(MachineTypeName(name))
			return err
		}))
		v.Check("hourly_prices.accelerators", checkTable(prices.Accelerators, AcceleratorName, checkAcceleratorName))
	}
	return v
}

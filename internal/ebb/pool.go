package ebb

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
)

// BuiltInPool is the pool that exists without being declared. Declaring it changes its settings.
const BuiltInPool = "local"

// Pool is a place where replicas run.
type Pool struct {
	Name Name `json:"name,omitempty" readOnly:"true"`
	// At most one of these four is set. None means Local.
	Hosts         *HostsPool         `json:"hosts,omitempty"`
	ComputeEngine *ComputeEnginePool `json:"compute_engine,omitempty"`
	Kubernetes    *KubernetesPool    `json:"kubernetes,omitempty"`
	Local         *LocalPool         `json:"local,omitempty"`

	// EvictIdleAfter lets a deploy or wake that finds the pool full take a scale-to-zero deployment to zero,
	// if that one has had no request for this long. Zero never does.
	EvictIdleAfter  Duration `json:"evict_idle_after,omitempty"`
	MaxReplicas     int      `json:"max_replicas,omitempty"` // zero means no limit
	DCGMExporterURL string   `json:"dcgm_exporter_url,omitempty"`
	HourlyPrices    *Prices  `json:"hourly_prices,omitempty"`
	// CloudIdentity lets containers reach their host's metadata service, and so use its cloud credentials.
	CloudIdentity bool `json:"cloud_identity,omitempty"`
	Times
}

// PoolKind says what runs a pool's replicas.
type PoolKind string

// The kinds of pool.
const (
	PoolLocal         PoolKind = "local"
	PoolHosts         PoolKind = "hosts"
	PoolComputeEngine PoolKind = "compute_engine"
	PoolKubernetes    PoolKind = "kubernetes"
)

// Kind returns the pool's kind.
func (p Pool) Kind() PoolKind {
	switch {
	case p.Hosts != nil:
		return PoolHosts
	case p.ComputeEngine != nil:
		return PoolComputeEngine
	case p.Kubernetes != nil:
		return PoolKubernetes
	}
	return PoolLocal
}

// Preemptible reports whether the pool's own choice of hosts makes a replica draw on preemptible quota.
// One that asks for a reservation gets an on-demand host whatever the pool would choose.
func (p Pool) Preemptible(m Machine) bool {
	return p.ComputeEngine != nil && p.ComputeEngine.preemptible() && !m.Reserved()
}

// GrantsCloudIdentity reports whether containers may use their host's cloud credentials.
func (p Pool) GrantsCloudIdentity() bool {
	return p.CloudIdentity || (p.ComputeEngine != nil && p.ComputeEngine.ServiceAccount != "") || (p.Kubernetes != nil && p.Kubernetes.ServiceAccount != "")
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
	return machine + gpu*m.GPUAmount()
}

var gpuSelector = newPattern(`^([0-9]{1,3}|GPU-[A-Za-z0-9-]{1,64})$`)

func checkGPUSelector(gpu string) error {
	if !gpuSelector.MatchString(gpu) {
		return fmt.Errorf(`%.80q is neither an index such as "0" nor a UUID as nvidia-smi -L prints it`, gpu)
	}
	return nil
}

// Validate checks everything but the form of the name.
func (p Pool) Validate() (v Violations) {
	given := []bool{p.Local != nil, p.Hosts != nil, p.ComputeEngine != nil, p.Kubernetes != nil}
	if slices.Contains(given[slices.Index(given, true)+1:], true) {
		v.Add(string(p.Kind()), "a pool takes only one of local, hosts, compute_engine and kubernetes")
	}
	if p.Name.ID() == BuiltInPool && p.Kind() != PoolLocal {
		v.Add(string(p.Kind()), "the pool %q is the controller's own machine; choose another name", BuiltInPool)
	}
	if p.Hosts != nil {
		v.Nest("hosts", p.Hosts.validate())
	}
	if p.ComputeEngine != nil {
		v.Nest("compute_engine", p.ComputeEngine.validate())
	}
	if p.Kubernetes != nil {
		v.Nest("kubernetes", p.Kubernetes.validate())
		if p.DCGMExporterURL != "" {
			v.Add("dcgm_exporter_url", "names one exporter, and a cluster has one on each node. Set kubernetes.dcgm_exporter")
		}
	}
	v.Check("evict_idle_after", p.EvictIdleAfter.checkAtMost(MaxIdlePeriod))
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
			v.Check(indexed("local.gpus", i), checkGPUSelector(gpu))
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

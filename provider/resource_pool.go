package provider

import (
	"context"

	"fmt"

	"github.com/hashicorp/terraform-plugin-framework-timetypes/timetypes"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

type poolState struct {
	ID              ebb.Name                `tfsdk:"id"`
	Name            string                  `tfsdk:"name"`
	Local           *localPoolState         `tfsdk:"local"`
	Hosts           *hostsPoolState         `tfsdk:"hosts"`
	ComputeEngine   *computeEnginePoolState `tfsdk:"compute_engine"`
	Kubernetes      *kubernetesPoolState    `tfsdk:"kubernetes"`
	EvictIdleAfter  timetypes.GoDuration    `tfsdk:"evict_idle_after"`
	MaxReplicas     int                     `tfsdk:"max_replicas"`
	DCGMExporterURL string                  `tfsdk:"dcgm_exporter_url"`
	HourlyPrices    *pricesState            `tfsdk:"hourly_prices"`
	CloudIdentity   bool                    `tfsdk:"cloud_identity"`
}

type localPoolState struct {
	GPUs            []string `tfsdk:"gpus"`
	AcceleratorType string   `tfsdk:"accelerator_type"`
}

type hostsPoolState struct {
	LostAfter timetypes.GoDuration `tfsdk:"lost_after"`
}

type pricesState struct {
	Machines     map[string]float64 `tfsdk:"machines"`
	Accelerators map[string]float64 `tfsdk:"accelerators"`
}

func newPoolResource() managed {
	r := &document[poolState, ebb.Pool]{
		base: base[poolState]{
			typeName: "ebb_pool", schema: poolSchema(), kind: ebb.KindPool,
			validate: func(p poolState) ebb.Violations { return p.toAPI().Validate() },
		},
		toAPI: poolState.toAPI, fromAPI: poolFromAPI,
		create: func(p poolState) (client.Call, ebb.Name) { return createAtTop(ebb.KindPool, p.Name, p.toAPI()) },
	}
	r.plan = func(_ context.Context, _ resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
		r.forecast.pools.set(ebb.KindPool.Name("", stringAt(resp.Plan.Raw, "name")), true)
	}
	return r
}

func poolSchema() schema.Schema {
	return schema.Schema{
		MarkdownDescription: "A place where replicas run: a share of the controller's machine, your own servers (`hosts`), " +
			"rented VMs (`compute_engine`) or a cluster (`kubernetes`). " +
			"The pool `" + ebb.BuiltInPool + "` exists without being declared, and declaring it changes its settings. " +
			"Changes apply to replicas that start afterwards.",
		Attributes: attributes{
			"id":   idAttribute(ebb.KindPool),
			"name": namePart(ebb.KindPool, true, "A name of "+ebb.KindPool.IDRule()+"."),
			"local": optionalObject("Which of the machine's GPUs the pool may use. A GPU serves one replica at a time, whichever pool asks.", attributes{
				"gpus":             optionalStrings("GPUs by index or UUID, as `nvidia-smi -L` prints them. Defaults to all."),
				"accelerator_type": optionalString("What to call these GPUs, in place of the model that the driver reports.", spelling(ebb.AcceleratorName)),
			}),
			"hosts": optionalObject("Runs replicas on the machines that have joined this pool with `ebb agent`. `hosts = {}` takes the defaults.", attributes{
				"lost_after": optionalPeriod(fmt.Sprintf("How long a host may be silent before its replicas are replaced, from `%s` to `1h`. Defaults to `%s`.",
					ebb.MinLostAfter, ebb.DefaultLostAfter)),
			}),
			"compute_engine": computeEnginePoolAttribute(),
			"kubernetes":     kubernetesPoolAttribute(),
			"evict_idle_after": optionalPeriod("Lets a deploy or wake that finds the pool full take the longest-idle scale-to-zero deployment to zero, " +
				"once that one has had no request for this long. Defaults to never."),
			"cloud_identity": optionalBool("Lets containers reach their host's metadata service, and so use its cloud credentials. " +
				"A `service_account` in `compute_engine` or `kubernetes` implies it."),
			"max_replicas":      optionalCount("The pool's size. Defaults to no limit."),
			"dcgm_exporter_url": optionalString("The metrics page of a dcgm-exporter for these GPUs, for the `" + ebb.MetricDCGM + "` metric."),
			"hourly_prices": optionalObject("Prices for the usage record, in any one currency. A replica costs its machine plus its accelerators.", attributes{
				"machines":     optionalMap(types.Float64Type, "By machine type.", spelling(ebb.MachineTypeName)),
				"accelerators": optionalMap(types.Float64Type, "For each accelerator, by type.", spelling(ebb.AcceleratorName)),
			}),
		},
	}
}

func (p poolState) toAPI() ebb.Pool {
	return ebb.Pool{
		Name: ebb.KindPool.Name("", p.Name), EvictIdleAfter: toDuration(p.EvictIdleAfter),
		Hosts:         convert(p.Hosts, func(h hostsPoolState) ebb.HostsPool { return ebb.HostsPool{LostAfter: toDuration(h.LostAfter)} }),
		ComputeEngine: convert(p.ComputeEngine, computeEnginePoolState.toAPI),
		Kubernetes:    convert(p.Kubernetes, kubernetesPoolState.toAPI),
		Local:         (*ebb.LocalPool)(p.Local), MaxReplicas: p.MaxReplicas,
		DCGMExporterURL: p.DCGMExporterURL, HourlyPrices: (*ebb.Prices)(p.HourlyPrices), CloudIdentity: p.CloudIdentity,
	}
}

func poolFromAPI(p ebb.Pool) poolState {
	return poolState{
		ID: p.Name, Name: p.Name.ID(), EvictIdleAfter: fromDuration(p.EvictIdleAfter),
		Hosts:         convert(p.Hosts, func(h ebb.HostsPool) hostsPoolState { return hostsPoolState{LostAfter: fromDuration(h.LostAfter)} }),
		ComputeEngine: convert(p.ComputeEngine, computeEnginePoolFromAPI),
		Kubernetes:    convert(p.Kubernetes, kubernetesPoolFromAPI),
		Local:         (*localPoolState)(p.Local), MaxReplicas: p.MaxReplicas,
		DCGMExporterURL: p.DCGMExporterURL, HourlyPrices: (*pricesState)(p.HourlyPrices), CloudIdentity: p.CloudIdentity,
	}
}

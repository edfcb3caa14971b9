package provider

import (
	"context"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework-timetypes/timetypes"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/int64default"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

type specState struct {
	located
	MinReplicaCount      *int              `tfsdk:"min_replica_count"`
	MaxReplicaCount      int               `tfsdk:"max_replica_count"`
	RequiredReplicaCount int               `tfsdk:"required_replica_count"`
	InitialReplicaCount  int               `tfsdk:"initial_replica_count"`
	Metrics              []metricState     `tfsdk:"metrics"`
	Demand               *demandState      `tfsdk:"demand"`
	Schedules            []scheduleState   `tfsdk:"schedules"`
	ScaleToZero          *scaleToZeroState `tfsdk:"scale_to_zero"`
	Revision             ebb.Name          `tfsdk:"revision"`
}

type metricState struct {
	Name   string     `tfsdk:"name"`
	Target *float64   `tfsdk:"target"`
	Labels ebb.Labels `tfsdk:"labels"`
}

type demandState struct {
	Concurrency int                  `tfsdk:"concurrency"`
	MaxWait     timetypes.GoDuration `tfsdk:"max_wait"`
	MissBudget  *float64             `tfsdk:"miss_budget"`
}

// scheduleState converts to and from ebb.Schedule.
type scheduleState struct {
	Days            []string `tfsdk:"days"`
	Start           string   `tfsdk:"start"`
	End             string   `tfsdk:"end"`
	TimeZone        string   `tfsdk:"time_zone"`
	MinReplicaCount int      `tfsdk:"min_replica_count"`
}

type scaleToZeroState struct {
	MinScaleupPeriod    timetypes.GoDuration `tfsdk:"min_scaleup_period"`
	IdleScaledownPeriod timetypes.GoDuration `tfsdk:"idle_scaledown_period"`
	HoldTimeout         timetypes.GoDuration `tfsdk:"hold_timeout"`
	DisableAutoUndeploy bool                 `tfsdk:"disable_auto_undeploy"`
}

type specResource struct {
	document[specState, ebb.AutoscalingSpec]
}

func newAutoscalingSpecResource() managed {
	r := &specResource{document[specState, ebb.AutoscalingSpec]{
		base: base[specState]{
			typeName: "ebb_autoscaling_spec", schema: specSchema(), kind: ebb.KindSpec, validate: specState.validate,
		},
		toAPI: specState.toAPI, fromAPI: specFromAPI,
		create: func(s specState) (client.Call, ebb.Name) { return createIn(s.located, ebb.KindSpec, s.toAPI()) },
	}}
	r.plan = r.planRevision
	return r
}

// ValidateConfig also catches a keyword typed with underscores, which would pass for the name of a gauge.
func (r *specResource) ValidateConfig(ctx context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse) {
	r.document.ValidateConfig(ctx, req, resp)
	config, _ := r.decode(ctx, req.Config.Raw, new(diag.Diagnostics))
	for i, m := range config.Metrics {
		if meant := (ebb.Metric{Name: strings.ReplaceAll(m.Name, "_", "-")}).Kind(); meant.FullName != "" && (ebb.Metric{Name: m.Name}).Kind().FullName == "" {
			resp.Diagnostics.AddAttributeWarning(path.Root("metrics").AtListIndex(i).AtName("name"), "Did you mean "+meant.Keyword+"?",
				m.Name+" is not built in, so it is looked for as a gauge on the replica's metrics page.")
		}
	}
}

// planRevision works out the revision at plan time, so that the plan shows which deployments an edit reaches,
// and has the controller check the limits that only it knows.
func (r *specResource) planRevision(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	if req.Plan.Raw.IsNull() || !req.Config.Raw.IsFullyKnown() || !known(resp.Plan.Raw, "project", "location") {
		return
	}
	plan, ok := r.decode(ctx, resp.Plan.Raw, &resp.Diagnostics)
	if !ok {
		return
	}
	call, name := r.create(plan)
	scaling := plan.toAPI().Scaling
	revision := name.At(scaling.Hash())
	r.forecast.revisions.set(revision, scaling)
	resp.Diagnostics.Append(resp.Plan.SetAttribute(ctx, path.Root("revision"), revision)...)

	if r.online() && !resp.Plan.Raw.Equal(req.State.Raw) {
		// The name is checked last, so a conflict means that the values are fine.
		if _, err := client.Do[ebb.AutoscalingSpec](ctx, r.client, call.Validated()); err != nil && ebb.CodeOf(err) != ebb.AlreadyExists {
			r.failCheck(&resp.Diagnostics, req.Config.Raw, err)
		}
	}
}

func specSchema() schema.Schema {
	var keywords []string
	for _, kind := range ebb.BuiltInMetrics() {
		keywords = append(keywords, "`"+kind.Keyword+"`")
	}
	metric := attributes{
		"name": schema.StringAttribute{
			Required:      true,
			PlanModifiers: []planmodifier.String{spelling(func(name string) string { return ebb.Metric{Name: name}.Kind().Keyword })},
			MarkdownDescription: "One of " + strings.Join(keywords, ", ") + "; its full Vertex AI name; " +
				"or the name of any gauge on the replica's metrics page.",
		},
		"target": optionalAmount("The value to hold each replica at. Defaults to 60 for CPU use and GPU duty cycle; the others need one."),
		"labels": optionalMap(types.StringType, "For Pub/Sub, `project_id` and `subscription_id`. For a gauge, labels that pick its series."),
	}
	return schema.Schema{
		MarkdownDescription: "Reusable scaling settings. A deployment takes a copy through `revision`, " +
			"so an edit is an in-place update of each deployment that uses it, and deleting a spec is always safe.",
		Attributes: merge(locatedAttributes(ebb.KindSpec), attributes{
			"min_replica_count": schema.Int64Attribute{
				Optional: true, Computed: true, Default: int64default.StaticInt64(1),
				MarkdownDescription: "The fewest replicas. Defaults to 1. 0 turns on scale to zero.",
			},
			"max_replica_count": optionalCount("The most replicas, up to 1,000. Defaults to the minimum, or to 1 if that is 0."),
			"required_replica_count": optionalCount("How many must be ready for a deploy or change to succeed. " +
				"Defaults to the minimum. The rest keep being tried."),
			"initial_replica_count": optionalCount("How many the first deploy and each wake start, when the minimum is 0. Defaults to 1."),
			"metrics": schema.ListNestedAttribute{
				Optional: true, NestedObject: schema.NestedAttributeObject{Attributes: metric},
				MarkdownDescription: "What to scale on; the one that asks for most replicas wins. " +
					"They replace the default, which is CPU use and, with accelerators, GPU duty cycle, both at 60%.",
			},
			"demand":    demandAttribute(),
			"schedules": schedulesAttribute(),
			"scale_to_zero": optionalObject("Settings for a minimum of 0. Under `demand`, a period that is left out is chosen by the policy.", attributes{
				"min_scaleup_period":    optionalPeriod("How long it stays up after a deploy or a wake: `5m` to `8h`. Defaults to `1h`."),
				"idle_scaledown_period": optionalPeriod("How long without traffic before it goes to zero: `5m` to `8h`. Defaults to `1h`."),
				"hold_timeout": optionalDelay("How long a request waits while no replica is ready; at most `1h`. " +
					"Left out, it is refused at once with 429, and starts the wake."),
				"disable_auto_undeploy": optionalBool("Keeps the deployment after 30 days at zero, when it would otherwise expire."),
			}),
			"revision": resultString("The full name and a hash of the values, for `ebb_deployed_model`'s `autoscaling_spec`."),
		}),
	}
}

func demandAttribute() schema.Attribute {
	return optionalObject("Scales on the work offered at the gateway, in place of `metrics`.", attributes{
		"concurrency": schema.Int64Attribute{
			Required: true,
			MarkdownDescription: "How many requests one replica serves at once. More wait at the gateway, " +
				"unless the deployment sets a `max_concurrency` of its own.",
		},
		"max_wait":    optionalPeriod("A request that waits longer for a replica, or is refused, is a miss. At most `1h`. Defaults to `1s`."),
		"miss_budget": optionalAmount("The share of requests that may miss, from 0.000001 to 0.9. Defaults to 0.01. A smaller one buys more headroom."),
	})
}

func schedulesAttribute() schema.Attribute {
	return schema.ListNestedAttribute{
		Optional:            true,
		MarkdownDescription: "Up to 16 times of the week with a higher minimum. Replicas start early enough to be ready when one begins.",
		NestedObject: schema.NestedAttributeObject{Attributes: attributes{
			"days": optionalStrings("The days on which it starts, from `"+strings.Join(ebb.Weekdays(), "`, `")+"`. Defaults to every day.",
				spelling(strings.ToLower)),
			"start":     requiredString("A time of day, such as `08:00`."),
			"end":       requiredString("A time of day, up to `24:00`. One that is before `start` falls on the next day."),
			"time_zone": requiredString("A name from the IANA database, such as `Europe/Berlin` or `UTC`."),
			"min_replica_count": schema.Int64Attribute{
				Required: true, MarkdownDescription: "The fewest replicas meanwhile. Where schedules overlap, the highest applies.",
			},
		}},
	}
}

func (s specState) validate() ebb.Violations { return s.toAPI().Validate() }

func (s specState) toAPI() ebb.AutoscalingSpec {
	return ebb.AutoscalingSpec{Scaling: ebb.Scaling{
		MinReplicaCount: s.MinReplicaCount, MaxReplicaCount: s.MaxReplicaCount,
		RequiredReplicaCount: s.RequiredReplicaCount, InitialReplicaCount: s.InitialReplicaCount,
		Metrics: convertAll(s.Metrics, func(m metricState) ebb.Metric {
			return ebb.Metric{Name: m.Name, Target: orZero(m.Target), Labels: m.Labels}
		}),
		Demand: convert(s.Demand, func(d demandState) ebb.Demand {
			return ebb.Demand{Concurrency: d.Concurrency, MaxWait: toDuration(d.MaxWait), MissBudget: orZero(d.MissBudget)}
		}),
		Schedules: convertAll(s.Schedules, func(s scheduleState) ebb.Schedule { return ebb.Schedule(s) }),
		ScaleToZero: convert(s.ScaleToZero, func(z scaleToZeroState) ebb.ScaleToZero {
			return ebb.ScaleToZero{
				MinScaleupPeriod: toDuration(z.MinScaleupPeriod), IdleScaledownPeriod: toDuration(z.IdleScaledownPeriod),
				HoldTimeout: toDuration(z.HoldTimeout), DisableAutoUndeploy: z.DisableAutoUndeploy,
			}
		}),
	}}
}

func specFromAPI(s ebb.AutoscalingSpec) specState {
	return specState{
		located: locate(s.Name), Revision: s.Revision,
		MinReplicaCount: new(s.Min()), MaxReplicaCount: s.MaxReplicaCount,
		RequiredReplicaCount: s.RequiredReplicaCount, InitialReplicaCount: s.InitialReplicaCount,
		Metrics: convertAll(s.Metrics, func(m ebb.Metric) metricState {
			return metricState{m.Name, fromAmount(m.Target), m.Labels}
		}),
		Demand: convert(s.Demand, func(d ebb.Demand) demandState {
			return demandState{d.Concurrency, fromDuration(d.MaxWait), fromAmount(d.MissBudget)}
		}),
		Schedules: convertAll(s.Schedules, func(s ebb.Schedule) scheduleState { return scheduleState(s) }),
		ScaleToZero: convert(s.ScaleToZero, func(z ebb.ScaleToZero) scaleToZeroState {
			return scaleToZeroState{
				MinScaleupPeriod: fromDuration(z.MinScaleupPeriod), IdleScaledownPeriod: fromDuration(z.IdleScaledownPeriod),
				HoldTimeout: fromDuration(z.HoldTimeout), DisableAutoUndeploy: z.DisableAutoUndeploy,
			}
		}),
	}
}

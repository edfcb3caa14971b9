package provider

import (
	"cmp"
	"context"
	"net/http"
	"net/url"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

type usageState struct {
	Project        *string            `tfsdk:"project"`
	Period         *string            `tfsdk:"period"`
	ReplicaSeconds *float64           `tfsdk:"replica_seconds"`
	Cost           *float64           `tfsdk:"cost"`
	Records        []usageRecordState `tfsdk:"records"`
}

type usageRecordState struct {
	Day             string   `tfsdk:"day"`
	DeployedModel   ebb.Name `tfsdk:"deployed_model"`
	Model           ebb.Name `tfsdk:"model"`
	Pool            string   `tfsdk:"pool"`
	MachineType     string   `tfsdk:"machine_type"`
	AcceleratorType string   `tfsdk:"accelerator_type"`
	Accelerators    float64  `tfsdk:"accelerator_count"`
	Preemptible     bool     `tfsdk:"preemptible"`
	ReplicaSeconds  float64  `tfsdk:"replica_seconds"`
	Cost            float64  `tfsdk:"cost"`
}

func newUsageDataSource() datasource.DataSource {
	d := &dataSource{
		typeName: "ebb_usage",
		doc: "Reads a project's running time and cost. Replicas that still run count up to now, " +
			"so an output of it changes at every plan; a `check` block suits it better.",
		fields: attributes{
			"project":         checkedString("Defaults to the provider's.", ebb.KindProject.CheckID),
			"period":          checkedString("A year, month or day in UTC, such as `2027-01`. Defaults to all time.", ebb.CheckPeriod),
			"replica_seconds": resultNumber("The sum over `records`."),
			"cost":            resultNumber("The sum over `records`."),
			"records": schema.ListNestedAttribute{
				Computed: true, MarkdownDescription: "One for each day, deployed model and pool, oldest first.",
				NestedObject: schema.NestedAttributeObject{Attributes: attributes{
					"day":               resultString("In UTC, such as `2027-01-31`."),
					"deployed_model":    resultString("Its `id`. It may have been undeployed since."),
					"model":             resultString("The model's `id`."),
					"pool":              resultString("The pool's name."),
					"machine_type":      resultString("What each replica ran on."),
					"accelerator_type":  resultString("Empty if it had none."),
					"accelerator_count": resultNumber("For each replica. A `gpu_share` makes it a fraction."),
					"preemptible":       schema.BoolAttribute{Computed: true, MarkdownDescription: "Whether it drew on preemptible quota."},
					"replica_seconds":   resultNumber("The replicas' running time, added up."),
					"cost":              resultNumber("At the pool's `hourly_prices`; 0 if it has none."),
				}},
			},
		},
	}
	d.read = func(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) error {
		var s usageState
		if resp.Diagnostics.Append(req.Config.Get(ctx, &s)...); resp.Diagnostics.HasError() {
			return nil
		}
		if !d.online() {
			return errOffline
		}
		project := cmp.Or(orZero(s.Project), d.project.ValueString())
		if project == "" {
			return errNoDefault
		}
		usage, err := client.Do[ebb.Page[ebb.Usage]](ctx, d.client, client.Call{
			Method: http.MethodGet, Path: ebb.KindProject.Name("", project) + "/usage", Query: url.Values{"period": {orZero(s.Period)}},
		})
		if err != nil {
			return err
		}
		var total ebb.Usage
		s.Records = convertAll(usage.Items, func(u ebb.Usage) usageRecordState {
			total = total.Plus(u)
			m := u.Machine
			return usageRecordState{u.Day, u.Deployment, u.Model, u.Pool, m.Type, m.GPUType, m.GPUAmount(), u.Preemptible, u.Seconds, u.Cost}
		})
		s.ReplicaSeconds, s.Cost = &total.Seconds, &total.Cost
		resp.Diagnostics.Append(resp.State.Set(ctx, s)...)
		return nil
	}
	return d
}

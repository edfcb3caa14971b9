package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

type machineTypesState struct {
	MinVCPUs         *float64           `tfsdk:"min_vcpus"`
	MinMemoryGB      *float64           `tfsdk:"min_memory_gb"`
	AcceleratorType  *string            `tfsdk:"accelerator_type"`
	AcceleratorCount *int               `tfsdk:"accelerator_count"`
	MachineTypes     []machineTypeState `tfsdk:"machine_types"`
}

type machineTypeState struct {
	MachineType      string  `tfsdk:"machine_type"`
	VCPUs            float64 `tfsdk:"vcpus"`
	MemoryGB         float64 `tfsdk:"memory_gb"`
	AcceleratorType  string  `tfsdk:"accelerator_type"`
	AcceleratorCount int     `tfsdk:"accelerator_count"`
}

func newMachineTypesDataSource() datasource.DataSource {
	return &dataSource{
		typeName: "ebb_machine_types",
		doc:      "Lists the machine types that a `machine_spec` can name, other than `custom-VCPUS-MB`. It does not say whether a pool has room for one.",
		fields: attributes{
			"min_vcpus":         optionalAmount("Only those with at least this many vCPUs."),
			"min_memory_gb":     optionalAmount("Only those with at least this much memory."),
			"accelerator_type":  optionalString("Only those that have or can take this accelerator, such as `NVIDIA_L4`."),
			"accelerator_count": optionalCount("Only those that have or can take exactly this many. With `accelerator_type` alone, any count will do."),
			"machine_types": schema.ListNestedAttribute{
				Computed: true, MarkdownDescription: "Smallest first, by vCPUs and then memory. Each can be given as a `machine_spec` as it is.",
				NestedObject: schema.NestedAttributeObject{Attributes: attributes{
					"machine_type":      resultString("Such as `g2-standard-12`."),
					"vcpus":             resultNumber("What one replica counts as for quota."),
					"memory_gb":         resultNumber("Its memory."),
					"accelerator_type":  resultString("Its own or the one that was asked for. Empty if it has none."),
					"accelerator_count": resultNumber("How many of those."),
				}},
			},
		},
		read: func(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) error {
			var s machineTypesState
			if resp.Diagnostics.Append(req.Config.Get(ctx, &s)...); !resp.Diagnostics.HasError() {
				s.MachineTypes = s.matches()
				resp.Diagnostics.Append(resp.State.Set(ctx, s)...)
			}
			return nil
		},
	}
}

// matches asks the rules of a machine_spec which machines fit, so that every answer can be deployed.
func (s machineTypesState) matches() []machineTypeState {
	counts := []int{0, 2, 4, 8} // its own count, or one, or else as many as a large N1 machine needs
	if s.AcceleratorCount != nil {
		counts = []int{*s.AcceleratorCount}
	}
	matches := []machineTypeState{}
	for _, plain := range ebb.MachineTypes() {
		if plain.VCPUs < orZero(s.MinVCPUs) || plain.MemoryGB < orZero(s.MinMemoryGB) {
			continue
		}
		for _, count := range counts {
			spec := ebb.MachineSpec{MachineType: plain.Type, AcceleratorType: orZero(s.AcceleratorType), AcceleratorCount: count}
			if m, broken := spec.Resolve(); len(broken) == 0 {
				matches = append(matches, machineTypeState{m.Type, m.VCPUs, m.MemoryGB, m.GPUType, m.GPUs})
				break
			}
		}
	}
	return matches
}

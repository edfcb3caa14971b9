package provider

import (
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

type machineState struct {
	MachineType      string   `tfsdk:"machine_type"`
	AcceleratorType  string   `tfsdk:"accelerator_type"`
	AcceleratorCount int      `tfsdk:"accelerator_count"`
	GPUShare         *float64 `tfsdk:"gpu_share"`
	Reservation      string   `tfsdk:"reservation"`
}

func machineAttribute(doc string) schema.SingleNestedAttribute {
	return optionalObject(doc, attributes{
		"machine_type": optionalString("One of Vertex AI's machine types, `e2-micro`, `e2-small`, `e2-medium` or `custom-VCPUS-MB`. "+
			"Defaults to `"+ebb.DefaultMachineType+"`.", spelling(ebb.MachineTypeName)),
		"accelerator_type": optionalString("Such as `NVIDIA_L4`. Defaults to the machine type's own. A custom machine takes any GPU model.",
			spelling(ebb.AcceleratorName)),
		"accelerator_count": schema.Int64Attribute{Optional: true, MarkdownDescription: "Defaults to the machine type's own, or to 1."},
		"gpu_share": optionalAmount("The part of one GPU that each replica is booked for, from 0.01 to 1, so that several share it. " +
			"It is bookkeeping: nothing holds a server to its share."),
		"reservation": optionalString("In a Compute Engine pool: `any`, `none` or a reservation's name. Defaults to the pool's choice."),
	})
}

func (m machineState) toAPI() ebb.MachineSpec {
	return ebb.MachineSpec{
		MachineType: m.MachineType, AcceleratorType: m.AcceleratorType, AcceleratorCount: m.AcceleratorCount,
		GPUShare: orZero(m.GPUShare), Reservation: m.Reservation,
	}
}

func machineFromAPI(m ebb.MachineSpec) machineState {
	return machineState{m.MachineType, m.AcceleratorType, m.AcceleratorCount, fromAmount(m.GPUShare), m.Reservation}
}

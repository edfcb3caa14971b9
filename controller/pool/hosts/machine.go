package hosts

import (
	"context"
	"errors"

	"github.com/ebb-serving/terraform-provider-ebb/controller/agent/wire"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Describe puts a machine's snapshot in the API's shape.
func Describe(s local.Snapshot) ebb.HostMachine {
	return ebb.HostMachine{
		Capacity: ebb.HostResources(s.Capacity), Booked: ebb.HostResources(s.Booked),
		GPUs: s.GPUs, Images: s.Images, Artifacts: s.Artifacts, DockerProblem: s.DockerProblem,
	}
}

// SwitchGPU takes one of a host's GPUs out of use, or puts it back. The host keeps the setting, so it must answer.
func (f *Fleet) SwitchGPU(ctx context.Context, name string, s wire.GPUSwitch) error {
	var l *link
	f.mu.Lock()
	h, err := f.find(name)
	if err == nil {
		l = h.link
	}
	f.mu.Unlock()
	if err != nil {
		return err
	}
	report, err := call(ctx, l, callTimeout, wire.SwitchGPU, s)
	if refusal, ok := errors.AsType[*ebb.Error](err); ok {
		return refusal
	} else if err != nil {
		return ebb.Errorf(ebb.FailedPrecondition, "host %q must be online for that: %v", name, err)
	}
	f.heed(h, report)
	f.capacityChanged()
	return nil
}

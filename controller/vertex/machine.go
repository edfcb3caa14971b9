package vertex

import (
	pb "cloud.google.com/go/aiplatform/apiv1beta1/aiplatformpb"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const reservationKey = "compute.googleapis.com/reservation-name"

// toMachine returns nil for a spec that leaves everything to the defaults.
func toMachine(m *pb.MachineSpec) (*ebb.MachineSpec, error) {
	spec := ebb.MachineSpec{MachineType: m.GetMachineType(), AcceleratorCount: int(m.GetAcceleratorCount())}
	if m.GetAcceleratorType() != pb.AcceleratorType_ACCELERATOR_TYPE_UNSPECIFIED {
		spec.AcceleratorType = m.AcceleratorType.String()
	}
	r := m.GetReservationAffinity()
	if len(r.GetValues()) > 0 && r.ReservationAffinityType != pb.ReservationAffinity_SPECIFIC_RESERVATION {
		return nil, ebb.Invalid("machine_spec.reservation_affinity", "names a reservation, so its type must be SPECIFIC_RESERVATION")
	}
	switch r.GetReservationAffinityType() {
	case pb.ReservationAffinity_TYPE_UNSPECIFIED:
	case pb.ReservationAffinity_NO_RESERVATION:
		spec.Reservation = ebb.NoReservation
	case pb.ReservationAffinity_ANY_RESERVATION:
		spec.Reservation = ebb.AnyReservation
	default:
		if r.Key != reservationKey || len(r.Values) != 1 || r.Values[0] == "" {
			return nil, ebb.Invalid("machine_spec.reservation_affinity", "needs the key %q and one reservation's name in values", reservationKey)
		}
		spec.Reservation = r.Values[0]
	}
	// The topology follows from the machine type, as no replica spans hosts. An unknown type is the service's to refuse.
	if own, broken := spec.Resolve(); len(broken) == 0 && m.GetTpuTopology() != "" && m.TpuTopology != own.TPUTopology {
		return nil, ebb.Invalid("machine_spec.tpu_topology", "%.40q is not that of one %s, and a replica cannot span hosts; leave it unset", m.TpuTopology, own.Type)
	}
	if spec == (ebb.MachineSpec{}) {
		return nil, nil
	}
	return &spec, nil
}

// fromMachine leaves the accelerator's type out if it is one that Google has no name for.
func fromMachine(m ebb.Machine) *pb.MachineSpec {
	spec := &pb.MachineSpec{
		MachineType: m.Type, AcceleratorType: pb.AcceleratorType(pb.AcceleratorType_value[m.GPUType]), AcceleratorCount: int32(m.GPUs),
	}
	if m.HasTPU() {
		spec = &pb.MachineSpec{MachineType: m.Type, TpuTopology: m.TPUTopology}
	}
	switch m.Reservation {
	case "":
	case ebb.NoReservation:
		spec.ReservationAffinity = &pb.ReservationAffinity{ReservationAffinityType: pb.ReservationAffinity_NO_RESERVATION}
	case ebb.AnyReservation:
		spec.ReservationAffinity = &pb.ReservationAffinity{ReservationAffinityType: pb.ReservationAffinity_ANY_RESERVATION}
	default:
		spec.ReservationAffinity = &pb.ReservationAffinity{
			ReservationAffinityType: pb.ReservationAffinity_SPECIFIC_RESERVATION, Key: reservationKey, Values: []string{m.Reservation},
		}
	}
	return spec
}

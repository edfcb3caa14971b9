package ebb

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// DefaultMachineType is used when a deployment names none.
const DefaultMachineType = "n1-standard-2"

// MachineSpec is the machine that each replica asks for, as the user wrote it.
type MachineSpec struct {
	MachineType      string `json:"machine_type,omitempty"`
	AcceleratorType  string `json:"accelerator_type,omitempty"`  // empty takes the machine type's own, if it has one
	AcceleratorCount int    `json:"accelerator_count,omitempty"` // zero takes the machine type's own count, or one
	// GPUShare is the part of one GPU that a replica is booked for. Nothing holds it to that. Zero means all of it.
	GPUShare float64 `json:"gpu_share,omitempty"`
	// Reservation is "any", "none" or the name of a Compute Engine reservation. Empty leaves it to the pool.
	Reservation string `json:"reservation,omitempty"`
}

// Machine is a MachineSpec looked up in the catalogue.
type Machine struct {
	Type     string  `json:"machine_type"`
	VCPUs    float64 `json:"vcpus"`
	MemoryGB float64 `json:"memory_gb"`
	GPUType  string  `json:"accelerator_type,omitempty"`
	GPUs     int     `json:"accelerator_count,omitempty"`
	// TPUTopology is set if those are TPU chips, which quota and prices count as they do GPUs.
	TPUTopology string `json:"tpu_topology,omitempty"`
	// GPUMillis is how many thousandths of its one GPU a replica is booked for. Zero means whole GPUs.
	GPUMillis   int    `json:"gpu_millis,omitempty"`
	Reservation string `json:"reservation,omitempty"`
}

// WholeGPU is all of a GPU, in the unit of Machine.GPUMillis.
const WholeGPU = 1000

// GPUAmount returns how many GPUs a replica counts as, for quota and cost.
func (m Machine) GPUAmount() float64 { return float64(m.GPUs*cmp.Or(m.GPUMillis, WholeGPU)) / WholeGPU }

// HasGPU reports whether the machine has an accelerator that is not a TPU.
func (m Machine) HasGPU() bool { return m.GPUs > 0 && !m.HasTPU() }

// HasTPU reports whether the machine's accelerators are TPU chips.
func (m Machine) HasTPU() bool { return m.TPUTopology != "" }

func (m Machine) custom() bool { return strings.HasPrefix(m.Type, "custom-") }

// Reserved reports whether the machine is to come from a reservation.
func (m Machine) Reserved() bool { return m.Reservation != "" && m.Reservation != NoReservation }

var reservationName = newPattern(`^(projects/[a-z0-9.:-]{1,63}/(zones/[a-z0-9-]{1,63}/)?reservations/)?[a-z]([a-z0-9-]{0,61}[a-z0-9])?$`)

func checkReservation(name string) error {
	if name != "" && !reservationName.MatchString(name) {
		return fmt.Errorf(`%.200q is not "any", "none" or the name of a reservation`, name)
	}
	return nil
}

func (m Machine) String() string {
	if m.GPUs == 0 {
		return m.Type
	}
	return fmt.Sprintf("%s with %d %s", m.Type, m.GPUs, m.GPUType)
}

// MachineTypeName returns the usual spelling of a machine type.
func MachineTypeName(s string) string { return strings.ToLower(strings.TrimSpace(s)) }

// AcceleratorName returns the usual spelling of an accelerator: "nvidia-l4" gives "NVIDIA_L4".
func AcceleratorName(s string) string {
	return strings.NewReplacer("-", "_", " ", "_").Replace(strings.ToUpper(strings.TrimSpace(s)))
}

var acceleratorPattern = newPattern(`^[A-Z][A-Z0-9_]{0,62}$`)

func checkAcceleratorName(s string) error {
	if !acceleratorPattern.MatchString(AcceleratorName(s)) {
		return fmt.Errorf("%.80q is not an accelerator name such as NVIDIA_L4", s)
	}
	return nil
}

// Resolve looks the spec up, and checks that the machine type can have the accelerators.
func (s MachineSpec) Resolve() (Machine, Violations) {
	m, v := s.resolveHardware()
	m.Reservation = s.Reservation
	v.Check("reservation", checkReservation(s.Reservation))
	switch {
	case s.GPUShare == 0 || len(v) > 0:
	case s.GPUShare < 0.01 || s.GPUShare > 1:
		v.Add("gpu_share", "must be from 0.01 to 1, not %v", s.GPUShare)
	case m.GPUs != 1 || m.HasTPU():
		v.Add("", "gpu_share needs a machine with exactly one GPU")
	default:
		// Rounded down, so that three thirds fit.
		m.GPUMillis = unless(int(s.GPUShare*WholeGPU+1e-6), WholeGPU)
	}
	return m, v
}

func (s MachineSpec) resolveHardware() (Machine, Violations) {
	var v Violations
	m, err := lookupMachine(cmp.Or(MachineTypeName(s.MachineType), DefaultMachineType))
	if err != nil {
		v.Check("machine_type", err)
		return m, v
	}
	gpuType := cmp.Or(AcceleratorName(s.AcceleratorType), m.GPUType)
	if gpuType == "" {
		if s.AcceleratorCount != 0 {
			v.addGiven("accelerator_count", "accelerator_type", "needs accelerator_type")
		}
		return m, v
	}
	if err := checkAcceleratorName(gpuType); err != nil {
		v.Check("accelerator_type", err)
		return m, v
	}

	counts, offered := m.acceleratorCounts(gpuType)
	m.GPUType, m.GPUs = gpuType, cmp.Or(s.AcceleratorCount, m.GPUs, 1)
	switch {
	case len(counts) == 0 && strings.HasPrefix(gpuType, "TPU_") && !m.HasTPU():
		v.addGiven("accelerator_type", "machine_type", "a TPU comes with its own machine type, such as ct5lp-hightpu-4t")
	case len(counts) == 0:
		v.addGiven("accelerator_type", "machine_type", "%s takes %s, not %s; for your own hardware use custom-VCPUS-MB",
			m.Type, offered, gpuType)
	case !slices.Contains(counts, m.GPUs):
		v.addGiven("accelerator_count", "machine_type", "%s takes a count of %s in %v, not %d", m.Type, gpuType, counts, m.GPUs)
	}
	return m, v
}

// Machine is Resolve for a spec that has been validated.
func (s MachineSpec) Machine() Machine {
	m, _ := s.Resolve()
	return m
}

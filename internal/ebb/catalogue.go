package ebb

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// The accelerator types of TPU machines.
const (
	TPUV5e = "TPU_V5_LITEPOD"
	TPUV5p = "TPU_V5P"
	TPUV6e = "TPU_V6E"
)

// catalogue holds Google's machine types for online prediction, and three small ones for laptops.
var catalogue = func() map[string]Machine {
	all := map[string]Machine{}
	add := func(m Machine) { all[m.Type] = m }
	family := func(name string, gbPerCPU float64, sizes ...float64) {
		for _, cpus := range sizes {
			add(Machine{Type: fmt.Sprintf("%s-%v", name, cpus), VCPUs: cpus, MemoryGB: cpus * gbPerCPU})
		}
	}
	perGPU := func(name, gpu string, cpus, gb float64, counts ...int) {
		for _, n := range counts {
			add(Machine{Type: fmt.Sprintf("%s-%dg", name, n), VCPUs: cpus * float64(n), MemoryGB: gb * float64(n), GPUType: gpu, GPUs: n})
		}
	}

	add(Machine{Type: "e2-micro", VCPUs: 0.25, MemoryGB: 1})
	add(Machine{Type: "e2-small", VCPUs: 0.5, MemoryGB: 2})
	add(Machine{Type: "e2-medium", VCPUs: 1, MemoryGB: 4})
	family("e2-standard", 4, 2, 4, 8, 16, 32)
	family("e2-highmem", 8, 2, 4, 8, 16)
	family("e2-highcpu", 1, 2, 4, 8, 16, 32)
	family("n1-standard", 3.75, 2, 4, 8, 16, 32)
	family("n1-highmem", 6.5, 2, 4, 8, 16, 32)
	family("n1-highcpu", 0.9, 4, 8, 16, 32)
	family("n2-standard", 4, 2, 4, 8, 16, 32, 48, 64, 80, 96, 128)
	family("n2-highmem", 8, 2, 4, 8, 16, 32, 48, 64, 80, 96)
	family("n2-highmem", 6.75, 128)
	family("n2-highcpu", 1, 2, 4, 8, 16, 32, 48, 64, 80, 96)
	family("c2-standard", 4, 4, 8, 16, 30, 60)

	for cpus, gpus := range map[float64]int{4: 1, 8: 1, 12: 1, 16: 1, 24: 2, 32: 1, 48: 4, 96: 8} {
		add(Machine{Type: fmt.Sprintf("g2-standard-%v", cpus), VCPUs: cpus, MemoryGB: 4 * cpus, GPUType: "NVIDIA_L4", GPUs: gpus})
	}
	for _, n := range []int{1, 2, 4, 8} {
		add(Machine{Type: fmt.Sprintf("g4-standard-%d", 48*n), VCPUs: float64(48 * n), MemoryGB: float64(180 * n), GPUType: "NVIDIA_RTX_PRO_6000", GPUs: n})
	}
	perGPU("a2-highgpu", "NVIDIA_TESLA_A100", 12, 85, 1, 2, 4, 8)
	perGPU("a2-megagpu", "NVIDIA_TESLA_A100", 6, 85, 16)
	perGPU("a2-ultragpu", "NVIDIA_A100_80GB", 12, 170, 1, 2, 4, 8)
	perGPU("a3-highgpu", "NVIDIA_H100_80GB", 26, 234, 1, 2, 4, 8)
	perGPU("a3-edgegpu", "NVIDIA_H100_80GB", 26, 234, 8)
	perGPU("a3-megagpu", "NVIDIA_H100_MEGA_80GB", 26, 234, 8)
	perGPU("a3-ultragpu", "NVIDIA_H200_141GB", 28, 369, 8)
	perGPU("a4-highgpu", "NVIDIA_B200", 28, 496, 8)
	perGPU("a4x-highgpu", "NVIDIA_GB200", 35, 221, 4)

	// Each is one host. Larger slices are several of these, which no replica spans.
	tpu := func(name, chip string, chips int, topology string, cpus, gb float64) {
		add(Machine{Type: fmt.Sprintf("%s-%dt", name, chips), VCPUs: cpus, MemoryGB: gb, GPUType: chip, GPUs: chips, TPUTopology: topology})
	}
	tpu("ct5lp-hightpu", TPUV5e, 1, "1x1", 24, 48)
	tpu("ct5lp-hightpu", TPUV5e, 4, "2x2", 112, 192)
	tpu("ct5lp-hightpu", TPUV5e, 8, "2x4", 224, 384)
	tpu("ct5p-hightpu", TPUV5p, 4, "2x2x1", 208, 448)
	tpu("ct6e-standard", TPUV6e, 1, "1x1", 44, 176)
	tpu("ct6e-standard", TPUV6e, 4, "2x2", 180, 720)
	tpu("ct6e-standard", TPUV6e, 8, "2x4", 180, 1440)
	return all
}()

// MachineTypes returns every machine type but the custom ones, smallest first.
func MachineTypes() []Machine {
	return slices.SortedFunc(maps.Values(catalogue), func(a, b Machine) int {
		return cmp.Or(cmp.Compare(a.VCPUs, b.VCPUs), cmp.Compare(a.MemoryGB, b.MemoryGB), cmp.Compare(a.Type, b.Type))
	})
}

var (
	customMachine = newPattern(`^custom-([1-9][0-9]{0,3})-([1-9][0-9]{0,7})$`)
	tpuMachine    = newPattern(`^(cloud-tpu|ct[0-9]|tpu[0-9])`)
)

func lookupMachine(name string) (Machine, error) {
	if m, ok := catalogue[name]; ok {
		return m, nil
	}
	if size := customMachine.FindStringSubmatch(name); size != nil {
		cpus, _ := strconv.ParseFloat(size[1], 64) // the pattern admits only digits
		mb, _ := strconv.ParseFloat(size[2], 64)
		return Machine{Type: name, VCPUs: cpus, MemoryGB: mb / 1024}, nil
	}
	if tpuMachine.MatchString(name) {
		return Machine{}, fmt.Errorf("%.80q is not a single-host TPU machine: use ct5lp-hightpu or ct6e-standard with -1t, -4t or -8t, or ct5p-hightpu-4t", name)
	}
	family := name[:strings.LastIndexByte(name, '-')+1]
	var sizes []string
	for _, m := range MachineTypes() {
		if m.Type[:strings.LastIndexByte(m.Type, '-')+1] == family {
			sizes = append(sizes, m.Type)
		}
	}
	if len(sizes) == 0 {
		sizes = []string{"a type such as e2-small or g2-standard-12"}
	}
	return Machine{}, fmt.Errorf("%.80q is not a machine type: use %s, or custom-VCPUS-MB", name, strings.Join(sizes, ", "))
}

// acceleratorCounts returns how many GPUs of a type the machine can have, and in words which types it takes.
func (m Machine) acceleratorCounts(gpuType string) (counts []int, offered string) {
	switch {
	case m.GPUType != "":
		if gpuType == m.GPUType {
			counts = []int{m.GPUs}
		}
		return counts, m.GPUType
	case m.custom() && !strings.HasPrefix(gpuType, "TPU_"):
		return []int{1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16}, ""
	case !strings.HasPrefix(m.Type, "n1-"):
		return nil, "no accelerator"
	}

	// A larger N1 machine needs more GPUs: one for each 16 vCPUs, or for each 8 with V100s.
	cpusPerGPU := 16.0
	switch gpuType {
	case "NVIDIA_TESLA_P100", "NVIDIA_TESLA_P4", "NVIDIA_TESLA_T4":
		counts = []int{1, 2, 4}
	case "NVIDIA_TESLA_V100":
		counts, cpusPerGPU = []int{1, 2, 4, 8}, 8
	}
	counts = slices.DeleteFunc(counts, func(n int) bool { return float64(n)*cpusPerGPU < m.VCPUs })
	return counts, "NVIDIA_TESLA_P100, _P4, _T4 or _V100"
}

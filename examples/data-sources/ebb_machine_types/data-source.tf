data "ebb_machine_types" "l4" {
  accelerator_type = "NVIDIA_L4"
  min_memory_gb    = 40
}

output "smallest_machine_spec" {
  value = data.ebb_machine_types.l4.machine_types[0]
}

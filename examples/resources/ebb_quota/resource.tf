resource "ebb_quota" "ml" {
  project          = "ml"
  vcpus            = 96
  gpus             = { NVIDIA_L4 = 4 }
  preemptible_gpus = { NVIDIA_L4 = 8 }
}

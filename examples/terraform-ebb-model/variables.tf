variable "name" {
  description = "Names the model, the endpoint and the autoscaling spec. The canary's model and spec add \"-canary\"."
  type        = string
  nullable    = false

  validation {
    condition     = can(regex("^[a-z]([a-z0-9-]{0,54}[a-z0-9])?$", var.name))
    error_message = "Use up to 56 lowercase letters, digits and hyphens, starting with a letter and not ending with a hyphen."
  }
}

variable "container" {
  description = "How to start the server: ebb_model's container."
  type        = any
  nullable    = false
}

variable "artifact_uri" {
  description = "The model's files: file://, gs://, s3:// or hf://."
  type        = string
  default     = null
}

variable "machine_spec" {
  description = "What each replica runs on. Another machine replaces the deployment with no gap, so both need room for a while."
  type = object({
    machine_type      = optional(string)
    accelerator_type  = optional(string)
    accelerator_count = optional(number)
    gpu_share         = optional(number)
    reservation       = optional(string)
  })
  default = null
}

variable "scaling" {
  description = "As in ebb_autoscaling_spec. The default is one replica."
  type = object({
    min_replica_count      = optional(number, 1)
    max_replica_count      = optional(number)
    required_replica_count = optional(number)
    initial_replica_count  = optional(number)
    metrics                = optional(list(object({ name = string, target = optional(number), labels = optional(map(string)) })))
    demand                 = optional(object({ concurrency = number, max_wait = optional(string), miss_budget = optional(number) }))
    schedules = optional(list(object({
      days              = optional(list(string))
      start             = string
      end               = string
      time_zone         = string
      min_replica_count = number
    })))
    scale_to_zero = optional(object({
      min_scaleup_period    = optional(string)
      idle_scaledown_period = optional(string)
      hold_timeout          = optional(string)
      disable_auto_undeploy = optional(bool)
    }))
  })
  default  = {}
  nullable = false
}

variable "max_concurrency" {
  description = "How many requests one replica gets at a time; more wait at the gateway."
  type        = number
  default     = null
}

variable "canary" {
  description = "A second deployment that gets a percentage of the traffic. It is like the first, but for what is given here; container is merged key by key."
  type = object({
    percent      = number
    container    = optional(any, {})
    artifact_uri = optional(string)
    machine_spec = optional(object({
      machine_type      = optional(string)
      accelerator_type  = optional(string)
      accelerator_count = optional(number)
      gpu_share         = optional(number)
      reservation       = optional(string)
    }))
  })
  default = null

  validation {
    condition     = var.canary == null ? true : contains(range(101), var.canary.percent)
    error_message = "The canary's percent must be a whole number from 0 to 100."
  }
}

variable "pools" {
  description = "Names of pools, tried in order. The default is the project's, or else the built-in pool."
  type        = list(string)
  default     = null
}

variable "labels" {
  description = "Tags for the model and the endpoint."
  type        = map(string)
  default     = null
}

variable "timeout" {
  description = "How long a deploy or a change may take before it is undone, such as \"1h\". The default is the provider's."
  type        = string
  default     = null
}

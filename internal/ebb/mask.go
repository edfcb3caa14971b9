package ebb

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// Mask lists the fields that an update changes.
type Mask []string

// ParseMask reads a comma-separated list of fields.
func ParseMask(s string) Mask {
	return strings.FieldsFunc(s, func(r rune) bool { return r == ',' || r == ' ' })
}

func (m Mask) String() string { return strings.Join(m, ",") }

// SetsScaling reports whether the mask names scaling settings directly, not through a spec.
func (m Mask) SetsScaling() bool {
	return slices.ContainsFunc(m, func(field string) bool { return strings.HasPrefix(field, "scaling") })
}

var mutable = map[string]func(to *Settings, from Settings){
	"display_name":                   func(to *Settings, from Settings) { to.DisplayName = from.DisplayName },
	"model":                          func(to *Settings, from Settings) { to.Model = from.Model },
	"pools":                          func(to *Settings, from Settings) { to.Pools = from.Pools },
	"max_concurrency":                func(to *Settings, from Settings) { to.MaxConcurrency = from.MaxConcurrency },
	"disable_container_logging":      func(to *Settings, from Settings) { to.DisableContainerLogging = from.DisableContainerLogging },
	"autoscaling_spec":               func(to *Settings, from Settings) { to.AutoscalingSpec = from.AutoscalingSpec },
	"scaling":                        func(to *Settings, from Settings) { to.Scaling = from.Scaling },
	"scaling.min_replica_count":      func(to *Settings, from Settings) { to.Scaling.MinReplicaCount = from.Scaling.MinReplicaCount },
	"scaling.max_replica_count":      func(to *Settings, from Settings) { to.Scaling.MaxReplicaCount = from.Scaling.MaxReplicaCount },
	"scaling.required_replica_count": func(to *Settings, from Settings) { to.Scaling.RequiredReplicaCount = from.Scaling.RequiredReplicaCount },
	"scaling.initial_replica_count":  func(to *Settings, from Settings) { to.Scaling.InitialReplicaCount = from.Scaling.InitialReplicaCount },
	"scaling.metrics":                func(to *Settings, from Settings) { to.Scaling.Metrics = from.Scaling.Metrics },
	"scaling.demand":                 func(to *Settings, from Settings) { to.Scaling.Demand = from.Scaling.Demand },
	"scaling.schedules":              func(to *Settings, from Settings) { to.Scaling.Schedules = from.Scaling.Schedules },
	"scaling.scale_to_zero":          func(to *Settings, from Settings) { to.Scaling.ScaleToZero = from.Scaling.ScaleToZero },

	"scaling.scale_to_zero.min_scaleup_period":    zeroPeriod(func(z *ScaleToZero) *Duration { return &z.MinScaleupPeriod }),
	"scaling.scale_to_zero.idle_scaledown_period": zeroPeriod(func(z *ScaleToZero) *Duration { return &z.IdleScaledownPeriod }),
}

// zeroPeriod copies one period, and keeps the other scale-to-zero settings.
func zeroPeriod(field func(*ScaleToZero) *Duration) func(to *Settings, from Settings) {
	return func(to *Settings, from Settings) {
		z := *cmp.Or(to.Scaling.ScaleToZero, &ScaleToZero{})
		*field(&z) = *field(cmp.Or(from.Scaling.ScaleToZero, &ScaleToZero{}))
		to.Scaling.ScaleToZero = &z
	}
}

// Apply returns current with the masked fields taken from patch.
func (m Mask) Apply(current, patch Settings) (Settings, error) {
	const field = "update_mask"
	if len(m) == 0 {
		return current, Invalid(field, "is required: list the fields to change")
	}
	if m.SetsScaling() && slices.Contains(m, "autoscaling_spec") {
		return current, Invalid(field, "names both autoscaling_spec and scaling; use one")
	}
	for _, name := range m {
		set, ok := mutable[name]
		if !ok {
			root, _, _ := strings.Cut(name, ".")
			if slices.Contains([]string{"machine_spec", "automatic_resources", "spot", "flex_start"}, root) {
				return current, Invalid(field, "%s cannot change in place; deploy the model again", root)
			}
			return current, Invalid(field, "%.80q is not one of %s", name, strings.Join(slices.Sorted(maps.Keys(mutable)), ", "))
		}
		set(&current, patch)
	}
	// The initial count has no meaning above zero, and should not stand in the way of raising the minimum.
	if current.Scaling.Min() > 0 && !slices.Contains(m, "scaling") && !slices.Contains(m, "scaling.initial_replica_count") {
		current.Scaling.InitialReplicaCount = 0
	}
	return current, nil
}

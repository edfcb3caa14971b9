package provider

import (
	"cmp"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-timetypes/timetypes"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

func toDuration(d timetypes.GoDuration) ebb.Duration {
	value, _ := time.ParseDuration(d.ValueString()) // null and unknown are zero; the type has refused anything else
	return ebb.Duration(value)
}

func fromDuration(d ebb.Duration) timetypes.GoDuration {
	if d == 0 {
		return timetypes.NewGoDurationNull()
	}
	return timetypes.NewGoDurationValueFromStringMust(d.String())
}

func orZero[T any](optional *T) T { return *cmp.Or(optional, new(T)) }

func fromAmount(amount float64) *float64 {
	if amount == 0 {
		return nil
	}
	return &amount
}

func fromTime(t time.Time) *string {
	if t.IsZero() {
		return nil
	}
	return new(t.UTC().Format(time.RFC3339))
}

// convert maps an optional value.
func convert[A, B any](a *A, fn func(A) B) *B {
	if a == nil {
		return nil
	}
	return new(fn(*a))
}

// convertAll maps a list.
func convertAll[A, B any](list []A, fn func(A) B) []B {
	out := make([]B, len(list))
	for i, a := range list {
		out[i] = fn(a)
	}
	return out
}

// isFalse reads a flag that defaults to true.
func isFalse(flag *bool) bool { return flag != nil && !*flag }

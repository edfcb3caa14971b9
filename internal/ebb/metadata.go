package ebb

import (
	"maps"
	"slices"
	"time"
	"unicode/utf8"
)

// Limits on what describes a resource.
const (
	MaxDisplayName = 128
	MaxDescription = 4096
	MaxLabels      = 64
)

// Labels are a user's own key-value tags.
type Labels map[string]string

// Metadata describes a resource to people. It never changes what runs.
type Metadata struct {
	DisplayName string `json:"display_name,omitempty"`
	Description string `json:"description,omitempty"`
	Labels      Labels `json:"labels,omitempty"`
}

// Times are set by the controller.
type Times struct {
	CreateTime time.Time `json:"create_time,omitzero" readOnly:"true"`
	UpdateTime time.Time `json:"update_time,omitzero" readOnly:"true"`
}

var labelText = newPattern(`^[\p{Ll}\p{Lo}\p{M}\p{N}_-]*$`)

// isLabelText counts for itself: a counted repeat of these classes takes megabytes to compile, at every start.
func isLabelText(s string) bool { return utf8.RuneCountInString(s) <= 64 && labelText.MatchString(s) }

func (m Metadata) validate() (v Violations) {
	v.Check("display_name", checkLength(m.DisplayName, MaxDisplayName))
	v.Check("description", checkLength(m.Description, MaxDescription))
	if v.tooMany("labels", len(m.Labels), MaxLabels) {
		return v
	}
	for _, key := range slices.Sorted(maps.Keys(m.Labels)) {
		if value := m.Labels[key]; key == "" || !isLabelText(key) || !isLabelText(value) {
			v.Add("labels", "%.80q = %.80q: keys and values are up to 64 lowercase letters, digits, hyphens and underscores",
				key, value)
		}
	}
	return v
}

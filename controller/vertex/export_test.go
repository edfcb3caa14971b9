package vertex

import (
	"maps"
	"slices"
)

// Methods returns the names of the methods that Management serves.
func Methods() []string { return slices.Sorted(maps.Keys(NewManagement(nil, nil).methods)) }

// IsOutputOnly reports whether a field of a request is ignored.
var IsOutputOnly = isOutputOnly

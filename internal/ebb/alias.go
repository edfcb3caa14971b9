package ebb

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// DefaultAlias is held by the version that a model's name stands for when it is given without one.
const DefaultAlias = "default"

// MaxAliases is how many aliases a model may have.
const MaxAliases = 1000

// Aliases are other names for a model's versions. Each leads to a version's ID.
type Aliases map[string]string

var aliasPattern = newPattern(`^[a-z][a-zA-Z0-9-]{0,126}[a-z0-9]$`)

// Resolve returns the name of the version that a model's name stands for, with an ID, an alias or nothing after "@".
func (a Aliases) Resolve(name Name) Name {
	version := cmp.Or(name.Version(), DefaultAlias)
	return name.Base().At(cmp.Or(a[version], version))
}

// Of returns a version's aliases, in order.
func (a Aliases) Of(version Name) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(a)), func(alias string) bool { return a[alias] != version.Version() })
}

// Merge gives aliases to a version, and takes them from any other. One that starts with "-" is removed instead.
func (a Aliases) Merge(version Name, changes []string) error {
	const field = "version_aliases"
	if err := checkCount(len(changes), MaxAliases); err != nil {
		return Invalid(field, "%v", err)
	}
	for _, change := range changes {
		switch alias, remove := strings.CutPrefix(change, "-"); {
		case !aliasPattern.MatchString(alias):
			return Invalid(field, "%.140q is not an alias: use 2 to 128 letters, digits and hyphens, "+
				"from a lowercase letter to a lowercase letter or digit", alias)
		case !remove:
			a[alias] = version.Version()
		case a[alias] != version.Version():
		case alias == DefaultAlias:
			return Invalid(field, "one version must hold %q; give it to another, which takes it from this one", alias)
		default:
			delete(a, alias)
		}
	}
	if len(a) > MaxAliases {
		return Invalid(field, "would leave the model with %d aliases; the limit is %d", len(a), MaxAliases)
	}
	return nil
}

// Drop removes a version's aliases.
func (a Aliases) Drop(version Name) {
	maps.DeleteFunc(a, func(_, id string) bool { return id == version.Version() })
}

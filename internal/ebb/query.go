package ebb

import (
	"net/url"
	"slices"
	"strings"
)

// ParseQuery reads a URL's query, in which ";" is an ordinary character. It refuses the parameters that net/url and
// Values.Get would drop, since a call without its filter or its validate_only is another call. The rest come back even then.
func ParseQuery(raw string) (url.Values, error) {
	query, err := url.ParseQuery(strings.ReplaceAll(raw, ";", "%3B"))
	if err != nil {
		return query, Errorf(InvalidArgument, `the URL's query cannot be read: %.100v. Write a "%%" in it as %%25.`, err)
	}
	for key, values := range query {
		if slices.Min(values) != slices.Max(values) {
			return query, Errorf(InvalidArgument, "the parameter %.40q has several values. Give it once, with commas if it is a list.", key)
		}
	}
	return query, nil
}

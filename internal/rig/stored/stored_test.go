package stored

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func TestWhatIsDroppedRenamedOrChangedIsLostAndWhatIsAddedIsNot(t *testing.T) {
	parse := func(text string) (value any) {
		rigtest.Must(0, json.Unmarshal([]byte(text), &value))(t)
		return value
	}
	was := parse(`{"kept": 1, "zero": 0, "dropped": {"a": true}, "changed": "x", "shorter": [1, 2], "items": [{"renamed": 1}]}`)
	is := parse(`{"kept": 1, "added": 1, "changed": {}, "shorter": [1], "items": [{"other": 1}]}`)
	got := slices.Sorted(slices.Values(lost("", was, is)))
	if want := []string{".changed", ".dropped.a", ".items[0].renamed", ".shorter"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

package ebb_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

func FuzzNameIsOfAtMostOneKindAndIsRebuiltFromItsParts(f *testing.F) {
	const here = "projects/p/locations/l"
	for _, name := range []string{
		"", "/", "pools/a", "/pools/a", "pools/a/", "pools/a\n", "pools/..", "projects/p@1", "projects/p@/locations/l", "projects//locations/l",
		here + "/models/m", here + "/models/m@1", here + "/endpoints/e/deployedModels/1", here + "/endpoints/e/../f", "x/y/" + here,
	} {
		f.Add(name)
	}
	kinds := []*ebb.Kind{
		ebb.KindPool, ebb.KindHost, ebb.KindProject, ebb.KindLocation, ebb.KindModel, ebb.KindEndpoint, ebb.KindSpec, ebb.KindSecret,
		ebb.KindOperation, ebb.KindBatchJob, ebb.KindDeployment, ebb.KindAPIKey, ebb.KindTrustRule,
	}
	f.Fuzz(func(t *testing.T, text string) {
		name := ebb.Name(text)
		if strings.Contains(text, "@") && name.Base().At(name.Version()) != name {
			t.Errorf("it splits into %q and %q", name.Base(), name.Version())
		}
		fitting := slices.DeleteFunc(slices.Clone(kinds), func(k *ebb.Kind) bool { return k.Check(name) != nil })
		for _, kind := range fitting {
			if len(fitting) > 1 || kind.Name(name.Parent(), name.ID()) != name || strings.Count(text, "/") != strings.Count(kind.Pattern(), "/") {
				t.Errorf("it passes for a %s, and for %d kinds in all", kind.Noun, len(fitting))
			}
			if kind.Parent != nil && (kind.Parent.Check(name.Parent()) != nil || ebb.KindProject.CheckID(name.Project()) != nil) {
				t.Errorf("it passes for a %s, but its parent does not", kind.Noun)
			}
			// Names go into URLs, paths and labels as they are.
			if rest := strings.Trim(strings.ToLower(text), "abcdefghijklmnopqrstuvwxyz0123456789_-/"); rest != "" {
				t.Errorf("it passes for a %s with %q in it", kind.Noun, rest)
			}
		}
	})
}

func FuzzMaskChangesOnlyWhatItNames(f *testing.F) {
	for _, mask := range []string{
		"", ",", "model", " model, pools ,", "scaling", "scaling.", "scaling.max_replica_count,display_name", "autoscaling_spec,scaling", "spot", "*",
		"scaling.scale_to_zero.idle_scaledown_period", "scaling.min_replica_count", "max_concurrency,disable_container_logging",
	} {
		f.Add(mask)
	}
	settings := func(n int, word string) ebb.Settings {
		return ebb.Settings{
			DisplayName: word, Model: ebb.Name(word), AutoscalingSpec: ebb.Name(word), Pools: []string{word}, DefaultPools: []string{word},
			MaxConcurrency: n, DisableContainerLogging: n > 0,
			Scaling: ebb.Scaling{MinReplicaCount: &n, MaxReplicaCount: n + 1, ScaleToZero: &ebb.ScaleToZero{IdleScaledownPeriod: ebb.Duration(n)}},
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		mask, current, patch := ebb.ParseMask(text), settings(0, "old"), settings(1, "new")
		if again := ebb.ParseMask(mask.String()); !slices.Equal(again, mask) {
			t.Errorf("%q is read back as %q", mask, again)
		}
		got, err := mask.Apply(current, patch)
		if !reflect.DeepEqual(current, settings(0, "old")) || !reflect.DeepEqual(patch, settings(1, "new")) {
			t.Error("it has changed its arguments")
		}
		if err != nil {
			if ebb.CodeOf(err) != ebb.InvalidArgument {
				t.Error(err)
			}
			return
		}
		for field, value := range reflect.ValueOf(got).Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			want := current
			if slices.Contains(mask, name) {
				want = patch
			} else if name == "scaling" && mask.SetsScaling() {
				continue
			}
			if !reflect.DeepEqual(value.Interface(), reflect.ValueOf(want).FieldByIndex(field.Index).Interface()) {
				t.Errorf("%s is %v", name, value)
			}
		}
	})
}

// expandByHand is Kubernetes' rule, a byte at a time.
func expandByHand(text string, vars map[string]string) (out string) {
	for text != "" {
		end := strings.IndexByte(text, ')')
		switch {
		case strings.HasPrefix(text, "$$"):
			out, text = out+"$", text[2:]
		case strings.HasPrefix(text, "$(") && end > 0:
			value, known := vars[text[2:end]]
			if !known {
				value = text[:end+1]
			}
			out, text = out+value, text[end+1:]
		default:
			out, text = out+text[:1], text[1:]
		}
	}
	return out
}

func FuzzExpansionIsOnePassAndCanBeEscaped(f *testing.F) {
	for _, text := range []string{"", "$", "$(", "$()", "$(A)$(B)", "$$(A)", "$$$(A)", "$(A$(B))", "$(C)", "$(A\n)", "\xff$(A)", "$($$$"} {
		f.Add(text, "$(B)")
	}
	f.Fuzz(func(t *testing.T, text, value string) {
		vars := map[string]string{"A": value, "B": "$(A)"}
		env := ebb.EnvFrom(vars)
		if len(env) != len(vars) {
			t.Fatalf("the variables are ordered as %q", env)
		}
		got, err := env.Expand(text)
		if err != nil {
			if most := len(text) + strings.Count(text, "$(")*max(len(value), len(vars["B"])); most <= ebb.MaxExpansion {
				t.Errorf("at most %d bytes are refused: %v", most, err)
			}
			return
		}
		if want := expandByHand(text, vars); got != want || len(got) > ebb.MaxExpansion {
			t.Errorf("got %q, want %q", got, want)
		}
		if back, err := env.Expand(strings.ReplaceAll(text, "$", "$$")); err == nil && back != text {
			t.Errorf("escaped, it gives %q", back)
		}
	})
}

func TestExpansionIsBoundedInTimeAndSize(t *testing.T) {
	big := ebb.Env{{Name: "A", Value: strings.Repeat("x", ebb.MaxExpansion/2)}}
	// The first takes an hour if each "$(" is followed to the end.
	for _, args := range [][]string{{strings.Repeat("$($$", 1<<18)}, {"$(A)$(A)$(A)"}, slices.Repeat([]string{"$(A)"}, 100_000)} {
		if _, err := big.ExpandAll(args); err == nil || !strings.Contains(err.Error(), "to more than") {
			t.Errorf("%d of %.20q gave %v", len(args), args[0], err)
		}
	}
	c := ebb.Container{Env: append(big, slices.Repeat(ebb.Env{{Name: "B", Value: "$(A)"}}, 100)...)}
	if _, err := c.Environ(ebb.Placed{}); err == nil || !strings.Contains(err.Error(), "more than 2 MiB") {
		t.Errorf("got %v", err)
	}
}

func FuzzScheduleAndItsOppositeCoverEachMomentOnce(f *testing.F) {
	for _, s := range [][3]string{
		{"08:00", "17:30", "Europe/Berlin"}, {"22:00", "06:00", "UTC"}, {"00:00", "24:00", "UTC"}, {"02:30", "03:00", "America/New_York"},
		{"8:00", "9:00 ", "UTC"}, {"08:00", "08:00", "UTC"}, {"08:00", "09:00", "../UTC"}, {"08:00", "09:00", "Europe"}, {"24:00", "-1:00", "Local"},
	} {
		f.Add(s[0], s[1], s[2], "mon,sun", int64(1710054000)) // when New York's summer time begins
	}
	f.Fuzz(func(t *testing.T, start, end, zone, days string, second int64) {
		at := time.Unix(second%(1<<35), 0)
		s := ebb.Schedule{Start: start, End: end, TimeZone: zone}
		daily, broken := s.Hours()
		if broken != nil {
			if daily.Cover(at) {
				t.Errorf("it is refused, but covers %s", at)
			}
			return
		}
		location, err := time.LoadLocation(zone)
		if err != nil {
			t.Fatal(err)
		}
		clock := at.In(location).Format("15:04")
		if want := (clock >= start) != (clock >= end) != (start > end); daily.Cover(at) != want {
			t.Errorf("at %s it says %t", clock, !want)
		}
		if opposite, broken := (ebb.Schedule{Start: end, End: start, TimeZone: zone}).Hours(); broken == nil && opposite.Cover(at) == daily.Cover(at) {
			t.Errorf("at %s it agrees with its opposite", clock)
		}
		s.Days = strings.Split(days, ",")
		if some, _ := s.Hours(); some.Cover(at) && !daily.Cover(at) {
			t.Errorf("it covers %s only on some days", at)
		}
	})
}

func FuzzDurationIsReadBackAsWritten(f *testing.F) {
	for _, text := range []string{"", "0", "5m", "300s", "1h0m10s", "10h", "-1h", "1.5ms", "2562047h47m16.854775807s", "1e3s", "5 m"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var d, back ebb.Duration
		if d.UnmarshalText([]byte(text)) != nil {
			return
		}
		if err := back.UnmarshalText([]byte(d.String())); err != nil || back != d {
			t.Errorf("%s is read back as %s: %v", d, back, err)
		}
	})
}

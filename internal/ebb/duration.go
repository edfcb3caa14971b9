package ebb

import (
	"fmt"
	"strings"
	"time"
)

// Duration is a time.Duration that reads and writes text such as "300s" or "5m".
type Duration time.Duration

// Std converts to the standard library's type.
func (d Duration) Std() time.Duration { return time.Duration(d) }

// String drops the empty units that time.Duration prints: "5m", not "5m0s".
func (d Duration) String() string {
	s := d.Std().String()
	if strings.HasSuffix(s, "m0s") {
		s = strings.TrimSuffix(s, "0s")
	}
	if strings.HasSuffix(s, "h0m") {
		s = strings.TrimSuffix(s, "0m")
	}
	return s
}

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if err != nil {
		return fmt.Errorf(`%.40q is not a duration such as "300s" or "5m"`, text)
	}
	*d = Duration(parsed)
	return nil
}

// Or returns the duration, or fallback if it is unset.
func (d Duration) Or(fallback time.Duration) time.Duration {
	if d == 0 {
		return fallback
	}
	return d.Std()
}

func (d Duration) checkAtMost(limit time.Duration) error {
	switch {
	case d < 0:
		return fmt.Errorf("must be positive, not %s", d)
	case d.Std() > limit:
		return fmt.Errorf("must be at most %s (%.0f s), not %s", Duration(limit), limit.Seconds(), d)
	}
	return nil
}

func checkDurationIfSet(d Duration, shortest, longest time.Duration) error {
	if d != 0 && (d.Std() < shortest || d.Std() > longest) {
		return fmt.Errorf("must be from %s to %s, not %s", Duration(shortest), Duration(longest), d)
	}
	return nil
}

package ebb

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // Windows and small containers have no time zones of their own
)

// MaxSchedules is how many schedules one spec may have.
const MaxSchedules = 16

const minutesPerDay = 24 * 60

// Schedule raises the minimum during part of the day.
type Schedule struct {
	Days            []string `json:"days,omitempty"` // on which it starts, from Weekdays; none means all
	Start           string   `json:"start"`          // such as "08:00"
	End             string   `json:"end"`            // the next day's, if it is before the start
	TimeZone        string   `json:"time_zone"`      // such as "Europe/Berlin"
	MinReplicaCount int      `json:"min_replica_count"`
}

// Weekdays returns the names of the days, in the order of time.Weekday.
func Weekdays() []string { return []string{"sun", "mon", "tue", "wed", "thu", "fri", "sat"} }

func (s Schedule) lists(day string) bool {
	return slices.ContainsFunc(s.Days, func(written string) bool { return strings.ToLower(written) == day })
}

func (s Schedule) String() string {
	return strings.TrimSpace(fmt.Sprintf("%s %s-%s %s", strings.Join(s.Days, ","), s.Start, s.End, s.TimeZone))
}

// Equal reports whether two schedules are written alike.
func (s Schedule) Equal(t Schedule) bool {
	return slices.Equal(s.Days, t.Days) && s.Start == t.Start && s.End == t.End && s.TimeZone == t.TimeZone && s.MinReplicaCount == t.MinReplicaCount
}

// Hours are the times that a Schedule covers.
type Hours struct {
	days       [7]bool
	start, end int // minutes after midnight
	zone       *time.Location
}

// Hours reads the schedule's days and times. If it finds violations, the result covers nothing.
func (s Schedule) Hours() (h Hours, v Violations) {
	for day, name := range Weekdays() {
		h.days[day] = len(s.Days) == 0 || s.lists(name)
	}
	if i := slices.IndexFunc(s.Days, func(day string) bool { return !slices.Contains(Weekdays(), strings.ToLower(day)) }); i >= 0 {
		v.Add(indexed("days", i), "%.40q is not one of %s", s.Days[i], strings.Join(Weekdays(), ", "))
	}
	var startErr, endErr, zoneErr error
	h.start, startErr = parseClock(s.Start)
	if h.end = minutesPerDay; s.End != "24:00" {
		h.end, endErr = parseClock(s.End)
	}
	h.zone, zoneErr = loadZone(s.TimeZone)
	v.Check("start", startErr)
	v.Check("end", endErr)
	v.Check("time_zone", zoneErr)
	if startErr == nil && s.Start == s.End {
		v.addGiven("end", "start", `must differ from start; a whole day is "00:00" to "24:00"`)
	}
	if len(v) > 0 {
		return Hours{zone: time.UTC}, v
	}
	return h, nil
}

// Cover goes by the clock on the wall: an hour that summer time skips never comes, and one that it repeats comes twice.
func (h Hours) Cover(t time.Time) bool {
	t = t.In(h.zone)
	hour, minute, _ := t.Clock()
	now, day := 60*hour+minute, t.Weekday()
	if h.start < h.end {
		return h.days[day] && now >= h.start && now < h.end
	}
	return (h.days[day] && now >= h.start) || (h.days[(day+6)%7] && now < h.end)
}

func parseClock(text string) (minutes int, err error) {
	const layout = "15:04"
	t, err := time.Parse(layout, text)
	if err != nil || len(text) != len(layout) {
		return 0, fmt.Errorf(`%.40q is not a time of day such as "08:00" or "17:30"`, text)
	}
	return 60*t.Hour() + t.Minute(), nil
}

func loadZone(name string) (*time.Location, error) {
	if name == "" || name == "Local" {
		return nil, errors.New(`must name a time zone, such as "Europe/Berlin" or "UTC"`)
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil, fmt.Errorf(`%.80q is not a time zone such as "Europe/Berlin" or "UTC"`, name)
	}
	return zone, nil
}

func (s Scaling) validateSchedules() (v Violations) {
	if v.tooMany("schedules", len(s.Schedules), MaxSchedules) {
		return v
	}
	for i, schedule := range s.Schedules {
		field := indexed("schedules", i)
		_, broken := schedule.Hours()
		v.Nest(field, broken)
		if n := schedule.MinReplicaCount; n < 1 || n > s.Max() {
			v.addGiven(field+".min_replica_count", "max_replica_count", "must be from 1 to max_replica_count (%d), not %d", s.Max(), n)
		}
	}
	return v
}

// canonicalSchedules returns the schedules in a form that depends only on their meaning.
func canonicalSchedules(schedules []Schedule) []Schedule {
	schedules = slices.Clone(schedules)
	for i, s := range schedules {
		days := slices.DeleteFunc(Weekdays(), func(day string) bool { return !s.lists(day) })
		if len(days) == len(Weekdays()) {
			days = nil
		}
		schedules[i].Days = days
	}
	slices.SortFunc(schedules, func(a, b Schedule) int {
		return cmp.Or(cmp.Compare(a.String(), b.String()), a.MinReplicaCount-b.MinReplicaCount)
	})
	return schedules
}

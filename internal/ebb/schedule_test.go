package ebb_test

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

func TestSchedulesGoByTheClockOnTheWall(t *testing.T) {
	office := ebb.Schedule{Days: []string{"mon", "fri"}, Start: "08:00", End: "18:00", TimeZone: "Europe/Berlin"}
	night := ebb.Schedule{Days: []string{"sat"}, Start: "22:00", End: "02:30", TimeZone: "Europe/Berlin"}
	allDay := ebb.Schedule{Start: "00:00", End: "24:00", TimeZone: "Asia/Kathmandu"}
	for _, c := range []struct {
		schedule ebb.Schedule
		at       string
		want     bool
	}{
		{office, "2027-01-04T06:59:59Z", false},
		{office, "2027-01-04T07:00:00Z", true},
		{office, "2027-01-04T17:00:00Z", false},
		{office, "2027-01-05T12:00:00Z", false},
		{office, "2027-07-05T06:00:00Z", true}, // in summer time
		{night, "2027-01-02T00:00:00Z", false}, // the morning of the day that it names
		{night, "2027-01-03T01:00:00Z", true},
		{night, "2027-01-03T21:30:00Z", false},
		{night, "2027-03-28T00:59:00Z", true}, // its end is skipped that night
		{night, "2027-03-28T01:00:00Z", false},
		{allDay, "2027-01-04T18:14:59Z", true},
	} {
		hours, broken := c.schedule.Hours()
		at, err := time.Parse(time.RFC3339, c.at)
		if err != nil || len(broken) > 0 || hours.Cover(at) != c.want {
			t.Errorf("%s at %s: want %v; %v %v", c.schedule, c.at, c.want, err, broken)
		}
	}
}

func TestBadDemandAndSchedulesAreRefused(t *testing.T) {
	scheduled := func(change func(*ebb.Schedule)) ebb.Scaling {
		s := ebb.Schedule{Start: "08:00", End: "18:00", TimeZone: "UTC", MinReplicaCount: 1}
		change(&s)
		return ebb.Scaling{Schedules: []ebb.Schedule{s}}
	}
	for want, s := range map[string]ebb.Scaling{
		"demand.concurrency: must be from 1":     {Demand: &ebb.Demand{}},
		"demand.max_wait: must be positive":      {Demand: &ebb.Demand{Concurrency: 1, MaxWait: -1}},
		"such as 0.01 for 1%, not 5":             {Demand: &ebb.Demand{Concurrency: 1, MissBudget: 5}},
		"not NaN":                                {Demand: &ebb.Demand{Concurrency: 1, MissBudget: math.NaN()}},
		"demand: cannot be set with metrics":     {Demand: &ebb.Demand{Concurrency: 1}, Metrics: []ebb.Metric{{Name: ebb.MetricCPU}}},
		"schedules: has 17 entries":              {Schedules: make([]ebb.Schedule, 17)},
		`schedules[0].days[1]: "Tuesday"`:        scheduled(func(s *ebb.Schedule) { s.Days = []string{"mon", "Tuesday"} }),
		`schedules[0].start: "8:00"`:             scheduled(func(s *ebb.Schedule) { s.Start = "8:00" }),
		`schedules[0].start: "24:00"`:            scheduled(func(s *ebb.Schedule) { s.Start = "24:00" }),
		"schedules[0].end: must differ":          scheduled(func(s *ebb.Schedule) { s.End = s.Start }),
		"schedules[0].time_zone: must name":      scheduled(func(s *ebb.Schedule) { s.TimeZone = "Local" }),
		`schedules[0].time_zone: "Berlin"`:       scheduled(func(s *ebb.Schedule) { s.TimeZone = "Berlin" }),
		"from 1 to max_replica_count (1), not 2": scheduled(func(s *ebb.Schedule) { s.MinReplicaCount = 2 }),
	} {
		if v := s.Validate(); len(v) != 1 || !strings.Contains(v.Err().Error(), want) {
			t.Errorf("got %v, want %q", v, want)
		}
	}
}

func TestDemandAndSchedulesAreHashedByMeaning(t *testing.T) {
	demand := func(d ebb.Demand, idle time.Duration) string {
		return ebb.Scaling{Demand: &d, ScaleToZero: &ebb.ScaleToZero{IdleScaledownPeriod: ebb.Duration(idle)}}.Hash()
	}
	on := func(days ...string) ebb.Schedule {
		return ebb.Schedule{Days: days, Start: "08:00", End: "18:00", TimeZone: "UTC", MinReplicaCount: 1}
	}
	schedules := func(s ...ebb.Schedule) string { return ebb.Scaling{Schedules: s}.Hash() }
	eight := ebb.Demand{Concurrency: 8}
	for name, c := range map[string]struct {
		a, b string
		same bool
	}{
		"written-out defaults":         {demand(eight, 0), demand(eight.WithDefaults(), 0), true},
		"another budget":               {demand(eight, 0), demand(ebb.Demand{Concurrency: 8, MissBudget: 0.02}, 0), false},
		"an hour, which is no default": {demand(eight, 0), demand(eight, ebb.DefaultIdlePeriod), false},
		"another order":                {schedules(on("mon", "tue"), on("sun")), schedules(on("sun"), on("tue", "mon")), true},
		"every day by name":            {schedules(on()), schedules(on(ebb.Weekdays()...)), true},
		"another day":                  {schedules(on("mon")), schedules(on("tue")), false},
	} {
		if (c.a == c.b) != c.same {
			t.Errorf("%s: %s and %s", name, c.a, c.b)
		}
	}
	// Changing this would update every deployment that uses the two.
	if got := (ebb.Scaling{Demand: &eight, Schedules: []ebb.Schedule{on("mon")}}).Hash(); got != "6b3ec5336cca" {
		t.Errorf("the hash is now %s", got)
	}
}

func TestARecordedPageKeepsEverySecondInLittleRoom(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, c := range []struct {
		oneIn, most, bytes int
	}{{1, 127, 620}, {100, 5, 40}, {3, math.MaxUint32, 1500}} {
		var counts [ebb.PageSeconds]uint32
		for i := range counts {
			if random.IntN(c.oneIn) == 0 {
				counts[i] = uint32(random.IntN(c.most))
			}
		}
		var page ebb.RecordingPage
		if page.SetCounts(&counts); page.Counts() != counts || len(page.Arrivals) > c.bytes {
			t.Errorf("%+v: %d bytes read back as %v", c, len(page.Arrivals), page.Counts())
		}
	}
}

package scaling

import (
	"slices"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// timetable finds the schedule in force. Schedules begin and end on the minute, so it looks again only when one turns.
type timetable struct {
	schedules []ebb.Schedule
	hours     []ebb.Hours
	from, to  time.Time
	current   ebb.Schedule // its minimum is 0 if none is in force
}

// update finds the schedule with the highest minimum that is in force now, or will be within lead.
func (t *timetable) update(now time.Time, lead time.Duration, schedules []ebb.Schedule) {
	if !slices.EqualFunc(schedules, t.schedules, ebb.Schedule.Equal) {
		*t = timetable{schedules: schedules}
		for _, s := range schedules {
			hours, _ := s.Hours() // stored settings are valid
			t.hours = append(t.hours, hours)
		}
	}
	if len(schedules) == 0 {
		return
	}
	from, to := now.Truncate(time.Minute), now.Add(lead).Truncate(time.Minute)
	if from.Equal(t.from) && to.Equal(t.to) {
		return
	}
	t.from, t.to, t.current = from, to, ebb.Schedule{}
	for at := from; !at.After(to); at = at.Add(time.Minute) {
		for i, s := range schedules {
			if s.MinReplicaCount > t.current.MinReplicaCount && t.hours[i].Cover(at) {
				t.current = s
			}
		}
	}
}

func (t *timetable) minimum() int { return t.current.MinReplicaCount }

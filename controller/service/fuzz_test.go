package service

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/controller/follow"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

func tailOf(log []string) follow.Tail {
	return func(lines int) (tail ebb.LogTail, _ error) {
		for i := max(len(log)-lines, 0); i < len(log); i++ {
			tail = append(tail, ebb.LogLine{Stamp: uint64(i), Text: log[i]})
		}
		return tail, nil
	}
}

func FuzzAnyLogCursorIsRefusedOrSafeToFollow(f *testing.F) {
	log := []string{"one", "", "three"}
	_, mark, _ := follow.Last(tailOf(log[:2]), 1)
	for _, text := range []string{
		"", "0", "~", "0~", "0~a.", "-zz~a.b.c", "0~a.AAEB__________________8", "0" + strings.Repeat("~a.AAAAAAAAAAAAAAAAAAAAAA", 2*MaxFollowed),
		logCursor{7, map[string]logPlace{"a": {Mark: mark}, "b": {Failing: true}}}.String(),
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		at, err := parseLogCursor(text)
		if err != nil {
			if ebb.CodeOf(err) != ebb.InvalidArgument {
				t.Error(err)
			}
			return
		}
		if back, err := parseLogCursor(at.String()); err != nil || back.failure != at.failure || !maps.Equal(back.places, at.places) || len(at.places) > MaxFollowed {
			t.Errorf("%v is read back as %v: %v", at, back, err)
		}
		for _, place := range at.places {
			lines, next, _, _ := follow.Since(tailOf(log), place.Mark)
			if !strings.HasSuffix(strings.Join(log, "\n"), strings.Join(lines, "\n")) {
				t.Errorf("%+v is followed by %q", place.Mark, lines)
			}
			if more, _, gap, _ := follow.Since(tailOf(append(log[:len(log):len(log)], "four")), next); gap || !slices.Equal(more, []string{"four"}) {
				t.Errorf("the next cursor is followed by %q", more)
			}
		}
	})
}

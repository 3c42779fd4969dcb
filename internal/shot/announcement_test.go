package shot

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

// listed shows each shot as its id and its three moments, as Find gives them.
func listed(timeline *Timeline) string {
	var shots []string
	for each := range timeline.Forward("") {
		s, _, _ := timeline.Find(each.ID)
		moments := []any{s.ID}
		for _, moment := range []*Moment{s.Start, s.Trigger, s.End} {
			text := "-"
			if moment != nil {
				text = second(moment.At)
			}
			moments = append(moments, text)
		}
		shots = append(shots, fmt.Sprintf("%s:%s,%s,%s", moments...))
	}
	return strings.Join(shots, " ")
}

func TestRetriesAndCorrectionsAreTaken(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ name, script, want string }{
		{"a start ends the open shot", "0 A start; 5 B start", "A:0,-,5 B:5,-,-"},
		{"an implied end follows a correction", "0 A start; 5 B start; 6 B start=3", "A:0,-,3 B:3,-,-"},
		{"a start that is retried", "0 A start; 2 A start", "A:0,-,-"},
		{"an end that is retried", "0 A start; 5 A end; 7 A end", "A:0,-,5"},
		{"a trigger that is given again at once", "0 A start; 1 A trigger; 3 A trigger", "A:0,3,-"},
		{"a trigger that comes before its planned time", "0 A start trigger=60; 30 A trigger", "A:0,30,-"},
		{"the same times again, much later", "5 A start=0 trigger=1 end=3; 9 B start; 900 A start=0 trigger=1 end=3", "A:0,1,3 B:9,-,-"},
		{"the known start again, with the end", "0 A start; 50 A start=0 end", "A:0,-,50"},
		{"a corrected start, with the end", "0 A start; 50 A start=1 end", "A:1,-,50"},
		{"each moment corrected", "5 A start=0 trigger=1 end=3; 6 A start=0.5; 7 A trigger=2; 8 A end=4", "A:0.5,2,4"},
		{"all moments moved a little", "5 A start=0 trigger=1 end=3; 6 A start=2 trigger=3 end=5", "A:2,3,5"},
		{"the trigger before the start", "5 A trigger; 6 A start=1", "A:1,5,-"},
		{"the end of a shot that the next has ended", "0 A start; 5 B start; 6 A end=4", "A:0,-,4 B:5,-,-"},
		{"an amendment that says so", "0 A start; 5 B start; 20 A start=10 amend", "B:5,-,- A:10,-,-"},
		{"a shot moved whole", "5 A start=0 trigger=1 end=3; 6 A start=100 trigger=101 end=103 amend", "A:100,101,103"},
	} {
		var d day
		if err := d.play(t, c.script); err != nil || listed(d.timeline()) != c.want {
			t.Errorf("%s: got %s and %v, want %s", c.name, listed(d.timeline()), err, c.want)
		}
	}
}

func TestANumberThatIsUsedAgainIsRefused(t *testing.T) {
	t.Parallel()
	for script, want := range map[string]string{
		"0 A start; 1 B start; 2 A start":                             "was over",
		"0 A start; 1 B start; 2 A start=2":                           "was over",
		"0 A start; 1 A end; 2 A start":                               "was over",
		"0 A trigger; 1 B trigger; 2 A trigger":                       "was over",
		"0 A start; 60 A start":                                       "already started",
		"0 A start; 1 A trigger; 2 A start":                           "already started",
		"0 A trigger; 60 A trigger":                                   "had its trigger",
		"0 A start; 1 A trigger; 60 A start=60":                       "had its trigger",
		"0 A start; 1 A trigger; 60 A start=60 trigger=61":            "had its trigger",
		"0 A start; 1 A end; 60 A end":                                "already ended",
		"5 A start=0 trigger=1 end=3; 9 A start=6 trigger=7 end=8":    "was over",
		"15 A start=10 trigger=11 end=13; 16 A start=0 end=3":         "only started",
		"5 A start; 6 A end=4":                                        "before its start",
		"5 A trigger; 6 A end=4":                                      "before its start",
		"5 A start=0 trigger=1 end=3; 6 A start=10 trigger=11 amend ": "before its start",
	} {
		var d day
		if err := d.play(t, script); !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", script, err, want)
		}
	}
}

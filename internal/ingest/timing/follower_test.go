package timing_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/ingest/ingesttest"
	"github.com/ingestd/ingestd/internal/ingest/timing"
	"github.com/ingestd/ingestd/internal/shot"
)

func TestWhatATimingSystemTellsBecomesShots(t *testing.T) {
	t.Parallel()
	byState := map[string]timing.Signal{
		"start": {From: "state", Is: []string{"ARMED"}}, "trigger": {From: "state", Is: []string{"PULSE"}}, "end": {From: "state", Is: []string{"IDLE", "ABORT"}},
	}
	byNumber := map[string]timing.Signal{"trigger": {From: "fire"}}
	// An update is its second, its source and its value. One in brackets is a present value, and a bar is a restart.
	for name, c := range map[string]struct {
		moments      map[string]timing.Signal
		script, want string
	}{
		"two shots":                  {byState, "(1:n=6) (2:state=IDLE) 10:n=7 11:state=ARMED 12:state=PULSE 13:state=IDLE 20:n=8 21:state=armed 23:state=ABORT", "7 11 12 13, 8 21 - 23"},
		"a state that is repeated":   {byState, "10:n=7 11:state=ARMED 12:state=ARMED 13:state=IDLE 14:state=ABORT", "7 11 - 13"},
		"the number just after":      {byState, "10:n=7 11:state=ARMED 13:state=IDLE 20:state=ARMED 20:n=8", "7 11 - 13, 8 20 - -"},
		"the next number beforehand": {byState, "10:n=7 11:state=ARMED 15:n=8 17:state=IDLE", "7 11 - 17"},
		"a restart within a shot":    {byState, "10:n=7 11:state=ARMED | (11:state=ARMED) (10:n=7) 12:state=PULSE | (10:n=7) (14:state=PULSE) 15:state=IDLE", "7 11 12 15"},
		"a trigger while away":       {byState, "10:n=7 11:state=ARMED | (12:state=PULSE) (10:n=7) 13:state=IDLE", "7 11 12 13"},
		"an end while away":          {byState, "10:n=7 11:state=ARMED | (20:n=8) (13:state=IDLE)", "7 11 - 13"},
		"a whole shot while away":    {byState, "10:n=7 11:state=ARMED | (23:state=IDLE) (20:n=8)", "7 11 - 20"},
		"a number used twice":        {byState, "10:n=7 11:state=ARMED 13:state=IDLE 20:state=ARMED 21:state=IDLE 30:n=8 31:state=ARMED", "7 11 - 13, 8 31 - -"},
		"numbers and triggers":       {byNumber, "10:n=7.0 12:fire=1 13:fire=2 20:n=8 22:fire=3", "7 10 12 20, 8 20 22 -"},
		"the shot before's trigger":  {byNumber, "10:n=7 | (12:fire=1) (20:n=8)", "7 10 12 20, 8 20 - -"},
		"a value with no time":       {byNumber, "(0:n=7) (0:fire=1)", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config := ingesttest.Config(t, "topics: {m.d.a: {class: measurement, key: k, fields: {v: {type: int16}}}}")
			intake := ingesttest.Live(t, config)
			shots := &shot.Registry{Spool: intake.Spool, Bookmarks: intake.Bookmarks, Memory: intake.Memory}
			intake.Timeline, intake.Announce = shots.Timeline, shots.Announce
			topic, err := config.Rules.Topology.Shots("m")
			testenv.Must(t, err)
			for run := range strings.SplitSeq(c.script, "|") {
				f := timing.NewFollower(&timing.Spec{Topic: topic, Number: timing.Signal{From: "n"}, Moments: c.moments}, ingest.FeedContext{Name: "f", Intake: intake})
				for _, word := range strings.Fields(run) {
					u := timing.Update{Old: word[0] == '('}
					_, err := fmt.Sscan(strings.NewReplacer("(", "", ")", "", ":", " ", "=", " ").Replace(word), &u.At, &u.From, &u.Text)
					testenv.Must(t, err)
					u.At *= 1e9
					f.Hear(t.Context(), u)
				}
			}
			var got []string
			for s := range shots.Timeline("m").Forward("") {
				got = append(got, fmt.Sprint(s.ID, " ", secondOf(s.Start), " ", secondOf(s.Trigger), " ", secondOf(s.End)))
			}
			if strings.Join(got, ", ") != c.want {
				t.Errorf("the shots are %q, want %q", got, c.want)
			}
		})
	}
}

func secondOf(m *shot.Moment) string {
	if m == nil {
		return "-"
	}
	return fmt.Sprint(m.At / 1e9)
}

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
	byCounter := map[string]timing.Signal{"start": byState["start"], "trigger": byNumber["trigger"], "end": byState["end"]}
	byMember := map[string]timing.Signal{"start": {From: "m", Member: "is", Is: []string{"ARMED"}}, "end": {From: "m", Member: "is", Is: []string{"IDLE"}}}
	// An update is its second, its source and its value. One in brackets is a present value, a bar is a restart, and ~ is JSON's colon.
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
		"the shot before's trigger":  {byNumber, "(1:fire=0) 10:n=7 | (12:fire=1) (20:n=8)", "7 10 12 20, 8 20 - -"},
		"a counter at a first start": {byCounter, "(1:n=7) (1:fire=0) (1:state=IDLE) 11:state=ARMED 12:fire=1 13:state=IDLE", "7 11 12 13"},
		"an IOC that boots":          {byCounter, "(1:fire=4) 10:n=7 11:state=ARMED | (12:n=7) (12:fire=4) | (13:n=7) (13:fire=0) 14:fire=1", "7 11 14 -"},
		"each trigger just before":   {byNumber, "10:fire=1 10.1:n=7 20:fire=2 20.1:n=8 30:fire=3 30.1:n=9", "7 10 10 20, 8 20 20 30, 9 30 30 -"},
		"a second trigger":           {byCounter, "10:n=7 11:state=ARMED 12:fire=1 13:fire=2 13.2:state=IDLE 13.5:n=8", "7 11 12 13"},
		"one message has it all":     {byMember, `10:m={"n"~6,"is"~"ARMED"} 20:m={"n"~7,"is"~"ARMED"} 21:m={"n"~7,"is"~"IDLE"}`, "6 10 - 20, 7 20 - 21"},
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
			number := timing.Signal{From: "n"}
			if c.moments["start"].Member != "" {
				number = timing.Signal{From: "m", Member: "n"}
			}
			for run := range strings.SplitSeq(c.script, "|") {
				f := timing.NewFollower(&timing.Spec{Topic: topic, Number: number, Moments: c.moments}, ingest.FeedContext{Name: "f", Intake: intake})
				for _, word := range strings.Fields(run) {
					u := timing.Update{Old: word[0] == '('}
					var second float64
					_, err := fmt.Sscan(strings.NewReplacer("(", "", ")", "", ":", " ", "=", " ", "~", ":").Replace(word), &second, &u.From, &u.Text)
					testenv.Must(t, err)
					u.At = int64(second * 1e9)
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

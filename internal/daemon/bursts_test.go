package daemon_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/daemon/daemontest"
)

const (
	pretrigger  = 10
	atTrigger   = "rate: 1000000, anchor: trigger, pretrigger: 10, channels: [{key: M01}]"
	usualShot1  = "start 1; trigger 1; burst 1; end 1; "
	silentShot1 = "start 1; trigger 1; end 1; "
)

// expectDischarge checks that a shot has the burst that holds its number and no other, with the trigger's row at its trigger.
func (c *campaign) expectDischarge(id string, flags ...string) {
	c.T.Helper()
	result := c.succeed(append([]string{"read", "m.d.counts", "--raw", "--shot", id}, flags...)...)
	column := func(name string) []string { return daemontest.Column(c.T, result, name) }
	counts, shots, times, ts := column("counts"), column("shot_id"), column("time"), column("t")
	if len(counts) != burstRows {
		c.T.Errorf("shot %s has %d rows of the bursts %q", id, len(counts), slices.Compact(counts))
		return
	}
	for row := range counts {
		after := int64(row-pretrigger) * 1000
		t, _ := strconv.ParseFloat(ts[row], 64)
		if want := block.FormatTime(c.noted["trigger"+id] + after); counts[row] != id || shots[row] != id || times[row] != want || t != float64(after)/1e9 {
			c.T.Errorf("row %d of shot %s holds %s in shot %s at %s and t=%s, want it at %s", row, id, counts[row], shots[row], times[row], ts[row], want)
			return
		}
	}
}

// unannounced is the script of a discharge whose moments are only noted.
func unannounced(id int) string {
	return fmt.Sprintf("note start%d trigger%[1]d; burst %[1]d; note end%[1]d; ", id)
}

func TestADischargeIsUnderItsOwnShot(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"announced before, during and after": usualShot1 + "start 2; note trigger2; burst 2; trigger 2; end 2; " + unannounced(3) + "announce 3",
		"each announced after its burst":     usualShot1 + unannounced(2) + "announce 2; " + unannounced(3) + "announce 3",
		"each announced a shot late":         unannounced(1) + unannounced(2) + "announce 1; " + unannounced(3) + "announce 2; announce 3",
		"announced backwards, once tiered":   unannounced(1) + unannounced(2) + unannounced(3) + "flush; restart; announce 3; announce 1; announce 2",
		"only triggers, with restarts":       "trigger 1; restart; burst 1; trigger 2; burst 2; restart; trigger 3; burst 3",
		"late and amended triggers": usualShot1 + "start 2; note trigger2; burst 2; end 2; flush; trigger 2; " +
			"start 3; note true; trigger 3; burst 3; note after; end 3; flush; amend 3 after; amend 3 true",
		"a trigger amended past its burst": usualShot1 + "start 2; trigger 2; burst 2; amend 2 after; end 2; start 3; trigger 3; burst 3",
		"uploads after the end":            silentShot1 + "burst 1; start 2; trigger 2; end 2; flush; burst 2; start 3; trigger 3; end 3; restart; burst 3",
		"uploads in the next countdown":    silentShot1 + "start 2; burst 1; trigger 2; end 2; flush; start 3; burst 2; trigger 3; burst 3; end 3",
		"tests between the shots":          usualShot1 + "start 2; trigger 2; burst 2; end 2; burst 77; start 3; burst 78; trigger 3; burst 3; end 3",
	} {
		t.Run(name, func(t *testing.T) {
			c := startCampaign(t, atTrigger)
			c.play(script)
			c.everywhere(func(archive ...string) {
				for _, id := range []string{"1", "2", "3"} {
					c.expectDischarge(id, archive...)
				}
				// The rows that name no shot are those of the tests.
				all := c.succeed(append([]string{"read", "m.d.counts", "--raw"}, archive...)...)
				counts, shots := daemontest.Column(t, all, "counts"), daemontest.Column(t, all, "shot_id")
				for row, value := range counts {
					if shots[row] != value && (shots[row] != "" || len(value) == 1) {
						t.Fatalf("a read of every shot has burst %s in shot %q", value, shots[row])
					}
				}
				if want := strings.Count(script, "burst") * burstRows; len(counts) != want {
					t.Errorf("a read of every shot has %d rows, want %d", len(counts), want)
				}
			})
			c.expectReport("1", "whole")
			c.expectReport("2", "whole")
		})
	}
}

func TestWhereTwoReadingsArePossibleNoneIsPicked(t *testing.T) {
	t.Parallel()
	for name, each := range map[string]struct{ script, doubted, why, remedy string }{
		"a late upload or the next discharge": {
			script: silentShot1 + "start 2; burst 1", doubted: "1 2",
			why: "may be a late upload of shot 1 or the discharge of shot 2", remedy: "trigger 2; burst 2; end 2",
		},
		"a shot that nobody has announced": {
			script: "start 1; trigger 1; burst 1; note start2 trigger2; burst 2", doubted: "1",
			why: "shot 1 has more than one burst", remedy: "announce 2",
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := startCampaign(t, atTrigger)
			c.play("start 9; trigger 9; burst 9; end 9; " + each.script)
			c.everywhere(func(archive ...string) {
				for id := range strings.FieldsSeq(each.doubted) {
					read := append([]string{"read", "m.d.counts", "--shot", id}, archive...)
					c.refuse(each.why, read...)
					if rows := strings.Count(c.succeed(append(read, "--allow-partial")...), "\n") - 1; rows != 0 {
						t.Errorf("a partial read of shot %s has %d rows", id, rows)
					}
					if shown := c.succeed("shot", "show", "m", id); !strings.Contains(shown, "IN DOUBT") || !strings.Contains(shown, each.why) {
						t.Errorf("shot %s is shown as\n%s", id, shown)
					}
					c.succeed("read", "coils", "--shot", id)
				}
				c.expectDischarge("9", archive...)
			})
			c.play(each.remedy)
			c.expectDischarge("1")
			c.expectDischarge("2")
			c.expectReport("1", "whole")
		})
	}
}

func TestALateUploadIsMentionedAndAPlaybackIsNot(t *testing.T) {
	c := startCampaign(t, atTrigger)
	c.play(silentShot1 + "burst 1; start 2; trigger 2; burst 2; end 2")
	c.noted["trigger3"] = time.Now().Add(-2 * time.Hour).UnixNano()
	c.succeed("shot", "trigger", "m", "3", "--at", block.FormatTime(c.noted["trigger3"]))
	c.succeed("shot", "end", "m", "3", "--at", block.FormatTime(c.noted["trigger3"]+int64(time.Second)))
	c.play("burst 3")
	c.everywhere(func(archive ...string) {
		for id, late := range map[string]bool{"1": true, "2": false, "3": false} {
			c.expectDischarge(id, archive...)
			if shown := c.Command("shot", "show", "m", id); shown.Code != 0 || strings.Contains(shown.Stderr, "came after the end") != late {
				t.Errorf("shot %s is shown as %+v", id, shown)
			}
		}
	})
}

func TestAShotNumberIsNotUsedTwice(t *testing.T) {
	c := startCampaign(t, atTrigger)
	for _, id := range []string{"11", "12"} {
		c.succeed("shot", "start", "m", id)
		c.play("trigger " + id + "; burst " + id)
		c.Write("coils,k=a value=" + id)
	}
	listed := c.succeed("shot", "list", "m")
	c.everywhere(func(archive ...string) {
		c.refuse("another discharge under the same number", "shot", "start", "m", "11")
		c.refuse("another discharge under the same number", "shot", "trigger", "m", "11", "--at", c.note("later"))
		c.refuse("before its start", "shot", "end", "m", "12", "--at", c.note("trigger11"), "--amend")
		if now := c.succeed("shot", "list", "m"); now != listed {
			t.Errorf("the shots were\n%sand are\n%s", listed, now)
		}
		c.expectDischarge("11", archive...)
		c.ExpectValues("coils?shot=11", 11, 12)
	})
}

func TestAStreamThatDriftsIsReportedAndKeepsItsOrder(t *testing.T) {
	c := startCampaign(t, "rate: 1000, max_skew: 1s, burst_gap: 1h, channels: [{key: M01}]")
	c.play("start 1")
	conn, began, sent := c.Dial("adc"), time.Now(), 0
	sendDue := func() {
		var rows []byte
		for due := 2 * int(time.Since(began).Milliseconds()); sent < due; sent++ {
			rows = append(rows, sameCounts(sent, 1)...)
		}
		_, err := conn.Write(rows)
		testenv.Must(t, err)
	}
	c.Eventually("a problem with the rate", func() bool {
		sendDue()
		return c.Problem("drift from the declared rate of 1000") != ""
	})
	if status := c.Command("status"); status.Code != 1 || !strings.Contains(status.Stdout, "timing of feed adc") {
		t.Errorf("status gave %+v", status)
	}
	time.Sleep(time.Millisecond) // for rows that come after the finding
	sendDue()
	conn.Close()
	c.Flush()
	c.Restart()
	if shown := c.succeed("shot", "show", "m", "1"); !strings.Contains(shown, "IN DOUBT adc m.d.counts M01: its times are in doubt, since the stream drifted") {
		t.Errorf("the shot is shown as\n%s", shown)
	}
	counts := c.Column("m.d.counts?raw=true&shot=1", "counts")
	for row, value := range counts {
		if value != strconv.Itoa(int(int16(row))) {
			t.Fatalf("row %d holds %s", row, value)
		}
	}
	if len(counts) != sent {
		t.Errorf("%d of %d rows came back", len(counts), sent)
	}
}

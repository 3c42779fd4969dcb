package daemon_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ingestd/ingestd/internal/daemon/daemontest"
)

func TestACorrectionSettlesADoubtThatNoAnnouncementCan(t *testing.T) {
	c := startCampaign(t, atTrigger)
	c.play("start 1; trigger 1; burst 77")
	time.Sleep(time.Millisecond) // which is longer than a burst
	c.play("burst 1; end 1")
	c.refuse("more than one burst", "read", "m.d.counts", "--shot", "1")
	// The window reaches back past the trigger, which is where the discharge is about to be placed.
	times := daemontest.Column(t, c.succeed("read", "m.d.counts"), "time")
	id := strings.TrimSpace(c.succeed("correct", "m.d.counts", "--to", times[burstRows], "--bad", "--why", "a test pulse"))
	c.everywhere(func(archive ...string) {
		c.expectDischarge("1", archive...)
		c.refuse("more than one burst", append([]string{"read", "m.d.counts", "--shot", "1", "--as-recorded"}, archive...)...)
	})
	c.succeed("corrections", "m", "--undo", id, "--why", "it was no test")
	c.refuse("more than one burst", "read", "m.d.counts", "--shot", "1")
}

func TestABurstThatIsGivenToAnotherShotMovesToItsTrigger(t *testing.T) {
	c := startCampaign(t, atTrigger)
	c.play("start 1; trigger 1; burst 2; end 1; flush; start 2; trigger 2; end 2")
	c.succeed("correct", "m.d.counts", "--shot", "1", "--to-shot", "2", "--why", "the recorder was a shot ahead")
	c.everywhere(func(archive ...string) {
		c.expectDischarge("2", archive...)
		around := []string{"read", "m.d.counts", "--from", c.note("trigger2"), "--to", c.note("end2")}
		if rows := len(daemontest.Column(t, c.succeed(append(around, archive...)...), "time")); rows != burstRows-pretrigger {
			t.Errorf("%d rows lie after the trigger of shot 2", rows)
		}
		c.expectReport("1", "missing missing:adc/ missing:adc/M01")
	})
}

func TestAReadAsOfATimeHasTheShotsOfThatTime(t *testing.T) {
	c := startCampaign(t, atTrigger)
	c.play("start 1; note true; trigger 1; burst 1")
	c.Write("coils,k=a value=1")
	c.play("note early")
	c.Write("coils,k=a value=2")
	c.play("end 1")
	var then []string
	reads := [][]string{{"read", "m.d.counts", "--shot", "last"}, {"read", "coils", "--shot", "1"}, {"stats", "coils", "--format", "csv"}}
	for _, read := range reads {
		then = append(then, c.succeed(read...))
	}
	submitted := c.note("submitted")
	c.play("amend 1 true; start 2; trigger 2; burst 2; end 2")
	c.succeed("shot", "end", "m", "1", "--at", c.note("early"))
	c.succeed("correct", "coils", "--gain", "2", "--why", "later")
	c.everywhere(func(archive ...string) {
		for i, read := range reads {
			read = slices.Concat(read[:1], []string{"m.d." + strings.TrimPrefix(read[1], "m.d.")}, read[2:], archive)
			if now, again := c.succeed(read...), c.succeed(append(read, "--as-of", submitted)...); again != then[i] || now == then[i] {
				t.Errorf("%q gave\n%sand now gives\n%sand as of then\n%s", read, then[i], now, again)
			}
		}
		c.refuse("no shot", append([]string{"read", "m.d.counts", "--shot", "2", "--as-of", submitted}, archive...)...)
	})
}

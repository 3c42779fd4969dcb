package daemon_test

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/query/delivery"
)

const twoChannels = "rate: 1000000, anchor: trigger, channels: [{key: M01}, {key: M02}]"

// fire runs a shot with a burst of so many counts, and a sample of each of some coils.
func (c *campaign) fire(id string, counts int, coils ...string) {
	c.T.Helper()
	c.play("start " + id + "; trigger " + id)
	c.upload(sameCounts(1, counts))
	for _, coil := range coils {
		c.Write("coils,k=" + coil + " value=1")
	}
	c.play("end " + id)
}

// expectReport checks a shot's verdict and its faults, as in "missing missing:adc/M01".
func (c *campaign) expectReport(id, want string) {
	c.T.Helper()
	var report delivery.Report
	testenv.Must(c.T, json.Unmarshal([]byte(c.succeed("shot", "show", "m", id, "--json")), &report))
	got := string(report.Verdict)
	for _, fault := range report.Faults {
		got += fmt.Sprintf(" %s:%s/%s", fault.Verdict, fault.Feed, fault.Key)
	}
	if got != want {
		c.T.Errorf("shot %s is %q, want %q: %+v %q", id, got, want, report.Faults, report.Warnings)
	}
	if shown := c.succeed("shot", "show", "m", id); strings.Contains(shown, "Every expected feed and series has delivered") != (want == "whole") {
		c.T.Errorf("shot %s is %q, and shown as\n%s", id, want, shown)
	}
}

func TestAShortSeriesIsNamedWhereverTheVerdictShows(t *testing.T) {
	c := startCampaign(t, twoChannels)
	for _, id := range []string{"1", "2", "3"} {
		c.fire(id, 2*10_000, "PF1")
	}
	c.fire("4", 2*1500, "PF1")
	c.everywhere(func(...string) {
		c.expectReport("3", "whole")
		c.expectReport("last", "short short:adc/M01 short:adc/M02")
	})
	if shown := c.succeed("shot", "show", "m", "4"); !strings.Contains(shown, "SHORT adc m.d.counts M01: it has 1500 samples, and usually has 10000") {
		t.Errorf("the shot is shown as\n%s", shown)
	}
	c.Eventually("the metric", func() bool { return c.Metric(`ingestd_last_shot_verdict{machine="m",verdict="short"}`) == 1 })
	if last := c.Status().LastShots; len(last) != 1 || last[0].ID != "4" || last[0].Verdict != delivery.Short || last[0].Faults != 2 {
		t.Errorf("the status has %+v", last)
	}
}

func TestADeadSeriesIsMissingUntilSomeoneSaysThatItIsGone(t *testing.T) {
	c := startCampaign(t, twoChannels)
	c.fire("1", 20, "PF1", "PF2")
	for id := 2; id <= 11; id++ { // further than a report looks back
		c.fire(fmt.Sprint(id), 20, "PF1")
	}
	c.expectReport("3", "missing missing:http/PF2")
	c.expectReport("11", "missing missing:http/PF2")
	c.refuse("nothing of that name is missing", "shot", "gone", "m", "--topic", "coils", "--key", "PF1", "--why", "a slip")
	c.succeed("shot", "gone", "m", "--topic", "coils", "--key", "PF2", "--why", "it was removed")
	c.fire("12", 20, "PF1")

	// A copy of the cold store alone gives the same verdicts.
	c.Flush()
	c.Stop()
	testenv.Must(t, os.Rename(c.Path("data/cold"), c.Path("cold")))
	testenv.Must(t, os.RemoveAll(c.Path("data")))
	testenv.Must(t, os.CopyFS(c.Path("data/cold"), os.DirFS(c.Path("cold"))))
	c.Start()
	c.AwaitWell()
	c.expectReport("11", "missing missing:http/PF2")
	c.expectReport("12", "whole")
}

func TestACallerWhoMayReadAPartGetsAVerdictOfThatPart(t *testing.T) {
	c := startCampaign(t, twoChannels)
	c.fire("1", 20, "PF1")
	c.fire("2", 0, "PF1")
	c.Configure(fmt.Sprintf(campaignConfig, twoChannels) + `
principals:
  shift: {role: operator, token: all}
  guest: {role: analyst, token: part, topics: [m.d.coils, m.shots]}
`)
	c.Restart()
	c.Token = "all"
	c.expectReport("2", "missing missing:adc/ missing:adc/M01 missing:adc/M02")
	c.Token = "part"
	c.expectReport("2", "hidden")
	if shown := c.succeed("shot", "show", "m", "2"); !strings.Contains(shown, "only a part of the shot") || strings.Contains(shown, "M01") {
		t.Errorf("the shot is shown as\n%s", shown)
	}
	c.refuse("may not", "shot", "gone", "m", "--feed", "adc", "--why", "no right")
}

func TestAnOldShotDoesNotExpectANewChannel(t *testing.T) {
	c := startCampaign(t, twoChannels)
	c.fire("1", 20)
	c.Configure(fmt.Sprintf(campaignConfig, strings.Replace(twoChannels, "]", ", {key: M03}]", 1)))
	c.Restart()
	c.fire("2", 0)
	c.fire("3", 30)
	c.Configure(fmt.Sprintf(campaignConfig, twoChannels))
	c.Reload(t.Context())
	c.fire("4", 20)
	c.everywhere(func(...string) {
		c.expectReport("1", "whole")
		c.expectReport("2", "missing missing:adc/ missing:adc/M01 missing:adc/M02 missing:adc/M03")
		c.expectReport("3", "whole")
		c.expectReport("4", "whole")
	})
}

func TestAShotInAnOutageIsNotCalledMissing(t *testing.T) {
	c := startCampaign(t, twoChannels)
	c.AwaitWell()
	c.Broker.Stop()
	c.AwaitProblem("kafka")
	c.fire("1", 20)
	c.expectReport("1", "pending pending:adc/ pending:adc/M01 pending:adc/M02")
	c.Broker.Start()
	c.AwaitPublished()
	c.AwaitWell()
	c.expectReport("1", "whole")
}

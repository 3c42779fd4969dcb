package shot

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block"
)

// epoch is second 0 of every script.
const epoch = 1_700_000_000 * int64(time.Second)

func seconds(t *testing.T, text string) int64 {
	t.Helper()
	parsed, err := time.ParseDuration(text + "s")
	testenv.Must(t, err)
	return epoch + int64(parsed)
}

// day plays a script, whose steps are parted by semicolons. Each begins with its second:
//
//	10 A start trigger=9.5 amend    announces shot A: a moment without a time is "now"
//	12 burst                        a burst comes
//	14 resumes                      a burst comes whose counter goes on from the last, one second of rows later
type day struct {
	heard  []Shot
	bursts []block.BurstExtent
}

func (d *day) timeline() *Timeline { return TimelineOf(d.heard) }

// play returns the error of the last step, and fails the test for that of any other.
func (d *day) play(t *testing.T, script string) (err error) {
	t.Helper()
	for step := range strings.SplitSeq(script, ";") {
		testenv.Must(t, err)
		words := strings.Fields(step)
		now := seconds(t, words[0])
		if words[1] != "burst" && words[1] != "resumes" {
			err = d.announce(t, now, words[1], words[2:])
			continue
		}
		burst := block.Burst{Arrival: now, Anchor: now}
		if words[1] == "resumes" {
			burst.Resumes, burst.Offset = d.bursts[len(d.bursts)-1].Arrival, int64(time.Second)
		}
		d.bursts = append(d.bursts, block.BurstExtent{Feed: "adc", Burst: *d.timeline().Witness(burst, now)})
	}
	return err
}

func (d *day) announce(t *testing.T, now int64, id string, words []string) error {
	var news Announcement
	for _, word := range words {
		name, text, stated := strings.Cut(word, "=")
		at := now
		if stated {
			at = seconds(t, text)
		}
		switch name {
		case "start":
			news.Start, news.Unstated.Start = &at, !stated
		case "trigger":
			news.Trigger, news.Unstated.Trigger = &at, !stated
		case "end":
			news.End, news.Unstated.End = &at, !stated
		case "amend":
			news.Amend = true
		}
	}
	changes, err := d.timeline().changes(id, news, now)
	d.heard = append(d.heard, changes...)
	return err
}

func second(at int64) string { return strconv.FormatFloat(float64(at-epoch)/1e9, 'f', -1, 64) }

// placed shows each burst as shot@second, as -@second if it has no shot, or as ? and its candidates.
func (d *day) placed() string {
	placements := d.timeline().Join(d.bursts)
	var shown []string
	for _, burst := range d.bursts {
		switch p := placements[IDOf(&burst)]; {
		case p.Doubt != "":
			shown = append(shown, "?"+strings.Join(p.Candidates, ""))
		case p.Shot == "":
			shown = append(shown, "-@"+second(p.Trigger))
		default:
			shown = append(shown, p.Shot+"@"+second(p.Trigger))
		}
	}
	return strings.Join(shown, " ")
}

func TestABurstFindsItsShot(t *testing.T) {
	t.Parallel()
	const (
		whole  = "0 A start; 1 A trigger; 2 burst; 3 A end; "
		silent = "0 A start; 1 A trigger; 3 A end; "
		late   = "0 A start; 3 burst; 4.5 A trigger; 4.6 A end; 16 B start; 19 burst; 20.5 B trigger; 20.6 B end; 32 C start; 35 burst; 36.5 C trigger; 36.6 C end"
	)
	for _, c := range []struct{ name, script, want string }{
		{"the usual order", whole + "10 B start; 11 B trigger; 12 burst; 13 B end", "A@1 B@11"},
		{"no shot at all", "5 burst", "-@5"},
		{"not announced yet", whole + "12 burst", "A@1 -@12"},
		{"announced afterwards", whole + "12 burst; 14 B start=10 trigger=11 end=13; 22 burst; 24 C start=20 trigger=21 end=23", "A@1 B@11 C@21"},
		{"all announced at night, backwards", whole + "12 burst; 22 burst; 9000 C start=20 trigger=21 end=23; 9001 B start=10 trigger=11 end=13", "A@1 B@11 C@21"},
		{"announced afterwards, behind a silent shot", silent + "12 burst; 14 B start=10 trigger=11 end=13", "B@11"},
		{"announced afterwards, by a clock that is ahead", whole + "12 burst; 14 B start=10 trigger=12.01 end=13; 22 burst; 24 C trigger=22.01 end=23", "A@1 B@12.01 C@22.01"},
		{"the trigger is still to be announced", whole + "10 B start; 12 burst", "A@1 B@10"},
		{"a late trigger", whole + "10 B start; 12 burst; 15 B trigger=11.5", "A@1 B@11.5"},
		{"a trigger amended to an earlier time", whole + "50 A trigger=0.5", "A@0.5"},
		{"a trigger amended past the burst", "0 A trigger; 1 burst; 5 A trigger=30", "A@30"},
		{"a machine that announces only starts", "0 A start; 2 burst; 10 B start; 20 C start; 22 burst", "A@0 C@20"},
		{"a silent shot", silent + "10 B start; 11 B trigger; 12 burst", "B@11"},

		{"an upload after the end", silent + "300 burst", "A@1"},
		{"an upload too long after the end", silent + "700 burst", "-@700"},
		{"an upload in the next countdown", silent + "10 B start; 12 burst; 12.5 B trigger; 14 burst", "A@1 B@12.5"},
		{"every upload in the next countdown", silent + "10 B start; 12 burst; 12.5 B trigger; 20 C start; 22 burst; 22.5 C trigger; 23 C end; 30 burst", "A@1 B@12.5 C@22.5"},
		{"an upload long before a trigger that is set ahead", silent + "10 B start trigger=60; 12 burst", "A@1"},
		{"an upload in a countdown that has no trigger yet", silent + "10 B start; 12 burst", "?AB"},
		{"an upload just before a trigger that has no other burst", silent + "10 B start; 12 burst; 12.5 B trigger", "?AB"},
		{"an upload right at a trigger whose own burst is late", silent + "300 B start; 302 burst; 302.01 B trigger; 303 B end; 310 burst", "?AB ?B"},
		{"an upload after the next trigger", silent + "10 B start; 11 B trigger; 12 burst; 13 B end; 20 burst", "?AB ?B"},

		{"a test after the end", whole + "20 burst", "A@1 -@20"},
		{"a test in the countdown", whole + "10 B start; 12 burst; 20 B trigger; 21 burst", "A@1 -@12 B@20"},
		{"a test just before the trigger", "0 A start; 1 burst; 1.1 A trigger; 2 burst; 3 A end", "-@1 A@1.1"},
		{"two tests just before the trigger", "0.5 burst; 0.6 A start; 1 burst; 1.1 A trigger; 2 burst; 3 A end", "-@0.5 -@1 A@1.1"},
		{"only a test in the countdown", "0 A start; 1 burst; 20 A trigger", "?A"},
		{"just before the trigger, and again after the end", whole + "10 B start; 12 burst; 13 B trigger=12.01 end; 20 burst", "A@1 ?B ?B"},
		{"two bursts in one shot", "0 A start; 1 A trigger; 2 burst; 5 burst; 9 A end", "?A ?A"},
		{"two bursts, and the end corrected", "0 A start; 1 A trigger; 2 burst; 5 burst; 9 A end; 10 A end=4", "A@1 -@5"},
		{"two bursts, and the missing shot announced", "0 A trigger; 2 burst; 5 burst; 9 B trigger=4", "A@0 B@4"},
		{"a shot that is triggered twice", "0 A start; 1 A trigger; 1.5 burst; 2 A trigger; 2.5 burst; 3 A end", "?A ?A"},
		{"a test long after a shot that has no end", "0 A trigger; 1 burst; 4000 burst", "A@0 -@4000"},

		{"every trigger is given late", late, "?A ?AB ?BC"},
		{"the same, and then a usual shot", late + "; 60 D start; 61 D trigger; 62 burst", "?A ?AB ?BC D@61"},
		{"the same, and then a test", late + "; 50 burst", "?A ?AB ?BC ?C"},
		{"the same, and corrected", late + "; 50 A trigger=3; 51 B trigger=19; 52 C trigger=35", "A@3 B@19 C@35"},
		{"a late trigger behind a silent shot", silent + "10 B start; 12 burst; 15 B trigger end", "?AB"},
		{"a late trigger, and a counter that runs on", whole + "10 B start; 12 resumes; 15 B trigger end", "A@1 ?AB"},
		{"a clock that is seconds ahead", "3 burst; 4 A start=1 trigger=4.5 end=5; 19 burst; 20 B start=17 trigger=20.5 end=21", "?A ?AB"},
		{"the same, with no countdown", whole + "12 burst; 13 B trigger=13.5 end=14; 22 burst; 23 C trigger=23.5 end=24", "A@1 ?B ?BC"},
		{"quick shots by a clock that is ahead", "0 burst; 0.8 A start=0.3 trigger=0.3 end=0.7; 2 burst; 2.8 B start=2.3 trigger=2.3 end=2.7; 4 burst; 4.8 C start=4.3 trigger=4.3 end=4.7", "A@0.3 B@2.3 C@4.3"},
		{"quick shots, each burst nearer to the trigger before", "0 burst; 2 burst; 4 burst; 9 A trigger=1.5; 9 B trigger=3.5; 9 C trigger=5.5", "?A ?AB ?BC"},
		{"the same, with less than a second between", "0 burst; 1 burst; 2 burst; 9 A trigger=0.6; 9 B trigger=1.6; 9 C trigger=2.6", "?A ?BA ?BC"},
		{"a test, and then quick shots up to a silent one", "0 A start; 1 burst; 4 A trigger; 4.1 burst; 6 B trigger; 6.1 burst; 8 C trigger", "-@1 A@4 B@6"},
		{"quick shots, the last of them silent", "0 A trigger; 0.1 burst; 0.5 B trigger; 0.6 burst; 1 C trigger", "A@0 B@0.5"},
		{"a slow recorder whose last upload is due", "0 A trigger; 1 A end; 10 burst; 15 B trigger; 16 B end; 25 burst; 30 C trigger", "A@0 B@15"},
		{"a test and an upload in the next countdown", silent + "10 B start; 12 burst; 15 burst; 20 B trigger; 21 burst", "?A ?A B@20"},
		{"a test and an upload after the end", silent + "12 burst; 15 burst", "?A ?A"},
		{"the same, and the end corrected", silent + "12 burst; 15 burst; 16 A end=13", "A@1 -@15"},

		{"a stall", "0 A trigger; 1 burst; 4 resumes; 7 resumes", "A@0 A@1 A@2"},
		{"a stall without a shot", "1 burst; 9 resumes", "-@1 -@9"},
		{"a counter that runs on into the next shot", whole + "10 B start; 11 B trigger; 12 resumes", "A@1 B@11"},
		{"the same, announced afterwards", whole + "12 resumes; 14 B start=10 trigger=11 end=13", "A@1 B@11"},
		{"the same, by a clock that is ahead", whole + "12 resumes; 14 B start=10 trigger=12.01 end=13", "A@1 B@12.01"},
		{"a stall into a countdown that has no trigger yet", whole + "4 B start; 5 resumes", "A@1 ?AB"},
		{"a stall into the next countdown", whole + "4 B start; 5 resumes; 5.9 B trigger; 7 burst", "A@1 A@2 B@5.9"},

		{"a recording played back", "9000 A start=0 trigger=1 end=3; 9001 burst", "A@1"},
		{"a recording whose end is announced after it", "9000 A start=0; 9001 burst; 9002 A end=3", "A@0"},
		{"recordings played back", "9000 A trigger=1; 9001 burst; 9002 B trigger=11; 9003 burst; 9004 resumes; 9005 C trigger=21", "A@1 B@11 B@12"},
		{"recent recordings played back", "60 A trigger=1; 61 burst; 62 B trigger=11; 63 burst; 64 C trigger=21; 65 burst", "A@1 B@11 C@21"},
		{"recent recordings, the last of them silent", "60 A trigger=1; 61 burst; 62 B trigger=11; 63 burst; 64 C trigger=21", "A@1 B@11"},
		{"a recording played back after a usual shot", whole + "5 P start=-7200 trigger=-7199 end=-7198; 5.1 burst; 10 B trigger; 11 burst", "A@1 P@-7199 B@10"},
		{"a recording played back after a silent shot", silent + "5 P start=-7200 trigger=-7199 end=-7198; 5.1 burst", "?PA"},
		{"a recording played back in a countdown", whole + "4 B start; 5 P trigger=-7199 end=-7198; 5.1 burst; 10 B trigger; 11 burst", "A@1 ?P B@10"},
		{"recordings played back, the newest first", "9000 B trigger=11 end=12; 9001 burst; 9002 A trigger=1 end=2; 9003 burst", "B@11 A@1"},
		{"an old shot announced, and then a late one", whole + "5 P trigger=-7199 end=-7198; 12 burst; 14 B start=10 trigger=11 end=13", "A@1 B@11"},
		{"an old shot amended before a burst", whole + "10 B trigger; 11 A trigger=1.5; 12 burst", "A@1.5 B@10"},
		{"a playback, or an announcement that lags", "11.5 A trigger=1; 12 burst; 20 B trigger=11", "?AB"},
	} {
		var d day
		testenv.Must(t, d.play(t, c.script))
		if got := d.placed(); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestFeedsAreJoinedApartAndRepeatsCountOnce(t *testing.T) {
	t.Parallel()
	var d day
	testenv.Must(t, d.play(t, "0 A start; 5 A trigger; 5.5 burst"))
	other, firstBlock := d.bursts[0], d.bursts[0]
	other.Feed = "camera"
	d.bursts[0].Arrival = seconds(t, "1") // its rows before the trigger came as they were taken
	firstBlock.Burst = block.Burst{Arrival: d.bursts[0].Arrival, Anchor: d.bursts[0].Anchor}
	d.bursts = append(d.bursts, other, firstBlock)
	for range 2 {
		if got := d.placed(); got != "A@5 A@5 A@5" {
			t.Errorf("got %s", got)
		}
		slices.Reverse(d.bursts)
	}
}

func TestTheRestOfABurstThatIsNotStoredIsInDoubt(t *testing.T) {
	t.Parallel()
	var d day
	testenv.Must(t, d.play(t, "0 A trigger; 1 burst; 4 resumes"))
	d.bursts = d.bursts[1:]
	if got := d.placed(); got != "?A" {
		t.Errorf("got %s", got)
	}
}

func TestABurstOfTheFirstFormatKeepsItsShot(t *testing.T) {
	t.Parallel()
	var d day
	testenv.Must(t, d.play(t, "0 A trigger=2; 10 B trigger=15"))
	for _, stored := range []string{"A 1", "B 10", "B 15", "forgotten 20"} {
		id, at, _ := strings.Cut(stored, " ")
		burst, _ := block.BurstOf(&block.Series{Feed: "adc", Shot: id, Trigger: seconds(t, at)})
		d.bursts = append(d.bursts, burst)
	}
	if got := d.placed(); got != "A@2 B@10 B@15 forgotten@20" {
		t.Errorf("got %s", got)
	}
}

func TestADoubtNamesTheFeedTheShotsAndARemedy(t *testing.T) {
	t.Parallel()
	var d day
	testenv.Must(t, d.play(t, "0 A trigger; 10 B start; 12 burst"))
	want := fmt.Sprintf("feed adc: the burst that came at %s may be a late upload of shot A or the discharge of shot B: announce or correct the trigger of shot B",
		block.FormatTime(seconds(t, "12")))
	if got := d.timeline().Join(d.bursts)[IDOf(&d.bursts[0])].Doubt; got != want {
		t.Errorf("got %q", got)
	}
}

func TestOnlyAnUploadAfterTheEndIsMarkedLate(t *testing.T) {
	t.Parallel()
	var d day
	testenv.Must(t, d.play(t, "0 A trigger; 1 burst; 2 A end; 20 B trigger; 21 B end; 25 burst; 30 P trigger=-7199 end=-7198; 31 burst"))
	placements := d.timeline().Join(d.bursts)
	for i, want := range []bool{false, true, false} {
		if got := placements[IDOf(&d.bursts[i])]; got.Shot == "" || got.Late != want {
			t.Errorf("burst %d: got %+v", i, got)
		}
	}
}

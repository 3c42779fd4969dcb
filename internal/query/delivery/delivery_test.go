package delivery_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ingestd/ingestd/internal/archive/coldindex"
	"github.com/ingestd/ingestd/internal/archive/loss"
	"github.com/ingestd/ingestd/internal/archive/notes"
	"github.com/ingestd/ingestd/internal/base/jsonfile"
	"github.com/ingestd/ingestd/internal/base/metrics"
	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/ingest/ingesttest"
	"github.com/ingestd/ingestd/internal/query"
	"github.com/ingestd/ingestd/internal/query/delivery"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/topology"
)

const (
	mirnov, coils, flux = "m.diag.mirnov", "m.diag.coils", "m.diag.flux"
	topics              = `
topics:
  m.diag.mirnov: {class: measurement, key: coil_id, counts: {type: int16}}
  m.diag.coils: {class: measurement, key: coil_id, fields: {value: {type: float64}}}
  m.diag.flux: {class: measurement, key: shot_id, labels: [detector], fields: {value: {type: float64}}}
`
)

// lab is a machine whose samples are only counts, for use inside a synctest bubble.
type lab struct {
	*delivery.Reporter
	t                *testing.T
	heard            []shot.Shot
	shots            *shot.Timeline
	announced, fired int
	tallies          map[string][]*query.Tally // by topic
	lacks            map[string][]loss.Lack    // by topic and shot
	// counted is how many shots the queries have named.
	counted int
}

func inLab(t *testing.T, test func(l *lab)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		l := &lab{t: t, tallies: map[string][]*query.Tally{}, lacks: map[string][]loss.Lack{}}
		declared := ingesttest.Config(t, topics).Rules.Topology
		book, err := notes.Open("", nil)
		testenv.Must(t, err)
		l.Reporter = &delivery.Reporter{
			Tally: l.tally, Notes: book, Bookmarks: jsonfile.Folder(t.TempDir()), Metrics: metrics.New(), Settling: time.Second,
			Shots:    func(_ context.Context, machine string) (*shot.Timeline, error) { return l.timeline(machine), nil },
			Topology: func() *topology.Topology { return declared },
			Accepted: func() int64 { return 0 },
		}
		test(l)
	})
}

// timeline returns the same one for as long as nothing is announced, as a registry does.
func (l *lab) timeline(string) *shot.Timeline {
	if l.shots == nil || l.announced != len(l.heard) {
		l.shots, l.announced = shot.TimelineOf(l.heard), len(l.heard)
	}
	return l.shots
}

func (l *lab) tally(_ context.Context, q query.Query, _ bool) (found []*query.Tally, doubts query.Doubts, err error) {
	l.counted += len(q.Shots)
	for _, t := range l.tallies[q.Topic.Name] {
		if slices.Contains(q.Shots, t.Shot) {
			found = append(found, t)
		}
	}
	for _, id := range q.Shots {
		doubts.Lacks = append(doubts.Lacks, l.lacks[q.Topic.Name+id]...)
	}
	return found, doubts, nil
}

// declare gives the daemon a digitizer with some channels.
func (l *lab) declare(channels ...coldindex.SeriesName) {
	adc := delivery.Declared{Feed: "adc", Machines: []string{"m"}, Channels: map[string][]coldindex.SeriesName{mirnov: channels}}
	_, err := delivery.Declare(l.Notes, "daemon", []delivery.Declared{adc})
	testenv.Must(l.t, err)
	time.Sleep(time.Second)
}

func now() *shot.Moment {
	return &shot.Moment{At: time.Now().UnixNano(), Announced: time.Now().UnixNano()}
}

// open starts the next shot, and gives it series such as "PF1=100". An M is a short burst of the digitizer, a
// PF is a coil that runs through a shot of the given length, and anything else is a detector of the flux.
func (l *lab) open(length time.Duration, series ...string) string {
	l.fired++
	id := strconv.Itoa(l.fired)
	l.heard = append(l.heard, shot.Shot{ID: id, Start: now()})
	for _, each := range series {
		key, count, _ := strings.Cut(each, "=")
		topic, feed, name, span := flux, "http", id+"\x00detector="+key, time.Millisecond
		if strings.HasPrefix(key, "M") {
			topic, feed, name = mirnov, "adc", key
		} else if strings.HasPrefix(key, "PF") {
			topic, feed, name, span = coils, "lines", key, length*98/100
		}
		t := query.NewTally(coldindex.SeriesName(name))
		t.Shot, t.Feed, t.First, t.Last = id, feed, now().At, now().At+int64(span)
		t.Count, _ = strconv.ParseInt(count, 10, 64)
		l.tallies[topic] = append(l.tallies[topic], t)
	}
	time.Sleep(length)
	return id
}

func (l *lab) end() { l.heard = append(l.heard, shot.Shot{ID: strconv.Itoa(l.fired), End: now()}) }

func (l *lab) fireFor(length time.Duration, series ...string) string {
	id := l.open(length, series...)
	l.end()
	time.Sleep(time.Minute)
	return id
}

func (l *lab) fire(series ...string) string { return l.fireFor(10*time.Second, series...) }

func all(*topology.Topic) bool { return true }

func (l *lab) report(id string, visible delivery.Visible) *delivery.Report {
	l.t.Helper()
	report, err := l.Report(l.t.Context(), "m", id, visible)
	testenv.Must(l.t, err)
	return report
}

// brief shows a report as its verdict and its faults.
func brief(report *delivery.Report) string {
	words := []string{string(report.Verdict)}
	for _, fault := range report.Faults {
		words = append(words, fmt.Sprintf("%s:%s/%s%s", fault.Verdict, fault.Feed, fault.Key, fault.Labels["detector"]))
	}
	return strings.Join(words, " ")
}

func (l *lab) want(id, want string) {
	l.t.Helper()
	if got := brief(l.report(id, all)); got != want {
		l.t.Errorf("shot %s is %q, want %q", id, got, want)
	}
}

func TestASeriesIsShortAgainstItsUsualCount(t *testing.T) {
	inLab(t, func(l *lab) {
		for range 4 {
			l.want(l.fire("M1=10000", "PF1=1000", "diamond=3"), "whole")
		}
		l.want(l.fire("M1=1500", "PF1=1000", "diamond=1"), "short short:adc/M1")
		l.want(l.fire("M1=9000", "PF1=400", "diamond=3"), "short short:lines/PF1")
		l.want(l.fireFor(time.Second, "M1=10000", "PF1=100", "diamond=3"), "whole")
		l.want(l.fireFor(time.Second, "M1=1000", "PF1=100", "diamond=3"), "short short:adc/M1")
		l.want(l.fireFor(100*time.Second, "M1=10000", "PF1=10000", "diamond=3"), "whole")
		l.want(l.fireFor(100*time.Second, "M1=10000", "PF1=1100", "diamond=3"), "short short:lines/PF1")
		if why := l.report("5", all).Faults[0].Why; why != "it has 1500 samples, and usually has 10000" {
			l.t.Errorf("the reason is %q", why)
		}
	})
}

func TestHowShortIsShort(t *testing.T) {
	t.Parallel()
	// A shot is its length in seconds, and the count of a series that runs through it.
	for name, c := range map[string]struct{ shots, want string }{
		"a fixed count, cut short":            {"10:1000 10:1000 10:700", "short"},
		"a fixed count, nearly whole":         {"10:1000 10:1000 10:900", "whole"},
		"a count that varies":                 {"10:1000 10:800 10:900 10:500", "whole"},
		"the same, under a half":              {"10:1000 10:800 10:900 10:400", "short"},
		"a stream in a shorter shot":          {"10:1000 10:1000 1:100", "whole"},
		"a record that fills its shots":       {"10:1000 11:1000 30:990", "whole"},
		"the same, in a shot that ends early": {"10:1000 11:1000 2:150", "short"},
		"the same, after only one shot":       {"10:1000 30:1000", "whole"},
	} {
		t.Run(name, func(t *testing.T) {
			inLab(t, func(l *lab) {
				for each := range strings.FieldsSeq(c.shots) {
					seconds, count, _ := strings.Cut(each, ":")
					length, _ := time.ParseDuration(seconds + "s")
					l.fireFor(length, "PF1="+count)
				}
				if got := l.report("last", all); string(got.Verdict) != c.want {
					t.Errorf("got %q, want %s", brief(got), c.want)
				}
			})
		})
	}
}

func TestADeadSeriesStaysMissingUntilItIsBackOrGone(t *testing.T) {
	inLab(t, func(l *lab) {
		l.fire("PF1=10")
		l.fire("PF1=10", "PF2=10", "diamond=10")
		for range 30 {
			l.fire("PF1=10")
		}
		for _, id := range []string{"32", "3", "4", "20"} {
			l.want(id, "missing missing:http/"+id+"diamond missing:lines/PF2")
		}
		l.want("1", "whole")
		l.want(l.fire("PF1=10", "diamond=10"), "missing missing:lines/PF2")

		gone := delivery.Gone{Machine: "m", Topic: coils, Key: "PF1"}
		if _, err := l.MarkGone(l.t.Context(), gone, "shift", "a slip", all); !errors.Is(err, query.ErrNotFound) {
			l.t.Errorf("a series that delivers is said to be gone: %v", err)
		}
		gone.Key = "PF2"
		if faults, err := l.MarkGone(l.t.Context(), gone, "shift", "removed", all); err != nil || len(faults) != 1 {
			l.t.Fatalf("got %v and %v", faults, err)
		}
		l.want(l.fire("PF1=10", "diamond=10"), "whole")
		l.want("33", "missing missing:lines/PF2")

		l.fire("PF1=10", "PF2=10", "diamond=10")
		for range 20 {
			l.want(l.fire("PF1=10", "diamond=10"), "missing missing:lines/PF2")
		}
	})
}

func TestTheCostOfAReportIsBounded(t *testing.T) {
	inLab(t, func(l *lab) {
		l.fire("PF1=10", "PF2=10")
		for range 600 {
			l.fire("PF1=10")
		}
		for range 2 {
			l.counted = 0
			if report := l.report("last", all); !report.Uncertain || l.counted > 3*300 {
				l.t.Errorf("a first report counted %d shots, and is %q", l.counted, brief(report))
			}
		}
		l.report("last", all)
		l.counted = 0
		if report := l.report("last", all); report.Uncertain || brief(report) != "missing missing:lines/PF2" || l.counted != 3*9 {
			l.t.Errorf("a later report counted %d shots, and is %q", l.counted, brief(report))
		}
	})
}

func TestAShotIsJudgedByTheConfigOfItsTime(t *testing.T) {
	inLab(t, func(l *lab) {
		beforeNotes := []string{l.fire("M1=10", "M2=10"), l.fire("M1=10")}
		l.declare("M1", "M2", "M3")
		l.want(beforeNotes[0], "whole")
		l.want(beforeNotes[1], "missing missing:adc/M2")
		third := l.fire("M1=10", "M2=10", "M3=10")
		l.declare("M1", "M2", "M3")
		l.declare("M1", "M3", "M4")
		if count := len(l.Notes.Of(notes.Expected)); count != 2 {
			l.t.Errorf("there are %d notes of two configs", count)
		}
		l.want(third, "whole")
		l.want(l.fire("M1=10", "M3=10"), "missing missing:adc/M4")
		l.want(l.fire(), "missing missing:adc/ missing:adc/M1 missing:adc/M3 missing:adc/M4")
		_, err := l.MarkGone(l.t.Context(), delivery.Gone{Machine: "m", Feed: "adc"}, "shift", "sent for repair", all)
		testenv.Must(l.t, err)
		l.want(l.fire(), "whole")
	})
}

func TestACallerWhoSeesAPartIsToldSo(t *testing.T) {
	inLab(t, func(l *lab) {
		l.declare("M1")
		l.fire("M1=10", "PF1=10", "PF2=10")
		only := func(name string) delivery.Visible { return func(t *topology.Topic) bool { return t.Name == name } }
		silent := l.fire("PF1=10", "PF2=10")
		report := l.report(silent, only(coils))
		if brief(report) != "hidden" || !report.Uncertain || len(report.HiddenTopics) != 2 || report.Feeds[0] != (delivery.Feed{Name: "adc", Verdict: delivery.Hidden}) {
			l.t.Errorf("got %+v", report)
		}
		if got := brief(l.report(silent, only(mirnov))); got != "missing missing:adc/ missing:adc/M1" {
			l.t.Errorf("a caller who sees the digitizer gets %q", got)
		}
		if got := brief(l.report(l.fire("PF1=10"), only(coils))); got != "missing missing:lines/PF2" {
			l.t.Errorf("a caller who sees the coils gets %q", got)
		}
		if _, err := l.MarkGone(l.t.Context(), delivery.Gone{Machine: "m", Feed: "lines"}, "guest", "why", only(coils)); !errors.Is(err, query.ErrInvalid) {
			l.t.Errorf("a whole feed is said to be gone by a caller who has one topic: %v", err)
		}
	})
}

func TestWhatMayStillArriveIsNotMissing(t *testing.T) {
	inLab(t, func(l *lab) {
		l.fire("PF1=10", "PF2=10")
		id := l.open(10*time.Second, "PF1=10")
		l.want(id, "pending pending:lines/PF2")
		l.end()
		ended := time.Now()
		l.want(id, "missing missing:lines/PF2")
		if waited := time.Since(ended); waited != l.Settling {
			l.t.Errorf("the report waited %s for the shot to settle", waited)
		}
		l.Settling = time.Minute
		l.want(id, "pending pending:lines/PF2")
		l.want(l.open(time.Second, "PF1=10", "PF2=10"), "pending")
	})
}

func TestALackCloudsOnlyWhatItTouches(t *testing.T) {
	inLab(t, func(l *lab) {
		l.declare("M1")
		l.fire("M1=10", "PF1=10", "PF2=10")
		pf1 := block.Extent{Keys: block.Names{List: []string{"PF1"}}, Times: block.SpanOf(0, 1)}
		burst := block.Extent{Keys: block.Names{List: []string{"M1"}}, Bursts: []block.BurstExtent{{Feed: "adc"}}}

		id := l.fire("M1=10")
		l.lacks[coils+id] = []loss.Lack{{Cause: loss.Pending, Text: "Kafka is away", Extent: pf1}}
		l.want(id, "missing pending:lines/PF1 missing:lines/PF2")
		l.want(l.fire("M1=10", "PF1=10", "PF2=10"), "pending") // the shot before may have had more
		l.lacks[coils+id] = []loss.Lack{{Cause: loss.Lost, Text: "a gap", Extent: pf1}}
		l.want(id, "missing in_doubt:/ in_doubt:lines/PF1 missing:lines/PF2")

		id = l.fire("PF1=10", "PF2=10")
		l.lacks[mirnov+id] = []loss.Lack{{Cause: loss.Ambiguous, Text: "two readings", Extent: burst}}
		l.want(id, "in_doubt in_doubt:adc/ in_doubt:adc/ in_doubt:adc/M1")

		id = l.fire("M1=10", "PF1=10", "PF2=10")
		l.tallies[mirnov][len(l.tallies[mirnov])-1].Timing = block.Stalled
		l.want(id, "in_doubt in_doubt:adc/M1")
	})
}

func TestABurstAfterTheEndIsMentionedAndFailsNothing(t *testing.T) {
	inLab(t, func(l *lab) {
		l.declare("M1", "M2")
		onTime, late := l.fire("M1=10", "M2=10"), l.fire("M1=10", "M2=10")
		for _, each := range l.tallies[mirnov] {
			each.Late = each.Shot == late
		}
		l.want(late, "whole")
		if got := l.report(late, all).Warnings; len(got) != 1 || !strings.Contains(got[0], "feed adc: its only burst came after the end") {
			t.Errorf("got %q", got)
		}
		if got := l.report(onTime, all).Warnings; len(got) != 0 {
			t.Errorf("got %q", got)
		}
	})
}

func TestAShotThatNobodyKnowsIsNotFound(t *testing.T) {
	inLab(t, func(l *lab) {
		l.declare("M1")
		l.fire("M1=10")
		if _, err := l.Report(l.t.Context(), "m", "2", all); !errors.Is(err, query.ErrNotFound) {
			l.t.Errorf("got %v", err)
		}
	})
}

func TestTheLastShotsVerdictIsKeptUp(t *testing.T) {
	inLab(t, func(l *lab) {
		watch := func(busy bool, want string) {
			l.t.Helper()
			time.Sleep(20 * time.Second)
			l.Watch(l.t.Context(), l.timeline, busy)
			got := ""
			for _, last := range l.LastShots() {
				got = fmt.Sprint(last.ID, " ", last.Verdict, " ", metrics.By(l.Metrics.LastShot, "verdict")[string(last.Verdict)])
			}
			if got != want {
				l.t.Errorf("got %q, want %q", got, want)
			}
		}
		l.declare("M1")
		l.open(time.Second, "M1=10")
		watch(false, "")
		l.end()
		watch(true, "1 pending 1")
		watch(false, "1 whole 1")
		l.counted = 0
		watch(false, "1 whole 1")
		if l.counted > 0 {
			l.t.Error("a whole shot was counted again, though nothing had changed")
		}
		l.fire("M1=10")
		upload := l.tallies[mirnov]
		l.tallies[mirnov] = upload[:1]
		watch(false, "2 missing 1")
		l.tallies[mirnov] = upload
		watch(false, "2 whole 1")
		l.report(l.fire(), all)
		l.report("1", all)
		if last := l.LastShots()[0]; last.ID != "3" || last.Verdict != delivery.Missing {
			l.t.Errorf("after a report on the last shot, the status has %+v", last)
		}
	})
}

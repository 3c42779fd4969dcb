package delivery

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/ingestd/ingestd/internal/archive/loss"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/query"
	"github.com/ingestd/ingestd/internal/shot"
)

// NotKnown is the reason of a fault whose samples may only be out of reach.
const NotKnown = "not known yet, since not all samples could be looked at"

var timingDoubts = map[string]string{
	block.Drifted: "its times are in doubt, since the stream drifted from its declared rate or from its clock",
	block.Stalled: "its times may be late, since the stream stalled and then delivered a backlog",
}

// judgement is a report in the making.
type judgement struct {
	Report
	announced shot.Shot
	// endedLast is set if no later shot of the machine has ended.
	endedLast bool
	length    float64
	// unsettled is how long samples may still take to arrive, and awaited is set if some are waited for.
	unsettled time.Duration
	awaited   bool
	// unseen, if set, says why some samples could not be looked at.
	unseen string
	// absent has the faults of the feeds and series that have no samples at all.
	absent []absence
	// lacks has those of every topic.
	lacks []loss.Lack
}

type absence struct {
	Fault
	id seriesID
}

func newJudgement(announced shot.Shot, window shot.Span, settling time.Duration) *judgement {
	return &judgement{
		Report: Report{
			Shot: ShowShot(announced), Verdict: Whole,
			Feeds: []Feed{}, Series: []Series{}, Faults: []Fault{}, Warnings: []string{}, HiddenTopics: []string{},
		},
		announced: announced, length: lengthOf(window), unsettled: unsettledFor(announced, window, settling),
	}
}

func (j *judgement) cannotSee(why string) {
	j.unseen, j.Uncertain = why, true
	j.warn(why)
}

// moment returns the time at which the expectations that count for the shot held.
func (j *judgement) moment(expected *expectations, counted []*topicCount) int64 {
	if j.announced.Zero() == nil && j.announced.End == nil { // only its samples name it
		first := int64(math.MaxInt64)
		for _, c := range counted {
			for _, t := range c.tallies {
				first = min(first, t.First)
			}
		}
		return first
	}
	at := timeOf(j.announced)
	if first := expected.sinceFirst(math.MinInt64); j.announced.FirstAnnounced() >= first {
		return max(at, first) // it is played back into a daemon that did not run at its time
	}
	return at
}

// weigh sets what the topics have against what was expected of them.
func (j *judgement) weigh(expected *expectations, counted []*topicCount) {
	at := j.moment(expected, counted)
	declared := expected.declaredAt(at)
	var recent []sighting
	for _, c := range counted {
		for _, each := range c.earlier {
			recent = append(recent, each.sighting)
		}
	}
	seen := map[seriesID]sighting{}
	if j.announced.Zero() != nil {
		seen = expected.seenBy(timeOf(j.announced), recent)
	}
	for _, c := range counted {
		j.noteLacks(c)
		present := j.weighPresent(c)
		wanted := map[seriesID]Fault{}
		for id, last := range seen {
			wanted[id] = Fault{Feed: last.Feed, Why: lastSeen(last)}
		}
		for id, feed := range declared.channels {
			if !expected.saidGone(feed, id, math.MinInt64, at) {
				wanted[id] = Fault{Feed: feed, Why: "it is a channel of the feed, and has no samples"}
			}
		}
		maps.DeleteFunc(wanted, func(id seriesID, _ Fault) bool { return id.Topic != c.topic.Name || present[id] > 0 })
		for _, id := range slices.SortedFunc(maps.Keys(wanted), func(a, b seriesID) int { return cmp.Compare(a.Name, b.Name) }) {
			j.noteAbsent(c, id, wanted[id])
		}
	}
	j.weighFeeds(expected, declared, at)
	j.conclude()
}

func lastSeen(last sighting) string {
	if last.count == 0 {
		return fmt.Sprintf("it has had no samples for over %d shots, and had some in shot %s", lookBack, last.shot)
	}
	return fmt.Sprintf("it has no samples, and had %d in shot %s", last.count, last.shot)
}

// noteLacks makes a fault of each reason that a read of the topic would fail, or would pass over a gap.
func (j *judgement) noteLacks(c *topicCount) {
	for _, warning := range c.Warnings {
		j.warn(warning)
	}
	for _, lost := range c.Accepted {
		c.Lacks = append(c.Lacks, loss.Lack{Cause: loss.Lost, Text: "a gap that has been accepted: " + lost.String(), Extent: lost.Extent})
	}
	for _, lack := range c.Lacks {
		if lack.Cause == loss.Pending {
			j.cannotSee(lack.Text)
			continue
		}
		fault := Fault{Topic: c.topic.Name, Verdict: InDoubt, Why: lack.Text}
		if lack.Cause == loss.Ambiguous && len(lack.Extent.Bursts) > 0 {
			fault.Feed = lack.Extent.Bursts[0].Feed
		}
		j.Faults, j.Uncertain = append(j.Faults, fault), true
	}
	j.lacks = append(j.lacks, c.Lacks...)
}

// clouded returns the verdict that some lacks leave of a feed's series, or of the whole feed for no key. It is Whole if none touches that.
func clouded(lacks []loss.Lack, feed, key string) Verdict {
	verdict := Whole
	for _, lack := range lacks {
		extent := &lack.Extent
		ofFeed := extent.Times.Set || slices.ContainsFunc(extent.Bursts, func(b block.BurstExtent) bool { return b.Feed == feed })
		switch {
		case !ofFeed, key != "" && !extent.Keys.Has(key):
		case lack.Cause == loss.Pending:
			verdict = worse(verdict, Pending)
		default:
			verdict = InDoubt
		}
	}
	return verdict
}

// shortfall completes a fault of too few samples, which is only certain if they can neither be elsewhere nor still arrive.
func (j *judgement) shortfall(fault Fault, cloud Verdict) Fault {
	switch {
	case cloud == Pending:
		fault.Verdict, fault.Why = Pending, NotKnown
	case cloud == InDoubt:
		fault.Verdict, fault.Why = InDoubt, "not known, since samples that may be its own are in doubt or lost"
	case j.unsettled > 0:
		fault.Verdict, j.awaited = Pending, true
	}
	return fault
}

// weighPresent judges the series that have samples, and returns their counts.
func (j *judgement) weighPresent(c *topicCount) map[seriesID]int64 {
	counts, earlier := map[seriesID]int64{}, map[seriesID][]showing{}
	for _, t := range c.tallies {
		counts[idOf(c.topic, t.Name)] += t.Count
	}
	for _, each := range c.earlier {
		earlier[each.seriesID] = append(earlier[each.seriesID], each)
	}
	for _, t := range c.tallies {
		id := idOf(c.topic, t.Name)
		usual := usualOf(earlier[id], j.length)
		series := Series{
			Topic: c.topic.Name, Feed: t.Feed, Key: t.Key, Labels: t.Labels, Verdict: clouded(c.Lacks, t.Feed, id.Name.Key()), Unit: t.Unit,
			First: block.FormatTime(t.First), Last: block.FormatTime(t.Last), Count: t.Count,
			Usual: usual.count, Holes: t.Holes(), Timing: t.Timing,
		}
		for _, fault := range j.faultsOf(&series, counts[id], usual) {
			j.Faults, series.Verdict = append(j.Faults, fault), worse(series.Verdict, fault.Verdict)
		}
		j.Series = append(j.Series, series)
		if t.Late {
			j.warn(fmt.Sprintf("feed %s: its only burst came after the end of the shot, and is taken for a late upload; a test would look the same", t.Feed))
		}
	}
	return counts
}

// faultsOf returns what is wrong with a series that has some samples. Its total counts those of every feed.
func (j *judgement) faultsOf(s *Series, total int64, usual usual) (faults []Fault) {
	fault := func(verdict Verdict, why string) Fault { return Fault{s.Feed, s.Topic, s.Key, s.Labels, verdict, why} }
	holes := fmt.Sprintf("%d samples are missing between its first and its last", s.Holes)
	if s.Timing != "" {
		faults = append(faults, fault(InDoubt, cmp.Or(timingDoubts[s.Timing], "its times are in doubt")))
	}
	switch {
	case s.Holes > 0 && s.Verdict != Whole:
		faults = append(faults, j.shortfall(fault(Short, holes), s.Verdict))
	case s.Holes > 0 && s.Timing == "": // where the times are in doubt, a hole may be only in them
		faults = append(faults, fault(Short, holes))
	case usual.short(total):
		faults = append(faults, j.shortfall(fault(Short, fmt.Sprintf("it has %d samples, and usually has %d", total, s.Usual)), s.Verdict))
	}
	return faults
}

func (j *judgement) noteAbsent(c *topicCount, id seriesID, fault Fault) {
	named := query.NewTally(id.Name)
	fault.Topic, fault.Key, fault.Labels, fault.Verdict = id.Topic, cmp.Or(named.Key, j.ID), named.Labels, Missing
	fault = j.shortfall(fault, clouded(c.Lacks, fault.Feed, named.Key))
	j.Faults, j.absent = append(j.Faults, fault), append(j.absent, absence{fault, id})
}

// weighFeeds adds up each feed, and tells of the expected ones that delivered nothing.
func (j *judgement) weighFeeds(expected *expectations, declared declaration, at int64) {
	feeds := map[string]*Feed{}
	feed := func(name string) *Feed {
		if feeds[name] == nil {
			feeds[name] = &Feed{Name: name, Verdict: Whole}
		}
		return feeds[name]
	}
	for _, series := range j.Series {
		f := feed(series.Feed)
		f.Series, f.Samples, f.Verdict = f.Series+1, f.Samples+series.Count, worse(f.Verdict, series.Verdict)
	}
	wantedOf, hiddenOf, hasChannels := map[string]Verdict{}, map[string]bool{}, map[string]bool{}
	for _, each := range j.absent {
		wantedOf[each.Feed] = worse(wantedOf[each.Feed], each.Verdict)
	}
	for id, name := range declared.channels {
		hasChannels[name], hiddenOf[name] = true, hiddenOf[name] || slices.Contains(j.HiddenTopics, id.Topic)
	}
	for _, name := range slices.Sorted(maps.Keys(declared.feeds)) {
		fault := Fault{Feed: name, Verdict: Missing, Why: "the feed delivered nothing"}
		switch {
		case hiddenOf[name], !hasChannels[name] && len(j.HiddenTopics) > 0:
			feed(name).Verdict = worse(feed(name).Verdict, Hidden)
			continue
		case feeds[name] != nil, expected.saidGone(name, seriesID{}, math.MinInt64, at), hasChannels[name] && wantedOf[name] == "":
			continue
		case hasChannels[name] && wantedOf[name] == Missing: // no lack touches that channel
		default:
			fault = j.shortfall(fault, clouded(j.lacks, name, ""))
		}
		j.Faults, j.absent = append(j.Faults, fault), append(j.absent, absence{Fault: fault})
	}
	for _, fault := range j.Faults {
		if fault.Feed != "" {
			feed(fault.Feed).Verdict = worse(feed(fault.Feed).Verdict, fault.Verdict)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(feeds)) {
		j.Feeds = append(j.Feeds, *feeds[name])
	}
}

func (j *judgement) conclude() {
	if len(j.HiddenTopics) > 0 {
		j.Verdict, j.Uncertain = Hidden, true
	}
	if j.unseen != "" || j.unsettled == stillOpen {
		j.Verdict = Pending
	}
	for _, fault := range j.Faults {
		j.Verdict = worse(j.Verdict, fault.Verdict)
	}
	slices.SortStableFunc(j.Faults, func(a, b Fault) int { return cmp.Or(cmp.Compare(a.Feed, b.Feed), cmp.Compare(a.Topic, b.Topic)) })
}

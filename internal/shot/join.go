package shot

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"sort"
	"time"

	"github.com/ingestd/ingestd/internal/block"
)

const (
	// LatestUpload is how long after a shot a recorder may take to hand over its burst.
	LatestUpload = 10 * time.Minute
	// ClockTolerance is how long before its trigger a burst may seem to arrive, since the trigger is by another clock.
	ClockTolerance = time.Second
)

// BurstID names a burst.
type BurstID struct {
	Feed    string
	Arrival int64
}

// IDOf returns the name of a burst.
func IDOf(burst *block.BurstExtent) BurstID { return BurstID{burst.Feed, burst.Arrival} }

// Placement is what the evidence and the shots together say of a burst.
type Placement struct {
	// Shot is the one whose discharge the burst is, or "".
	Shot string
	// Trigger is the time of the burst's trigger row. Without a shot, that goes by the burst's arrival.
	Trigger int64
	// Doubt, if set, says why the burst could be the discharge of any of the Candidates, and is therefore of none.
	Doubt      string
	Candidates []string
}

// Join places each burst, given the shots as they are known now. The same burst may be listed more than once.
//
// A digitizer gives one burst for each trigger, and cannot give it before the trigger. So a burst is the discharge
// of the latest shot that was triggered before it came, unless that shot has its own, or the next one could claim it too.
func (t *Timeline) Join(bursts []block.BurstExtent) map[BurstID]Placement {
	byFeed := map[string]map[int64]*evidence{}
	for _, burst := range bursts {
		if byFeed[burst.Feed] == nil {
			byFeed[burst.Feed] = map[int64]*evidence{}
		}
		if known := byFeed[burst.Feed][burst.Arrival]; known == nil || known.TriggerArrival == 0 {
			byFeed[burst.Feed][burst.Arrival] = &evidence{BurstExtent: burst}
		}
	}
	placements := make(map[BurstID]Placement, len(bursts))
	if len(bursts) == 0 {
		return placements
	}
	triggered := slices.DeleteFunc(slices.Clone(t.shots), func(s Shot) bool { return s.Zero() == nil })
	slices.SortStableFunc(triggered, func(a, b Shot) int { return cmp.Compare(a.Zero().At, b.Zero().At) })
	for _, byArrival := range byFeed {
		j := &join{timeline: t, shots: triggered, byArrival: byArrival, owners: map[string]*evidence{}}
		j.bursts = slices.SortedFunc(maps.Values(byArrival), func(a, b *evidence) int { return cmp.Compare(a.Arrival, b.Arrival) })
		j.run()
		for _, burst := range j.bursts {
			placements[IDOf(&burst.BurstExtent)] = burst.placement
		}
	}
	return placements
}

// evidence is one burst on its way to a placement.
type evidence struct {
	block.BurstExtent
	// earlier is a shot that the burst may be a late upload of, and later one that it may be the discharge of although
	// it came before that shot's trigger, or with no trigger known. A burst with one reading has only earlier.
	earlier, later *Shot
	// continues is the burst that this one is the rest of.
	continues *evidence
	settled   bool
	placement Placement
}

// came is when the trigger's row arrived, as nearly as is known.
func (e *evidence) came() int64 { return cmp.Or(e.TriggerArrival, e.Arrival) }

// join places the bursts of one feed.
type join struct {
	timeline  *Timeline
	shots     []Shot      // in the order of their triggers
	bursts    []*evidence // in the order of their arrival
	byArrival map[int64]*evidence
	// owners has, by shot, the burst that is its discharge.
	owners map[string]*evidence
}

func (j *join) run() {
	for _, burst := range j.bursts {
		burst.placement.Trigger = burst.Anchor
		j.findReadings(burst)
	}
	for _, burst := range j.bursts {
		if !burst.settled && burst.later == nil {
			j.claim(burst, burst.earlier)
		}
	}
	// One choice can settle its neighbour's, in either direction.
	for _, rule := range []func(*evidence){j.takeLaterIfOnlyFree, j.takeEarlierIfTooEarly, j.takeLaterIfOnlyFree, j.doubtBoth} {
		j.eachUnsettled(slices.Backward(j.bursts), j.takeEarlierIfOnlyFree)
		j.eachUnsettled(slices.All(j.bursts), rule)
	}
	for _, burst := range j.bursts {
		if head := burst.continues; head != nil {
			burst.placement = head.placement
			burst.placement.Trigger += burst.Offset
		}
	}
}

func (j *join) eachUnsettled(bursts iter.Seq2[int, *evidence], rule func(*evidence)) {
	for _, burst := range bursts {
		if !burst.settled {
			rule(burst)
		}
	}
}

// triggersBy counts the shots that were triggered by a time.
func (j *join) triggersBy(at int64) int {
	return sort.Search(len(j.shots), func(i int) bool { return j.shots[i].Zero().At > at })
}

func (j *join) findReadings(burst *evidence) {
	if burst.Shot != "" { // stored by a version that chose for good
		burst.settled, burst.placement.Shot, j.owners[burst.Shot] = true, burst.Shot, burst
		if zero := j.timeline.byID[burst.Shot].Zero(); zero != nil {
			burst.placement.Trigger = zero.At
		}
		return
	}
	came := burst.came()
	passed := j.triggersBy(came)
	if head := j.byArrival[burst.Resumes]; burst.Resumes != 0 && head != nil && head.Arrival < burst.Arrival && j.triggersBy(head.came()) == passed {
		burst.settled, burst.continues = true, head
		return
	}
	burst.earlier = j.uploading(passed-1, came)
	switch {
	case passed < len(j.shots) && j.awaits(passed, came):
		burst.later = &j.shots[passed]
	case burst.earlier != nil && burst.earlier.Trigger == nil && j.uploading(passed-2, came) != nil && j.shots[passed-2].Trigger != nil && j.inWindow(burst.earlier, came):
		// This machine's triggers are announced, and this shot's is not yet, so its countdown may still have been running.
		burst.earlier, burst.later = &j.shots[passed-2], burst.earlier
	}
	if burst.earlier == nil {
		burst.earlier, burst.later = burst.later, nil
	}
	burst.settled = burst.earlier == nil
}

// uploading returns a shot by its place, if a recorder may still hand over its burst at that time.
func (j *join) uploading(place int, came int64) *Shot {
	if place < 0 {
		return nil
	}
	if s := &j.shots[place]; s.End == nil || came-int64(LatestUpload) <= s.End.At {
		return s
	}
	return nil
}

// awaits reports whether a burst came in a shot's countdown, or so shortly before its trigger that the clocks may be to blame.
func (j *join) awaits(place int, came int64) bool {
	s := &j.shots[place]
	if s.Trigger == nil {
		return false
	}
	if s.Start != nil && s.Start.At <= came {
		return true
	}
	const muchCloser = 10
	early := s.Trigger.At - came
	return early <= int64(ClockTolerance) && (place == 0 || early*muchCloser < came-j.shots[place-1].Zero().At)
}

func (j *join) inWindow(s *Shot, at int64) bool { return at < j.timeline.windows[s.ID].To }

// tooEarly reports whether a burst came well before the trigger of its later reading, as that trigger is now and was then.
func tooEarly(burst *evidence) bool {
	trigger := burst.later.Trigger
	return trigger != nil && trigger.At-burst.came() > int64(ClockTolerance) && burst.After != burst.later.ID
}

func (j *join) takeEarlierIfOnlyFree(burst *evidence) {
	if j.owners[burst.later.ID] != nil && j.owners[burst.earlier.ID] == nil {
		j.claim(burst, burst.earlier)
	}
}

func (j *join) takeLaterIfOnlyFree(burst *evidence) {
	if j.owners[burst.earlier.ID] != nil && j.owners[burst.later.ID] == nil && !tooEarly(burst) {
		j.claim(burst, burst.later)
	}
}

func (j *join) takeEarlierIfTooEarly(burst *evidence) {
	if j.owners[burst.earlier.ID] == nil && tooEarly(burst) {
		j.claim(burst, burst.earlier)
	}
}

// doubtBoth is for a burst that nothing has settled.
func (j *join) doubtBoth(burst *evidence) {
	earlier, later, at := burst.earlier.ID, burst.later.ID, block.FormatTime(burst.came())
	switch {
	case j.owners[earlier] == nil:
		burst.doubt(fmt.Sprintf("the burst that came at %s may be a late upload of shot %s or the discharge of shot %s: announce or correct the trigger of shot %[3]s", at, earlier, later), earlier, later)
	case j.owners[later] == nil:
		burst.doubt(fmt.Sprintf("the only burst for shot %s came at %s, well before its trigger: correct the trigger if that is its discharge, or else the shot's start", later, at), later)
	case burst.later.Trigger == nil:
		j.claim(burst, burst.later)
	default: // both have their own, so this one is a test or a repeat
		burst.settled = true
	}
}

// claim makes a burst the discharge of a shot, unless the shot has one. A second burst after the shot's
// end is no part of it; within the shot, either could be the discharge.
func (j *join) claim(burst *evidence, s *Shot) {
	owner := j.owners[s.ID]
	switch burst.settled = true; {
	case owner == nil:
		j.owners[s.ID], burst.placement = burst, Placement{Shot: s.ID, Trigger: s.Zero().At}
	case s.Trigger != nil && owner.Shot == "" && owner.came() < s.Trigger.At && burst.came() >= s.Trigger.At:
		// The first came in the countdown and stood in only for want of another.
		owner.placement = Placement{Trigger: owner.Anchor}
		j.owners[s.ID], burst.placement = burst, Placement{Shot: s.ID, Trigger: s.Zero().At}
	case j.inWindow(s, burst.came()):
		doubt := fmt.Sprintf("shot %s has more than one burst, at %s and at %s: announce the shot that is missing, or correct this one's trigger or end so that it holds one",
			s.ID, block.FormatTime(owner.came()), block.FormatTime(burst.came()))
		owner.doubt(doubt, s.ID)
		burst.doubt(doubt, s.ID)
	}
}

func (e *evidence) doubt(why string, candidates ...string) {
	e.settled, e.placement = true, Placement{Trigger: e.Anchor, Doubt: "feed " + e.Feed + ": " + why, Candidates: candidates}
}

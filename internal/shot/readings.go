package shot

import (
	"cmp"
	"slices"
	"sort"
	"time"
)

// triggers is the shots that a burst can be joined to.
type triggers struct {
	timeline *Timeline
	shots    []Shot // in the order of their triggers
	places   map[string]int
}

func (t *Timeline) triggers() *triggers {
	t.joining.Do(func() {
		shots := slices.AppendSeq(make([]Shot, 0, t.Len()), shotsOf(t.ascending(byOpening, nil)))
		slices.SortStableFunc(shots, func(a, b Shot) int { return cmp.Compare(a.Zero().At, b.Zero().At) })
		places := make(map[string]int, len(shots))
		for place, s := range shots {
			places[s.ID] = place
		}
		t.byTriggers = &triggers{t, shots, places}
	})
	return t.byTriggers
}

func (t *triggers) at(place int) *Shot {
	if place < 0 || place >= len(t.shots) {
		return nil
	}
	return &t.shots[place]
}

func (t *triggers) find(id string) *Shot {
	if place, known := t.places[id]; known {
		return &t.shots[place]
	}
	return nil
}

func (t *triggers) before(s *Shot) *Shot { return t.at(t.places[s.ID] - 1) }

// passed counts the shots that were triggered by a time.
func (t *triggers) passed(by int64) int {
	return sort.Search(len(t.shots), func(i int) bool { return t.shots[i].Zero().At > by })
}

// within reports whether a shot was still under way at a time. A shot with no announced end is over LatestUpload after its
// trigger.
func (t *triggers) within(s *Shot, at int64) bool {
	if s.Trigger != nil && !s.ended() && at-int64(LatestUpload) > s.Trigger.At {
		return false
	}
	_, window, _ := t.timeline.Find(s.ID)
	return at < window.To
}

// readings is the shots that a burst could be the discharge of, before any other burst is looked at.
type readings struct {
	// earlier was triggered before the burst came. later was not, or has no trigger yet, or was not known when the burst came.
	earlier, later *Shot
	// tooEarly is set if the burst came further ahead of the trigger of later than clocks can differ.
	tooEarly bool
	// foretold is set if the trigger of later had been announced, and was still more than ClockFault away.
	foretold bool
	// playback is set if earlier was announced just before the burst, when later shots had already been fired.
	playback bool
}

func (t *triggers) readingsOf(burst *evidence) (r readings) {
	came := burst.came()
	passed := t.passed(came)
	last, next, known := t.at(passed-1), t.at(passed), t.find(burst.After)
	if last != nil && uploading(last, burst) {
		r.earlier = last
	}
	switch {
	case known != nil && known.Zero().At > came && burst.sawTrigger(known): // the trigger was amended to a later time
		r.later = known
	case next != nil && t.awaits(next, came):
		r.later, r.tooEarly = next, next.Trigger.At-int64(ClockTolerance) > came
		r.foretold = next.Trigger.Announced < came && next.Trigger.At-int64(ClockFault) > came
	case r.earlier != nil && last.Trigger == nil && t.within(last, came):
		// If this machine's triggers are announced, and this shot's is not yet, its countdown may still have been running.
		if before := t.before(last); before != nil && before.Trigger != nil && uploading(before, burst) {
			r.earlier, r.later = before, last
		}
	}
	return r
}

// pastShotOf returns the shot that was announced just before a burst came, if later shots had already been fired. That is how
// recordings are played back, but late announcements look the same.
func (t *triggers) pastShotOf(burst *evidence) *Shot {
	last, known := t.at(t.passed(burst.came())-1), t.find(burst.After)
	if known == nil || last == nil || known.Zero().At >= last.Zero().At || last.Zero().At >= burst.AfterAnnounced {
		return nil
	}
	return known
}

// asPlayback returns the readings of a burst that may be the recording of its pastShot.
func (t *triggers) asPlayback(burst *evidence) readings {
	r := readings{earlier: burst.pastShot, later: burst.earlier, playback: true}
	if r.later != nil && r.later.End == nil && historic(r.later.Zero().At, burst.came()) {
		r.later = nil
	}
	return r
}

// uploading reports whether a recorder could still hand over a shot's burst when this one came.
func uploading(s *Shot, burst *evidence) bool {
	if s.End == nil || burst.came()-int64(LatestUpload) <= s.End.At {
		return true
	}
	return burst.After == s.ID && historic(s.Zero().At, burst.AfterAnnounced)
}

// awaits reports whether a burst came in a shot's countdown, or so shortly before its trigger that the clocks may be to blame.
// While the shot before is under way, the burst must also be nearer to this trigger than to that one's.
func (t *triggers) awaits(s *Shot, came int64) bool {
	switch before := t.before(s); {
	case s.Trigger == nil:
		return false
	case s.Start != nil && s.Start.At <= came:
		return true
	case before != nil && t.within(before, came):
		return t.near(s, came, ClockTolerance, 1)
	}
	return s.Trigger.At-int64(ClockTolerance) <= came
}

// muchCloser reports whether a burst came just before a shot's trigger, and so long after the trigger before that it is no stall.
func (t *triggers) muchCloser(s *Shot, came int64) bool { return t.near(s, came, ClockTolerance, 10) }

// coincides is a stricter muchCloser: the burst is so near the trigger that a late upload would hardly fall there by chance.
func (t *triggers) coincides(s *Shot, came int64) bool {
	return t.near(s, came, ClockTolerance/10, 1000)
}

// near reports whether a burst came within some reach before a shot's trigger, and factor times as long after the trigger before.
func (t *triggers) near(s *Shot, came int64, reach time.Duration, factor int64) bool {
	if s.Trigger == nil || s.Trigger.At-int64(reach) > came || s.Trigger.At < came {
		return false
	}
	before := t.before(s)
	return before == nil || before.Zero().At < came-factor*(s.Trigger.At-came)
}

// cameBefore reports whether the burst came before a shot's trigger, as that is known now.
func (e *evidence) cameBefore(s *Shot) bool {
	return e.Shot == "" && s.Trigger != nil && e.came() < s.Trigger.At
}

// lead is how long before a shot's trigger the burst came.
func (e *evidence) lead(s *Shot) time.Duration { return time.Duration(s.Trigger.At - e.came()) }

// cameAfter reports whether the burst came after a shot's end, and not as a recording that was played back.
func (e *evidence) cameAfter(s *Shot) bool {
	played := e.playback || e.After == s.ID && historic(s.Zero().At, e.AfterAnnounced)
	return e.Shot == "" && s.End != nil && e.came() >= s.End.At && !played
}

// sawTrigger reports whether the burst came after a shot's trigger, as that was known then.
func (e *evidence) sawTrigger(s *Shot) bool { return e.After == s.ID && !e.AfterStart }

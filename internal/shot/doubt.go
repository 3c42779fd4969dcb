package shot

import (
	"fmt"
	"slices"
)

// doubt takes a burst from its shot, if it has one, and names the shots that it could belong to.
func (e *evidence) doubt(why string, candidates ...*Shot) {
	e.placement = Placement{Trigger: e.Anchor, Doubt: "feed " + e.Feed + ": " + why}
	for _, s := range candidates {
		e.placement.Candidates = append(e.placement.Candidates, s.ID)
	}
}

// alsoDoubt adds a candidate to a burst's doubt. A reason that it has already is kept.
func (e *evidence) alsoDoubt(why string, s *Shot) {
	if e.placement.Doubt == "" {
		e.doubt(why, s)
	} else if !slices.Contains(e.placement.Candidates, s.ID) {
		e.placement.Candidates = append(e.placement.Candidates, s.ID)
	}
}

func eitherShot(burst *evidence) string {
	return fmt.Sprintf("the burst that came at %s may be a late upload of shot %s or the discharge of shot %s: announce or correct the trigger of shot %[3]s",
		burst.when(), burst.earlier.ID, burst.later.ID)
}

const leaveOne = ": announce the shot that is missing, correct this one's start, trigger or end so that it holds one, " +
	"or mark a test as bad by its times, with `ingestd correct`"

func twoBursts(s *Shot, a, b *evidence) string {
	if b.came() < a.came() {
		a, b = b, a
	}
	return fmt.Sprintf("shot %s has more than one burst, at %s and at %s", s.ID, a.when(), b.when())
}

// noteDoubt says why a burst that has no shot may yet be the discharge of one.
func (j *join) noteDoubt(burst *evidence) {
	s := burst.surplus
	owner := j.owners[s]
	switch {
	case burst.undecided && burst.earlier == nil:
		burst.doubt(fmt.Sprintf("the rows that came at %s may be the rest of the burst before them or the discharge of shot %s: announce or correct the trigger of shot %[2]s",
			burst.when(), burst.later.ID), burst.later)
	case burst.undecided:
		burst.doubt(eitherShot(burst), burst.earlier, burst.later)
	case s == nil:
	case owner == nil:
		burst.doubt(fmt.Sprintf("the only burst for shot %s came at %s, well before its trigger: correct the trigger if that is its discharge, or else the shot's start",
			s.ID, burst.when()), s)
	case burst.tooEarly && s == burst.later: // a test in the countdown
	default:
		// The first of the two may be the upload that the shot before lacks, even if that came after the next trigger.
		if before := j.before(s); owner.Shot == "" && before != nil && j.owners[before] == nil && j.open[before] == nil && uploading(before, owner) {
			why := fmt.Sprintf("%s, and shot %s has none: announce a shot for the burst that belongs to neither, or correct the triggers", twoBursts(s, owner, burst), before.ID)
			owner.doubt(why, before, s)
			burst.doubt(why, s)
		}
	}
}

// spreadDoubts lets each burst that has no shot contest the shots that it could belong to. A burst that loses its shot in this
// way does the same, so a doubt runs through all the shots whose placements depend on each other.
func (j *join) spreadDoubts() {
	unplaced := slices.DeleteFunc(slices.Clone(j.bursts), func(e *evidence) bool { return e.continues || e.placement.Shot != "" })
	for i := 0; i < len(unplaced); i++ {
		burst := unplaced[i]
		if past := burst.pastShot; past != nil && j.owners[past] == nil {
			burst.alsoDoubt(fmt.Sprintf("the burst that came at %s may be a test or the recording of shot %s, which had just been announced: play it back outside a countdown",
				burst.when(), past.ID), past)
		}
		for _, s := range []*Shot{burst.earlier, burst.later} {
			owner := j.owners[s]
			if owner == nil || owner == burst || !j.contests(burst, owner, s) {
				continue
			}
			if owner.placement.Shot != "" {
				unplaced = append(unplaced, owner)
			}
			why := twoBursts(s, owner, burst) + leaveOne
			owner.alsoDoubt(why, s)
			burst.alsoDoubt(why, s)
		}
		// The shot before was given its burst only because this shot had one of its own.
		if s := burst.earlier; s != nil && j.owners[s] == burst && burst.cameAfter(s) {
			if upload := j.owners[j.before(s)]; upload != nil && upload.later == s && upload.placement.Shot != "" && upload.cameAfter(upload.earlier) {
				upload.doubt(eitherShot(upload), upload.earlier, s)
				unplaced = append(unplaced, upload)
			}
		}
	}
}

// contests reports whether a burst could be a shot's discharge in place of the one that the shot was given.
func (j *join) contests(burst, owner *evidence, s *Shot) bool {
	switch {
	case burst.playback && s == burst.later, burst.head != nil && s == burst.earlier:
		return false
	case !burst.cameBefore(s) && j.within(s, burst.came()), owner.cameAfter(s):
		return true
	case owner.cameBefore(s) && !owner.sawTrigger(s):
		// A burst in a countdown is a test, if the shot's own came just before this trigger, or right at the one before.
		return !burst.tooEarly || s == burst.earlier && !j.coincides(s, owner.came())
	}
	return burst.surplus == s && !burst.tooEarly && j.within(s, burst.came()) && !j.displaces(owner, burst, s)
}

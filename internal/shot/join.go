package shot

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/ingestd/ingestd/internal/block"
)

// BurstID names a burst.
type BurstID struct {
	Feed    string `json:"feed"`
	Arrival int64  `json:"arrival_ns"`
}

// IDOf returns the name of a burst.
func IDOf(burst *block.BurstExtent) BurstID { return BurstID{burst.Feed, burst.Arrival} }

// Placement is what the evidence and the shots together say of a burst.
type Placement struct {
	// Shot is the shot whose discharge the burst recorded, or "".
	Shot string
	// Trigger is the time of the burst's trigger row. Without a shot, it is estimated from the burst's arrival.
	Trigger int64
	// Late is set if the burst came after the end of its shot. A test would look the same.
	Late bool
	// Doubt, if set, says why the burst could belong to any of the Candidates, and so is given to none.
	Doubt      string
	Candidates []string
}

// Join places each burst, given the shots as they are known now. The same burst may be listed more than once.
//
// A digitizer gives one burst for each trigger, and cannot give it before the trigger. So a burst is the discharge
// of the latest shot that was triggered before it came, unless that shot has its own, or the next one could claim it too.
func (t *Timeline) Join(bursts []block.BurstExtent) map[BurstID]Placement {
	placements := make(map[BurstID]Placement, len(bursts))
	if len(bursts) == 0 {
		return placements
	}
	byFeed := map[string]map[int64]*evidence{}
	for _, burst := range bursts {
		if byFeed[burst.Feed] == nil {
			byFeed[burst.Feed] = map[int64]*evidence{}
		}
		if known := byFeed[burst.Feed][burst.Arrival]; known == nil || known.TriggerArrival == 0 {
			byFeed[burst.Feed][burst.Arrival] = &evidence{BurstExtent: burst, placement: Placement{Trigger: burst.Anchor}}
		}
	}
	triggers := t.triggers()
	for _, byArrival := range byFeed {
		j := &join{triggers: triggers, byArrival: byArrival, owners: map[*Shot]*evidence{}, open: map[*Shot]*evidence{}}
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
	readings
	// head is the earlier burst that this one may continue. continues is set once that has been decided.
	head      *evidence
	continues bool
	// undecided is set while the burst has two readings that only later bursts can tell apart.
	undecided bool
	// surplus is the shot that this burst would belong to, if the shot had no other burst.
	surplus *Shot
	// pastShot is the shot of the past that was announced just before the burst came.
	pastShot  *Shot
	placement Placement
}

// came is when the trigger's row arrived, as nearly as is known.
func (e *evidence) came() int64 { return cmp.Or(e.TriggerArrival, e.Arrival) }

func (e *evidence) when() string { return block.FormatTime(e.came()) }

// join places the bursts of one feed.
type join struct {
	*triggers
	bursts    []*evidence // in the order of their arrival
	byArrival map[int64]*evidence
	// owners maps each shot to its burst, and open maps a shot to an undecided burst that may be its late upload.
	owners, open map[*Shot]*evidence
	// previous is the latest burst that place has seen, leaving out those that continue another.
	previous *evidence
}

// run finds the likeliest reading, and then takes back whatever another reading would place differently.
func (j *join) run() {
	for _, burst := range j.bursts {
		j.place(burst)
		if !burst.continues {
			j.previous = burst
		}
	}
	j.decidePlaybacks()
	// If the later shot has its own burst, an undecided burst belongs to the earlier shot. Going backwards lets each such
	// decision settle the burst before it.
	for _, burst := range slices.Backward(j.bursts) {
		owner := j.owners[burst.later]
		if !burst.undecided || owner == nil || burst.playback && owner.After != burst.later.ID {
			continue
		}
		// A burst that came right at a trigger is hardly there by chance. It stays undecided if the shot's other burst came
		// after the shot's end, since that may be a test.
		if !j.coincides(burst.later, burst.came()) || j.within(burst.later, owner.came()) {
			j.takeEarlier(burst)
		}
	}
	for _, burst := range j.bursts {
		j.noteDoubt(burst)
	}
	j.spreadDoubts()
	for _, burst := range j.bursts {
		if !burst.continues {
			continue
		}
		burst.placement = burst.head.placement
		burst.placement.Trigger += burst.Offset
		if burst.placement.Shot == "" {
			burst.placement.Trigger = burst.Anchor
		}
	}
}

// place decides as much about a burst as the bursts up to it allow.
func (j *join) place(burst *evidence) {
	if burst.Shot != "" {
		j.keepChoice(burst)
		return
	}
	burst.readings = j.readingsOf(burst)
	burst.pastShot = j.pastShotOf(burst)
	if own := cmp.Or(j.owners[burst.pastShot], j.open[burst.pastShot]); burst.pastShot != nil && burst.later == nil && (own == nil || own.playback) {
		burst.readings = j.asPlayback(burst)
	}
	if burst.later == nil && !burst.playback {
		j.suspectClock(burst)
	}
	if burst.Resumes != 0 && j.placeResumed(burst) {
		return
	}
	if first := j.open[burst.earlier]; first != nil && first.undecided {
		j.takeEarlier(first) // bursts come in the order of their shots
	}
	earlierIsFree := burst.earlier != nil && j.owners[burst.earlier] == nil
	switch {
	case burst.later == nil && burst.earlier == nil:
	case burst.later == nil, earlierIsFree && burst.foretold:
		j.claim(burst, burst.earlier)
	case burst.playback:
		burst.undecided = true
	case earlierIsFree:
		burst.undecided, j.open[burst.earlier] = true, burst
	case burst.tooEarly:
		burst.surplus = burst.later
	default:
		j.claim(burst, burst.later)
	}
}

// suspectClock adds the reading that a burst is the next shot's, and that the timing system's clock is ahead. That takes a
// burst too many, or one before it that came early too. Otherwise it is simply the upload that the shot before was waiting for.
func (j *join) suspectClock(burst *evidence) {
	next := j.at(j.passed(burst.came()))
	if next == nil || !j.near(next, burst.came(), ClockFault, 0) {
		return
	}
	suspect, asEarly := burst.earlier == nil || j.owners[burst.earlier] != nil, false
	if p := j.previous; p != nil && p.later != nil && p.cameBefore(p.later) {
		suspect = suspect || p.placement.Shot == ""
		asEarly = (p.lead(p.later) - burst.lead(next)).Abs() <= ClockTolerance/4
	}
	if suspect && (asEarly || j.near(next, burst.came(), ClockFault, 1)) {
		burst.later, burst.tooEarly = next, true
	}
}

// keepChoice places a burst stored by an earlier release, which fixed the shot when the burst arrived.
func (j *join) keepChoice(burst *evidence) {
	burst.placement.Shot = burst.Shot
	s := j.find(burst.Shot)
	if s == nil {
		return
	}
	if owner := j.owners[s]; owner != nil { // each used another trigger of the shot, and they must not overlap
		owner.placement.Trigger = owner.Anchor
		return
	}
	j.owners[s], burst.placement.Trigger = burst, s.Zero().At
}

// placeResumed treats a burst as the continuation of the previous burst, unless a trigger lies between them. It reports
// whether it dealt with the burst.
func (j *join) placeResumed(burst *evidence) bool {
	head, headCame := j.byArrival[burst.Resumes], burst.Resumes
	if head != nil {
		headCame = head.came()
	}
	sameTrigger := j.passed(headCame) == j.passed(burst.came())
	switch {
	case burst.Resumes >= burst.Arrival:
		return false
	case head == nil:
		if sameTrigger && burst.earlier != nil {
			burst.doubt(fmt.Sprintf("the rows that came at %s go on from a burst that is not stored, so their times are not known", burst.when()), burst.earlier)
		}
		return sameTrigger
	case burst.playback || head.playback:
		if burst.After != head.After {
			return false
		}
		burst.head, burst.continues = head, true
	case !sameTrigger && burst.later != nil && burst.later.Trigger == nil && j.passed(headCame) == j.passed(burst.came())-1:
		burst.head, burst.undecided = head, true // only a countdown has begun
	case !sameTrigger:
		return false
	case burst.later == nil, burst.foretold, burst.later.Trigger == nil, head.placement.Shot == burst.later.ID,
		burst.tooEarly && head.later == burst.later:
		burst.head, burst.continues = head, true
	case j.muchCloser(burst.later, burst.came()):
		return false
	default:
		burst.head, burst.undecided = head, true
	}
	return true
}

func (j *join) takeEarlier(burst *evidence) {
	burst.undecided = false
	if burst.head != nil {
		burst.continues = true
	} else {
		j.claim(burst, burst.earlier)
	}
}

// decidePlaybacks gives bursts to the shots that were announced just before them, where several such shots show that
// recordings are being played back. A single such burst may as well be the discharge of a shot that was announced late.
func (j *join) decidePlaybacks() {
	first, several := map[*Shot]*Shot{}, map[*Shot]bool{}
	for _, burst := range j.bursts {
		if burst.undecided && burst.playback {
			first[burst.later] = cmp.Or(first[burst.later], burst.earlier)
			several[burst.later] = first[burst.later] != burst.earlier
		}
	}
	for _, burst := range j.bursts {
		if burst.undecided && burst.playback && several[burst.later] {
			j.takeEarlier(burst)
		}
	}
}

// claim makes a burst the discharge of a shot, unless the shot has a burst with as good a claim.
func (j *join) claim(burst *evidence, s *Shot) {
	if owner := j.owners[s]; owner != nil {
		if !j.displaces(burst, owner, s) {
			burst.surplus = s
			return
		}
		owner.placement = Placement{Trigger: owner.Anchor}
	}
	j.owners[s], burst.placement = burst, Placement{Shot: s.ID, Trigger: s.Zero().At, Late: burst.cameAfter(s)}
}

// displaces reports whether a burst should replace a shot's current burst, which came just before the trigger and was chosen
// for lack of a better one.
func (j *join) displaces(burst, owner *evidence, s *Shot) bool {
	if !owner.cameBefore(s) || burst.cameBefore(s) || owner.sawTrigger(s) || burst.Resumes == owner.Arrival {
		return false
	}
	nearer := burst.came()-s.Trigger.At < s.Trigger.At-owner.came()
	return j.within(s, burst.came()) && (s.ended() || nearer)
}

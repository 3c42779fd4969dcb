package shot

import (
	"time"

	"github.com/ingestd/ingestd/internal/block"
)

const (
	// LatestUpload is how long after a shot a recorder may take to hand over its burst.
	LatestUpload = 10 * time.Minute
	// ClockTolerance is how long before its trigger a burst may seem to arrive, since the trigger is by another clock.
	ClockTolerance = time.Second
	// ClockFault is how far ahead that clock is suspected to be, where a burst has no better explanation.
	ClockFault = 10 * time.Second
)

// Witness returns a burst's evidence, completed with the shot whose trigger was the latest news when the trigger's row came.
func (t *Timeline) Witness(burst block.Burst, came int64) *block.Burst {
	burst.TriggerArrival = came
	if s, found := t.lastHeardOf(came); found {
		burst.After, burst.AfterAnnounced, burst.AfterStart = s.ID, s.Zero().Announced, s.Trigger == nil
	}
	return &burst
}

// lastHeardOf is like lastTriggered, but prefers an earlier shot that has been announced since, and only just.
func (t *Timeline) lastHeardOf(by int64) (s Shot, found bool) {
	s, found = t.lastTriggered(by)
	if s.Zero() == nil {
		return s, false
	}
	latest := max(s.Zero().At, s.Zero().Announced, by-int64(LatestUpload))
	for past := range t.descending(byNews, nil) {
		if past.news <= latest {
			break
		} else if zero := past.Zero(); zero != nil && zero.At <= by && zero.Announced > latest {
			s, found, latest = past.Shot, true, zero.Announced
		}
	}
	return s, found
}

// lastTriggered returns the latest shot whose trigger or start is at or before a time, unless that shot is long over.
func (t *Timeline) lastTriggered(by int64) (s Shot, found bool) {
	for s := range t.Backward("") {
		if s.Zero() != nil && s.Zero().At <= by {
			return s, s.End == nil || by-int64(LatestUpload) <= s.Over()
		}
	}
	return Shot{}, false
}

// Guess returns the shot that a burst probably belongs to, given when its first row came, when its trigger's row is due, and
// when the feed's previous burst came. Join makes the final decision.
func (t *Timeline) Guess(arrival, due, previous int64) (s Shot, sound bool) {
	s, found := t.lastTriggered(due + int64(ClockTolerance))
	if found && s.Zero().At > arrival && (s.Start == nil || s.Start.At > arrival) {
		s, found = t.lastTriggered(arrival)
	}
	if !found {
		return s, false
	}
	zero := s.Zero()
	return s, previous < zero.At || historic(zero.At, zero.Announced) && previous < zero.Announced
}

// historic reports whether a trigger was announced so long after its time that its burst can only be played back.
func historic(trigger, announced int64) bool { return announced-int64(LatestUpload) > trigger }

package framefeed

import (
	"time"

	"github.com/ingestd/ingestd/internal/block"
)

// triggered is what a feed with `anchor: trigger` knows of its latest burst.
type triggered struct {
	evidence *block.Burst
	// shot is the guess that the stored times go by, or "".
	shot string
	// held is how long the burst waited for another connection's to end.
	held time.Duration
	// came is when the last burst's trigger row did, and end is where that burst ends if it belongs to no shot.
	came, end int64
	// since is when the feed began. It cannot know of bursts before then.
	since int64
}

// lead is the time from a burst's first row to its trigger's row.
func (f *Feed) lead() int64 { return f.burst.clock.Elapsed(int64(f.Pretrigger)) }

// startAtTrigger begins a burst that carries its evidence. Unless skipped is negative, the device's counter
// went on from the burst before, with so many rows missing.
func (f *Feed) startAtTrigger(arrival time.Time, skipped int64) {
	t, lead := &f.triggered, f.lead()
	last, lastShot := t.evidence, t.shot
	evidence := &block.Burst{Arrival: arrival.UnixNano()}
	if last != nil {
		evidence.Arrival = max(evidence.Arrival, last.Arrival+1) // it names the burst, even if the clock steps back
		t.end = last.Anchor + f.burst.next() - f.burst.anchor
	}
	evidence.Anchor = max(evidence.Arrival, t.end) + lead
	if last != nil && skipped >= 0 {
		evidence.Resumes, evidence.Offset = last.Arrival, f.burst.timeOf(f.burst.rows+skipped)-f.burst.anchor+lead
	}
	stored := evidence.Anchor
	s, sound := f.intake.Timeline(f.machines[0]).Guess(evidence.Arrival, evidence.Arrival+lead, t.came)
	switch {
	case sound && max(s.Zero().At, s.Zero().Announced) >= t.since && (s.ID != lastShot || s.Zero().At != f.burst.anchor):
		t.shot, stored = s.ID, s.Zero().At
	case evidence.Resumes != 0 && lastShot != "":
		stored = f.burst.anchor + evidence.Offset
	default:
		t.shot = ""
	}
	t.evidence, t.held = evidence, time.Since(arrival)
	f.burst.start(stored)
	f.burst.rows = -int64(f.Pretrigger)
}

// noteTriggerRow completes the evidence once the trigger's row, or one after it, has come.
func (f *Feed) noteTriggerRow(now time.Time) {
	t := &f.triggered
	if t.evidence.TriggerArrival != 0 || f.burst.rows+f.waitingRows() <= 0 {
		return
	}
	// While the burst waited for its turn, the row may have been in the socket already.
	onTime := min(now.UnixNano(), t.evidence.Arrival+f.lead())
	t.came = max(now.Add(-t.held).UnixNano(), onTime, t.evidence.Arrival)
	t.evidence = f.intake.Timeline(f.machines[0]).Witness(*t.evidence, t.came)
}

// resumeAtTrigger takes up a counter that goes on after a silence, with so many rows missing. Whether that is the rest
// of a discharge or the next one depends on triggers that may not be announced yet, so the evidence allows for both.
func (f *Feed) resumeAtTrigger(arrival time.Time, skipped int64) {
	missing := time.Duration(f.burst.clock.Elapsed(skipped))
	switch {
	case f.triggered.evidence == nil || arrival.Sub(f.wrote) > longestGap+missing:
		f.startAtTrigger(arrival, -1)
	case f.triggered.evidence.TriggerArrival == 0: // no discharge ends before its trigger
		f.burst.rows += skipped
	default:
		f.startAtTrigger(arrival, skipped)
	}
}

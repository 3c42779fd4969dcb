package framefeed

import (
	"context"
	"log/slog"
	"math"
	"time"
)

// A counter that jumps further than this, and as far past the clock, has been reset.
const longestGap = time.Minute

// anchor gives a new burst its time. afterSilence says that its connection also sent the burst before.
func (f *Feed) anchor(arrival time.Time, afterSilence bool) {
	if f.AtTrigger {
		f.startAtTrigger(arrival, -1)
	} else {
		f.startAtArrival(arrival, afterSilence)
	}
}

// skip leaves the time of missing rows empty. It reports false if so many cannot be missing, and then starts a new burst.
func (s *Stream) skip(ctx context.Context, rows float64) bool {
	f, now, afterSilence := s.feed, time.Now(), !s.inBurst
	if afterSilence {
		s.takeTurn()
	}
	f.write(ctx)
	length := rows / f.RateHz
	lead := float64(f.burst.next()-now.UnixNano())/1e9 + length
	fitsClock := !f.AtTrigger && math.Abs(lead) <= max(f.MaxSkew, time.Second).Seconds()
	byHostClock := !f.AtTrigger && !f.timing.byDevice
	possible := length <= longestGap.Seconds() || fitsClock || !afterSilence && byHostClock && lead <= longestGap.Seconds()
	switch {
	case possible && afterSilence && f.AtTrigger:
		slog.Warn("the counter jumped across a silence: if a new burst has lost its start, its times are early", "feed", f.name, "rows", rows)
		f.resumeAtTrigger(now, int64(rows))
	case fitsClock || possible && !afterSilence:
		f.burst.rows += int64(rows)
	default:
		if !afterSilence {
			slog.Warn("the counter jumped further than lost data explains, so a new burst starts", "feed", f.name, "rows", rows)
		}
		f.anchor(now, false)
	}
	return possible
}

// resume is for a counter that goes on after a silence with no row missing.
func (s *Stream) resume() {
	if s.inBurst || !s.feed.AtTrigger {
		return
	}
	now := time.Now()
	s.takeTurn()
	s.feed.resumeAtTrigger(now, 0)
}

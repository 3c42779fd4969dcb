package framefeed

import (
	"context"
	"log/slog"
	"math"
	"slices"
	"time"

	"github.com/ingestd/ingestd/internal/shot"
)

const (
	// A recorder may take this long after a shot to hand over its burst.
	latestUpload = 10 * time.Minute
	// A counter that jumps further than this, and as far past the clock, has been reset.
	longestGap = time.Minute
)

// anchor gives a new burst its time.
func (f *Feed) anchor(arrival time.Time) {
	if f.anchorAtTrigger(arrival) {
		return
	}
	if f.shot, f.trigger = "", 0; f.AtTrigger {
		slog.Warn("a burst is anchored at its arrival, because no shot is under way whose trigger this feed has not used", "feed", f.name)
	}
	f.burst.start(arrival)
	if ahead := time.Until(time.Unix(0, f.burst.anchor)); f.MaxSkew > 0 && ahead > f.MaxSkew && f.Layout.Header.Time.Size == 0 {
		slog.Warn("a burst starts ahead of the clock, because the last one came faster than its rate", "feed", f.name, "ahead", ahead.String())
	}
	f.burst.began = time.Now() // waiting for the turn is no drift
}

func (f *Feed) anchorAtTrigger(arrival time.Time) bool {
	if !f.AtTrigger {
		return false
	}
	s, found := f.freshShot(arrival)
	if found {
		f.shot, f.trigger = s.ID, s.Zero().At
		f.burst.anchorAt(f.trigger, time.Now())
		f.burst.rows, f.burst.fixed = -int64(f.Pretrigger), true
	}
	return found
}

// usedTrigger is kept across restarts, or the rest of a burst would lie on top of its start.
type usedTrigger struct {
	Shot string `json:"shot_id"`
	At   int64  `json:"at"`
}

// freshShot returns the latest shot, if it is open or just over and has had no burst at that trigger.
func (f *Feed) freshShot(arrival time.Time) (latest shot.Shot, found bool) {
	for _, s := range slices.Backward(f.intake.Timeline(f.machines[0]).Shots()) {
		if s.Zero() != nil && (s.Start == nil || s.Start.At <= arrival.UnixNano()) {
			latest = s
			break
		}
	}
	if latest.ID == "" || latest.End != nil && latest.Over() < arrival.Add(-latestUpload).UnixNano() {
		return latest, false
	}
	var used usedTrigger
	name, wanted := "trigger."+f.name, usedTrigger{latest.ID, latest.Zero().At}
	err := f.intake.Bookmarks.Load(name, &used)
	if err == nil && used != wanted {
		err = f.intake.Bookmarks.Save(name, wanted)
	}
	if err != nil {
		slog.Warn("could not note which trigger a burst used", "feed", f.name, "error", err)
	}
	return latest, used != wanted
}

// skip leaves the time of missing rows empty. It reports false if so many cannot be missing, and then starts a new burst.
func (s *Stream) skip(ctx context.Context, rows float64) bool {
	f, now, afterSilence := s.feed, time.Now(), !s.inBurst
	if afterSilence {
		s.takeTurn()
	}
	f.write(ctx)
	length := rows / f.RateHz
	lead := float64(f.burst.timeOf(f.burst.rows)-now.UnixNano())/1e9 + length
	fitsClock := !f.AtTrigger && math.Abs(lead) <= max(f.MaxSkew, time.Second).Seconds()
	possible := length <= longestGap.Seconds() || fitsClock || !afterSilence && !f.burst.fixed && lead <= longestGap.Seconds()
	if afterSilence && f.anchorAtTrigger(now) {
		slog.Warn("the counter jumped between two bursts: if this one's start was lost, its times are early", "feed", f.name, "rows", rows)
		return possible
	} else if fitsClock || possible && (!afterSilence || f.shot != "") {
		f.burst.rows += int64(rows)
		return true
	} else if !afterSilence {
		slog.Warn("the counter jumped further than lost data explains, so a new burst starts", "feed", f.name, "rows", rows)
	}
	f.anchor(now)
	return possible
}

// resume keeps a burst at its trigger across a stall. A new trigger, or a long silence, makes it another burst after all.
func (s *Stream) resume() {
	f := s.feed
	if s.inBurst || !f.AtTrigger {
		return
	}
	s.takeTurn()
	if now := time.Now(); f.shot == "" || now.Sub(f.wrote) > longestGap {
		f.anchor(now)
	} else if !f.anchorAtTrigger(now) {
		slog.Warn("the counter goes on after a silence, and no new shot is announced, so the burst is taken to go on", "feed", f.name, "shot", f.shot)
	}
}

// setTime goes by the device's clock wherever that parts from the count of rows by more than it can resolve.
func (s *Stream) setTime(ctx context.Context, at int64) {
	f, header := s.feed, &s.feed.Layout.Header
	started := !s.inBurst
	if started {
		s.takeTurn()
	}
	tolerance := 0.5e9 / f.RateHz
	if header.Nanoseconds.Size == 0 {
		tolerance = max(tolerance, float64(header.TimeUnit))
	}
	if counted := f.burst.timeOf(f.burst.rows + int64(len(f.rows)/f.splitter.RowSize())); started || !f.burst.fixed || math.Abs(float64(at-counted)) > tolerance {
		f.write(ctx)
		f.burst.anchorAt(at, time.Now())
		f.burst.fixed = true
	}
}

package framefeed

import (
	"time"

	"github.com/ingestd/ingestd/internal/block"
)

// A stream is steady, and so can drift, while it arrives at about its rate.
const (
	// Much slower, it is a recorder emptying its memory; faster, a backlog or a replay.
	slowestSteady, fastestSteady = 0.25, 1.02
	// Going back makes times overlap, so only what a real clock's error can explain is taken for running ahead.
	largestClockError = 0.005
	// If the feed hardly waits for data, the delay is its own and not the sender's.
	leastWaiting   = 0.1
	shortestWindow = 100 * time.Millisecond
)

// burst gives rows their times: an anchor, and the row count over the rate.
type burst struct {
	clock   block.Clock
	maxSkew time.Duration
	anchor  int64
	rows    int64 // written since the anchor
	began   time.Time
	window  window
	// fixed is set where the times come from a trigger or from the device, and not from the host's clock.
	fixed bool
}

// window watches how far the stream is behind the clock, over a stretch long enough to even out its jitter.
type window struct {
	began         time.Time
	first, lowest time.Duration
	waited        time.Duration
}

func (b *burst) timeOf(row int64) int64 {
	if row < 0 {
		return b.anchor - b.clock.Elapsed(-row)
	}
	return b.anchor + b.clock.Elapsed(row)
}

// start begins a burst at its arrival, but never before the last one's end.
func (b *burst) start(arrival time.Time) {
	b.anchorAt(max(arrival.UnixNano(), b.timeOf(b.rows)), arrival)
}

func (b *burst) anchorAt(anchor int64, now time.Time) {
	b.anchor, b.rows, b.began, b.window, b.fixed = anchor, 0, now, window{began: now}, false
}

// drift returns how far a steady stream has fallen behind, or run ahead if negative, once that is
// past the limit; else 0. Received counts all rows since the anchor, and waited is the wait for the latest.
func (b *burst) drift(now time.Time, received int64, waited time.Duration) time.Duration {
	if b.fixed {
		return 0
	}
	age := now.Sub(b.began)
	behind := age - time.Duration(b.clock.Elapsed(received))
	w := &b.window
	w.lowest, w.waited = min(w.lowest, behind), w.waited+waited
	length := now.Sub(w.began)
	if b.maxSkew == 0 || length < max(b.maxSkew/2, shortestWindow) {
		return 0
	}
	ended := *w
	*w = window{began: now, first: behind, lowest: behind}
	pace := 1 - float64(behind-ended.first)/float64(length)
	switch {
	case float64(ended.waited) < leastWaiting*float64(length):
	case ended.lowest > b.maxSkew && pace >= slowestSteady && pace <= fastestSteady:
		return behind
	case -behind > b.maxSkew && float64(-behind) < largestClockError*float64(age):
		return behind
	}
	return 0
}

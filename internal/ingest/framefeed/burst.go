package framefeed

import (
	"math"
	"time"

	"github.com/ingestd/ingestd/internal/block"
)

// burst gives rows their times: an anchor, and the row count over the rate.
type burst struct {
	declaredHz float64
	clock      block.Clock
	// slewedHz, unless it is 0, is the rate that stands in for the declared one.
	slewedHz float64
	anchor   int64
	rows     int64 // written since the anchor, and negative before a trigger's row
	// earlier is how long the rows before the anchor took, at the declared rate.
	earlier time.Duration
}

func newBurst(rateHz float64) burst { return burst{declaredHz: rateHz, clock: block.NewClock(rateHz)} }

func (b *burst) timeOf(row int64) int64 {
	switch {
	case b.slewedHz != 0:
		return b.anchor + int64(math.Round(float64(row)*1e9/b.slewedHz))
	case row < 0:
		return b.anchor - b.clock.Elapsed(-row)
	}
	return b.anchor + b.clock.Elapsed(row)
}

// next is the time of the first row that is not yet written.
func (b *burst) next() int64 { return b.timeOf(b.rows) }

// length is how long the burst's rows take at the declared rate, with some that are not yet written.
func (b *burst) length(waiting int64) time.Duration {
	return b.earlier + time.Duration(b.clock.Elapsed(b.rows+waiting))
}

// start begins a new burst at the declared rate.
func (b *burst) start(anchor int64) { b.anchor, b.rows, b.earlier, b.slewedHz = anchor, 0, 0, 0 }

// goOn gives the next row a time, and those after it a rate, or the declared one for 0.
func (b *burst) goOn(at int64, slewedHz float64) {
	b.earlier = b.length(0)
	b.anchor, b.rows, b.slewedHz = at, 0, min(slewedHz, block.MaxRateHz)
	if slewedHz != 0 {
		b.slewedHz = max(b.slewedHz, block.MinRateHz)
	}
}

package query

import (
	"testing"
	"time"

	"github.com/ingestd/ingestd/internal/block"
)

func TestHolesAreCountedAcrossAChangeOfRate(t *testing.T) {
	t.Parallel()
	for _, holes := range []int64{0, 7} {
		tally, next := NewTally("a"), int64(0)
		for _, rate := range []float64{1e6, 0.9999e6, 1.0002e6} {
			const rows = 1_000_000
			period := float64(time.Second) / rate
			tally.add(&block.Series{Key: "a", Rate: rate}, next, next+int64((rows-1)*period), rows)
			tally = unpackTally(tally.pack())
			next += int64(float64(rows+holes) * period)
		}
		if got := tally.Holes(); got != 2*holes {
			t.Errorf("got %d holes, want %d", got, 2*holes)
		}
	}
}

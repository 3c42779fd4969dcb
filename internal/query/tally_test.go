package query

import (
	"testing"
	"time"

	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
)

func TestHolesAreCountedAcrossAChangeOfRate(t *testing.T) {
	t.Parallel()
	for _, holes := range []int64{0, 7} {
		r := &Result{tally: &tallies{found: map[tallyKey]*Tally{}}}
		r.Topic = &topology.Topic{}
		next := int64(0)
		for _, rate := range []float64{1e6, 0.9999e6, 1.0002e6} {
			const rows = 1_000_000
			period := float64(time.Second) / rate
			run := &coldfile.Run{First: next, Last: next + int64((rows-1)*period), Rows: rows}
			series := block.Series{Key: "a", Rate: rate}
			testenv.Must(t, r.count(&piece{series: series, schema: &r.Topic.Schema, window: &window{}, run: run, from: run.First, to: run.Last}))
			next += int64(float64(rows+holes) * period)
		}
		if got := r.tally.found[tallyKey{name: "a"}].Holes(); got != 2*holes {
			t.Errorf("got %d holes, want %d", got, 2*holes)
		}
	}
}

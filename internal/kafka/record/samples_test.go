package record_test

import (
	"testing"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/topology"
)

func TestOnlyADigitizersRatePromisesSamples(t *testing.T) {
	t.Parallel()
	for _, counts := range []bool{true, false} {
		for _, declared := range []float64{0, 1e6} {
			schema := &topology.Schema{Key: "k", Counts: counts, Fields: []topology.Field{{Name: "counts", Type: topology.Int16}}}
			b := block.New(schema, block.Series{Key: "a", Slope: 1, Feed: record.HTTPFeed}) // which a feed may be named too
			b.Rows, b.Columns[0].Data, b.RateHz = 3, make([]byte, 6), declared
			if declared == 0 {
				b.Times = []int64{1000, 2000, 3000}
				b.ImplyTimes()
			}
			read, err := record.DecodeEntry(&spool.Entry{Kind: record.KindOf(schema), Key: []byte("a"), Value: new(record.Encoder).Append(nil, b)})
			testenv.Must(t, err)
			if got := read.Unpack().Slice(1, 3); got.RateHz != 1e6 || got.DeclaredRate() != declared {
				t.Errorf("counts: %t: the rate is %g, of which %g is declared; want 1e6 and %g", counts, got.RateHz, got.DeclaredRate(), declared)
			}
		}
	}
}

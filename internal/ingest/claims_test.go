package ingest_test

import (
	"testing"
	"time"

	"github.com/ingestd/ingestd/internal/base/jsonfile"
	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/ingest/ingesttest"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/spool/ledger"
)

func TestEveryWrittenSampleIsClaimed(t *testing.T) {
	t.Parallel()
	c := ingesttest.Config(t, `
topics:
  m.d.a: {class: measurement, key: k, partitions: 1, fields: {v: {type: float64}}}
  m.d.c: {class: measurement, key: k, partitions: 1, counts: {type: int16}}
  m.d.s: {class: state, key: k, partitions: 1, fields: {v: {type: float64}}}`)
	books, err := ledger.Open(jsonfile.Folder(t.TempDir()))
	testenv.Must(t, err)
	intake := ingesttest.Live(t, c)
	intake.Spool.Ledger = books
	claimed := func(topic string) (samples uint64, extent block.Extent) {
		for _, entry := range books.Book(topic).Entries() {
			samples, extent = samples+entry.Numbers.Len(), extent.Union(entry.Extent)
		}
		return samples, extent
	}

	post(t, intake, "m.d.a,k=x v=1 30", "m.d.a,k=x v=1 10", "m.d.a,k=y,shot_id=7 v=1 20", "m.d.s,k=x v=1 5")
	samples, extent := claimed("m.d.a")
	if samples != 3 || extent.Times != block.SpanOf(10, 30) || !extent.ByTime {
		t.Errorf("%d samples are claimed, in %+v", samples, extent)
	}
	ingesttest.Equal(t, append(extent.Keys.List, extent.Shots.List...), "x", "y", "7")

	testenv.Must(t, intake.DeleteKey(t.Context(), c.Rules.Topology.Lookup("m.d.s"), "z"))
	if samples, extent := claimed("m.d.s"); samples != 2 || !extent.Keys.Has("z") || extent.Times != block.SpanOf(5, 5) {
		t.Errorf("%d updates are claimed, in %+v", samples, extent)
	}

	batch := intake.NewBatch(record.Origin{Feed: "adc"})
	batch.Arrive(time.Now())
	id := ingest.NewIdentity(c.Rules.Topology.Lookup("m.d.c"))
	id.Key, id.Trigger, id.Burst, id.Timing = "M01", 1000, &block.Burst{Arrival: 900}, block.Stalled
	series, _ := batch.Series(&id)
	if refusal := batch.AddEven(series, block.Bytes([]int16{1, 2, 3}), 1000, 1e9, nil); refusal != nil {
		t.Fatal(refusal)
	}
	testenv.Must(t, batch.Commit(t.Context()))
	samples, extent = claimed("m.d.c")
	if samples != 3 || len(extent.Bursts) != 1 || extent.Bursts[0].Arrival != 900 || extent.Bursts[0].Rows != block.SpanOf(0, 2) {
		t.Errorf("%d counts are claimed, in %+v", samples, extent)
	}
	ingesttest.Drain(t, intake.Spool, func(topic string, entry *spool.Entry) {
		if topic != "m.d.c" {
			return
		}
		b := ingesttest.Block(t, entry)
		if b.Burst == nil || b.Burst.Arrival != 900 || b.Timing != block.Stalled {
			t.Errorf("the block lost its evidence: %+v", b.Series)
		}
	})
}

package ingest_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/blocktest"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/ingest/ingesttest"
	"github.com/ingestd/ingestd/internal/ingest/jsonfeed"
	"github.com/ingestd/ingestd/internal/ingest/tablefeed"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/wire/tabular"
)

func emptyTable() *block.Table {
	column := func(name string, t topology.Type) block.Column {
		return block.Column{Field: topology.Field{Name: name, Type: t}}
	}
	return &block.Table{Columns: []block.Column{
		column("time", topology.Timestamp), column("k", topology.String), column("shot_id", topology.String), column("n", topology.Int16), column("v", topology.Float64),
	}}
}

// randomRounds has series that take turns. Now and then a round has other keys, which joined are the same text, or one names a shot.
func randomRounds(random *rand.Rand) *block.Table {
	table := emptyTable()
	for round := range int64(12_000) {
		keys := []string{"a", "bc", "d"}
		if random.IntN(700) == 0 {
			keys = [][]string{{"ab", "c", "d"}, {"a", "d", "bc"}, {"a", "d"}}[random.IntN(3)]
		}
		for _, key := range keys {
			table.Columns[0].AppendCell(block.Bytes([]int64{round % 5000}))
			table.Columns[1].AppendCell([]byte(key))
			if table.Rows++; random.IntN(3000) == 0 {
				table.Columns[2].AppendCell([]byte("7"))
			} else {
				table.Columns[2].AppendNull()
			}
			table.Columns[3].AppendCell(block.Bytes([]int16{int16(table.Rows)}))
			table.Columns[4].AppendCell(block.Bytes([]float64{random.Float64()}))
		}
	}
	return table
}

// randomRuns has runs of one row and of several blocks, some with no key, some with nulls, and times that leave and enter shots.
func randomRuns(random *rand.Rand) *block.Table {
	table := emptyTable()
	for at := int64(0); table.Rows < 30_000; {
		rows, holes := []int{1, 1, 2, 50, 9000}[random.IntN(5)], random.IntN(3) == 0
		key, named := block.Text("", []string{"a", "b", "c"}[random.IntN(3)]), block.Text("", []string{"", "", "7"}[random.IntN(3)])
		if rows < 50 && random.IntN(4) == 0 {
			key = block.Text("", "")
		}
		table.Columns[1].Append(&key, rows)
		table.Columns[2].Append(&named, rows)
		for range rows {
			at = (at + 1) % 5000
			table.Columns[0].AppendCell(block.Bytes([]int64{at}))
			table.Columns[3].AppendCell(block.Bytes([]int16{int16(random.Int32())}))
			if holes && random.IntN(10) == 0 {
				table.Columns[4].AppendNull()
			} else {
				table.Columns[4].AppendCell(block.Bytes([]float64{random.Float64()}))
			}
		}
		table.Rows += rows
	}
	return table
}

func TestRunsOfATableAreStoredAsItsRowsOneByOne(t *testing.T) {
	c := ingesttest.Config(t, "topics: {m.d.a: {class: measurement, key: k, fields: {v: {type: float64}, n: {type: int16}}}}")
	timeline := shot.TimelineOf([]shot.Shot{
		{ID: "1", Start: &shot.Moment{At: 1000}, End: &shot.Moment{At: 2000}},
		{ID: "2", Start: &shot.Moment{At: 2000}, End: &shot.Moment{At: 2001}},
	})
	blocksOf := func(read func(*ingest.Batch) error) (samples []string) {
		intake := newIntake(t, c)
		intake.Timeline = func(string) *shot.Timeline { return timeline }
		batch := intake.NewBatch(record.Origin{Target: "m.d.a"})
		testenv.Must(t, errors.Join(read(batch), batch.Offer(t.Context())))
		ingesttest.Drain(t, intake.Spool, func(_ string, entry *spool.Entry) {
			if entry.Kind == spool.Block || entry.Kind == spool.Counts {
				b := ingesttest.Block(t, entry)
				if samples = append(samples, blocktest.Rows(b)...); b.Size() > ingest.BlockSize+100 {
					t.Errorf("a block has %d bytes", b.Size())
				}
			}
		})
		seriesOf := func(sample string) string { return sample[:strings.IndexByte(sample, '}')] }
		slices.SortStableFunc(samples, func(a, b string) int { return strings.Compare(seriesOf(a), seriesOf(b)) }) // blocks may end elsewhere
		return append(samples, fmt.Sprint(batch.Item, batch.Refused, batch.Refusals))
	}
	for seed, generate := range []func(*rand.Rand) *block.Table{randomRuns, randomRuns, randomRounds, randomRounds} {
		table := generate(rand.New(rand.NewPCG(uint64(seed), 0)))
		var asArrow, asJSON bytes.Buffer
		arrow, lines := block.NewArrowWriter(&asArrow, table.Fields()), tabular.NewJSONLines(&asJSON, table)
		testenv.Must(t, errors.Join(arrow.Write(table), arrow.Close(), lines.Write(table), lines.Close()))
		inRuns := blocksOf(func(b *ingest.Batch) error { return tablefeed.ReadArrow(t.Context(), b, asArrow.Bytes(), time.Now()) })
		byRow := blocksOf(func(b *ingest.Batch) error { return jsonfeed.ReadBody(t.Context(), b, asJSON.Bytes(), time.Now()) })
		if len(byRow) < 10 || !slices.Equal(inRuns, byRow) {
			t.Errorf("seed %d: Arrow gave %d samples, JSON %d, and they differ", seed, len(inRuns)-1, len(byRow)-1)
		}
	}
}

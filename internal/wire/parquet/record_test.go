package parquet

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	parquetgo "github.com/parquet-go/parquet-go"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/blocktest"
	"github.com/ingestd/ingestd/internal/topology"
)

// randomCounts has any numeric type, and at times more labels than Thrift's short lists hold.
func randomCounts(random *rand.Rand) *block.Block {
	countType := topology.Int8 + topology.Type(random.IntN(int(topology.Float64)))
	schema := &topology.Schema{Key: "coil", Counts: true, Fields: []topology.Field{{Name: topology.CountsColumn, Type: countType}}}
	for label := range []int{0, 2, 20}[random.IntN(3)] {
		schema.Labels = append(schema.Labels, "label_"+string(rune('a'+label)))
	}
	b := blocktest.Block(random, schema, 700)
	if random.IntN(2) == 0 {
		b.Trigger, b.Burst, b.Feed, b.Timing = 5, &block.Burst{Arrival: 4, After: "7"}, "adc", block.Drifted
	}
	return b
}

func TestARecordComesBackAsItWas(t *testing.T) {
	testenv.Seeds(t, 500, func(t *testing.T, random *rand.Rand) {
		b := randomCounts(random)
		record := AppendRecord([]byte("before"), b)[len("before"):]
		c, err := ReadRecord("other", b.Key, record)
		testenv.Must(t, err)
		got := c.Unpack()
		if burst := got.Burst; burst != nil && *burst == *b.Burst {
			got.Burst = b.Burst // the rows show its address
		}
		if !slices.Equal(blocktest.Rows(got), blocktest.Rows(b)) {
			t.Fatalf("got %q\nwant %q", blocktest.Rows(got)[0], blocktest.Rows(b)[0])
		}
		counts := &b.Columns[0]
		staysPacked := b.Even() && block.Packable(counts.Type) && !counts.HasNulls()
		if (c.Pages != nil) != staysPacked || PackedRecord(record) != staysPacked {
			t.Fatalf("it has %d pages, and staying packed is %t", len(c.Pages), staysPacked)
		}
		if values := block.AppendAs[int64](nil, counts.Type, counts.Data); staysPacked && (c.Pages[0].Least != slices.Min(values) || c.Pages[0].Greatest != slices.Max(values)) {
			t.Errorf("its page has the extremes %d and %d", c.Pages[0].Least, c.Pages[0].Greatest)
		}
	})
}

func TestParquetGoReadsARecord(t *testing.T) {
	testenv.Seeds(t, 200, func(t *testing.T, random *rand.Rand) {
		b := randomCounts(random)
		record := AppendRecord(nil, b)
		file, err := parquetgo.OpenFile(bytes.NewReader(record), int64(len(record)))
		testenv.Must(t, err)
		if name, _ := file.Lookup("key_name"); name != "coil" || file.NumRows() != int64(b.Rows) {
			t.Fatalf("it has the key %q and %d rows", name, file.NumRows())
		}
		rows, reader := make([]parquetgo.Row, b.Rows), file.RowGroups()[0].Rows()
		defer reader.Close()
		if n, err := reader.ReadRows(rows); n != b.Rows || err != nil && !errors.Is(err, io.EOF) {
			t.Fatalf("read %d of %d rows: %v", n, b.Rows, err)
		}
		for row, values := range rows {
			count, cell := values[len(values)-1], b.Columns[0].Cell(row)
			if count.IsNull() != b.Columns[0].Null(row) || !count.IsNull() && !bytes.HasPrefix(count.Bytes(), cell) || !b.Even() && values[0].Int64() != b.Times[row] {
				t.Fatalf("row %d is %v, and its count was %x", row, values, cell)
			}
		}
	})
}

// FuzzReadRecord checks that whatever is taken for a record can be unpacked and written again, since tiering trusts it.
func FuzzReadRecord(f *testing.F) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 30 {
		record := AppendRecord(nil, randomCounts(random))
		f.Add(record)
		for range 30 {
			flipped := bytes.Clone(record)
			flipped[[]int{random.IntN(40), len(record) - 1 - random.IntN(min(len(record), 300))}[random.IntN(2)]] ^= 1 << random.IntN(8)
			f.Add(flipped)
		}
	}
	f.Fuzz(func(t *testing.T, record []byte) {
		c, err := ReadRecord("coil", "k", record)
		if err != nil {
			return
		}
		b := c.Unpack()
		again, err := ReadRecord("coil", "k", AppendRecord(nil, b))
		testenv.Must(t, err)
		if b.Columns[0].Len() != b.Rows || !bytes.Equal(again.Unpack().Columns[0].Data, b.Columns[0].Data) {
			t.Errorf("a record of %d rows has %d counts, or changed when it was written again", b.Rows, b.Columns[0].Len())
		}
	})
}

package parquet

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	parquetgo "github.com/parquet-go/parquet-go"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/blocktest"
	"github.com/ingestd/ingestd/internal/topology"
)

var timeField = topology.Field{Name: topology.TimeColumn, Type: topology.Timestamp}

func numbers[T block.Number](t topology.Type, values ...T) block.Column {
	return block.Column{Field: topology.Field{Name: "v", Type: t}, Data: block.Bytes(values)}
}

// fileOf writes tables as one row group, and opens the file.
func fileOf(t *testing.T, tables ...*block.Table) *Reader {
	var out bytes.Buffer
	w := NewWriter(&out, tables[0])
	for _, table := range tables {
		testenv.Must(t, w.Write(table))
	}
	testenv.Must(t, w.Close(map[string]string{"site": "test"}))
	return openBytes(t, out.Bytes())
}

func openBytes(t *testing.T, file []byte) *Reader {
	r, err := Open(bytes.NewReader(file), int64(len(file)))
	testenv.Must(t, err)
	return r
}

func cellsOf(column *block.Column, rows int) (cells []string) {
	for row := range rows {
		cells = append(cells, fmt.Sprintf("%t %x", column.Null(row), column.Cell(row)))
	}
	return cells
}

func TestAnyColumnComesBackBitForBit(t *testing.T) {
	testenv.Seeds(t, 200, func(t *testing.T, random *rand.Rand) {
		b := blocktest.Block(random, blocktest.Schema(random), 300)
		r := fileOf(t, &block.Table{Rows: b.Rows, Columns: append(b.Identity(b.Schema), b.Columns...)})
		testenv.Must(t, r.Verify(0))
		for _, want := range b.Columns {
			got, err := r.Column(0, want.Field)
			testenv.Must(t, err)
			if !slices.Equal(cellsOf(&got, b.Rows), cellsOf(&want, b.Rows)) {
				t.Errorf("the column %s of the type %s changed", want.Name, want.TypeName())
			}
		}
		if r.Metadata("site") != "test" || r.Metadata("unit."+b.Columns[0].Name) != "V" || r.CreatedBy() != Creator {
			t.Errorf("the metadata is %+v", r.file.Metadata().KeyValueMetadata)
		}
	})
}

// ingestd never reads its constant columns back, so another reader is the only check of them.
func TestAnotherReaderSeesConstantColumnsOnEveryRow(t *testing.T) {
	var tables []*block.Table
	var want []string
	for i, key := range []string{"a", "a", "", "b", "a"} {
		rows := 1 + 100*i
		tables = append(tables, &block.Table{Rows: rows, Columns: []block.Column{
			block.Text("key", key), block.Bool("odd", i%2 == 1), block.Float64("slope", float64(i/2)), block.Text("never", ""),
		}})
		row := fmt.Sprintf("[%s %t %d <null>]", cmp.Or(key, "<null>"), i%2 == 1, i/2)
		want = append(want, slices.Repeat([]string{row}, rows)...)
	}
	r := fileOf(t, tables...)
	rows := make([]parquetgo.Row, len(want)+1)
	count, err := parquetgo.NewReader(r.file).ReadRows(rows)
	if err != nil && !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	var got []string
	for _, row := range rows[:count] {
		got = append(got, fmt.Sprintf("[%s %s %s %s]", row[0], row[1], row[2], row[3]))
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %d rows, %q; want %d, %q", len(got), slices.Compact(got), len(want), slices.Compact(want))
	}
	for _, name := range []string{"key", "absent"} {
		if _, err := r.Column(0, topology.Field{Name: name, Type: topology.String}); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("reading the column %s gave %v", name, err)
		}
	}
}

func TestEvenTimesAreWrittenWithoutBeingListed(t *testing.T) {
	const start, period = -1000, 250
	for _, rows := range []int{1, 2, 128, 129, 130, 1000} {
		var out bytes.Buffer
		table := &block.Table{Rows: rows, Columns: []block.Column{{Field: timeField}, numbers(topology.Int8, make([]int8, rows)...)}}
		w := NewWriter(&out, table)
		testenv.Must(t, errors.Join(w.WriteEvenGroup(table, start, period), w.Close(nil)))
		r := openBytes(t, out.Bytes())
		times, err := r.Column(0, timeField)
		testenv.Must(t, err)
		for row, at := range block.View[int64](times.Data) {
			if at != start+period*int64(row) {
				t.Fatalf("row %d of %d has the time %d", row, rows, at)
			}
		}
		statistics := r.file.Metadata().RowGroups[0].Columns[0].MetaData.Statistics
		if !bytes.Equal(statistics.MinValue, times.Cell(0)) || !bytes.Equal(statistics.MaxValue, times.Cell(rows-1)) {
			t.Errorf("%d rows have the bounds %+v", rows, statistics)
		}
	}
}

// Readers skip row groups by their bounds, so a wrong bound hides samples.
func TestBoundsHoldEveryValue(t *testing.T) {
	withNull := numbers[int16](topology.Int16, 5, 7)
	withNull.AppendNull()
	texts := func(cells ...string) block.Column {
		column := block.Column{Field: topology.Field{Name: "v", Type: topology.String}}
		column.AppendNull()
		for _, cell := range cells {
			column.AppendCell([]byte(cell))
		}
		return column
	}
	negativeZero := math.Copysign(0, -1)
	for name, c := range map[string]struct {
		column block.Column
		want   []byte // the least value and then the greatest
	}{
		"signed":        {numbers[int8](topology.Int8, 3, -128, 127), block.Bytes([]int32{-128, 127})},
		"unsigned":      {numbers[uint32](topology.Uint32, math.MaxUint32, 1), block.Bytes([]uint32{1, math.MaxUint32})},
		"wide unsigned": {numbers[uint64](topology.Uint64, 1<<63, 1), block.Bytes([]uint64{1, 1 << 63})},
		"a null":        {withNull, block.Bytes([]int32{5, 7})},
		"floats":        {numbers[float32](topology.Float32, 2.5, -1), block.Bytes([]float32{-1, 2.5})},
		"a zero":        {numbers(topology.Float64, 0.0), block.Bytes([]float64{negativeZero, 0})},
		"minus zero":    {numbers(topology.Float64, negativeZero), block.Bytes([]float64{negativeZero, 0})},
		"a NaN":         {numbers(topology.Float64, 1, math.NaN(), 2), nil},
		"text":          {texts("m", "z", "b"), []byte("bz")},
		"long text":     {texts("a", strings.Repeat("z", topology.MaxTextBytes+1)), nil},
	} {
		r := fileOf(t, &block.Table{Rows: c.column.Len(), Columns: []block.Column{c.column}})
		statistics := r.file.Metadata().RowGroups[0].Columns[0].MetaData.Statistics
		if got := slices.Concat(statistics.MinValue, statistics.MaxValue); !bytes.Equal(got, c.want) {
			t.Errorf("%s: the bounds are %x, want %x", name, got, c.want)
		}
	}
}

func TestARowGroupEndsAtItsRowsOrItsBytes(t *testing.T) {
	narrow := &block.Table{Rows: GroupRows / 2, Columns: []block.Column{numbers(topology.Int8, make([]int8, GroupRows/2)...)}}
	image := block.Column{Field: topology.Field{Name: "v", Type: topology.Float64, Shape: []int{GroupBytes / 64}}, Data: make([]byte, GroupBytes/2)}
	for _, half := range []*block.Table{narrow, {Rows: 4, Columns: []block.Column{image}}} {
		r := fileOf(t, half, half, half)
		if r.Groups() != 2 || r.file.RowGroups()[0].NumRows() != int64(2*half.Rows) {
			t.Errorf("three halves of a row group of %s gave %d row groups", half.Columns[0].TypeName(), r.Groups())
		}
	}
}

// The released version numbered row groups in 16 bits, which wrap after 32,767.
func TestAFileWithWrappedOrdinalsReadsWhole(t *testing.T) {
	t.Parallel()
	const groups = math.MaxInt16 + 10
	var out bytes.Buffer
	w := NewWriter(&out, &block.Table{Columns: []block.Column{numbers[int32](topology.Int32)}})
	for group := range groups {
		w.Append(&block.Table{Rows: 1, Columns: []block.Column{numbers(topology.Int32, int32(group))}})
		testenv.Must(t, w.EndGroup())
		w.footer.RowGroups[group].Ordinal = int16(group)
	}
	testenv.Must(t, w.Close(map[string]string{"site": "test"}))

	r := openBytes(t, out.Bytes())
	if r.Groups() != groups || r.Metadata("site") != "test" {
		t.Fatalf("the file has %d row groups, and the metadata %q", r.Groups(), r.Metadata("site"))
	}
	for group := range groups {
		verifyErr := r.Verify(group)
		column, err := r.Column(group, topology.Field{Name: "v", Type: topology.Int32})
		testenv.Must(t, errors.Join(verifyErr, err))
		if got := binary.LittleEndian.Uint32(column.Data); got != uint32(group) {
			t.Fatalf("row group %d has the value of %d", group, got)
		}
	}
}

func TestAFileThatIsCutAnywhereDoesNotOpen(t *testing.T) {
	var out bytes.Buffer
	table := &block.Table{Rows: 2, Columns: []block.Column{numbers[int32](topology.Int32, 1, 2)}}
	w := NewWriter(&out, table)
	testenv.Must(t, errors.Join(w.Write(table), w.Close(nil)))
	for size := range out.Len() {
		if _, err := Open(bytes.NewReader(out.Bytes()[:size]), int64(size)); err == nil {
			t.Errorf("the first %d of %d bytes opened", size, out.Len())
		}
	}
}

// failsOnce fails one write, and takes those after it.
type failsOnce struct{ writesLeft int }

func (f *failsOnce) Write(data []byte) (int, error) {
	f.writesLeft--
	if f.writesLeft == -1 {
		return 0, io.ErrShortWrite
	}
	return len(data), nil
}

func TestAnyFailedWriteFailsTheFile(t *testing.T) {
	table := &block.Table{Rows: 1, Columns: []block.Column{numbers[int32](topology.Int32, 1)}}
	const writes = 4 // the magic, a page's header, the page and the footer
	for failing := range writes {
		w := NewWriter(&failsOnce{failing}, table)
		w.Append(table)
		if err := w.Close(nil); !errors.Is(err, io.ErrShortWrite) {
			t.Errorf("when write %d fails, Close returns %v", failing, err)
		}
	}
}

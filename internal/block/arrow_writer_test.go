package block_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/ipc"
	"github.com/apache/arrow/go/v17/arrow/memory"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/blocktest"
)

// jsonRows spells out a table. ArrowReader gives an array as JSON text, so the table's arrays are quoted too.
func jsonRows(table *block.Table) (rows []string) {
	for row := range table.Rows {
		var cells []string
		for _, column := range table.Columns {
			cell := column.AppendJSON(nil, row)
			if len(column.Shape) > 0 && !column.Null(row) {
				cell = fmt.Appendf(nil, "%q", cell)
			}
			cells = append(cells, string(cell))
		}
		rows = append(rows, strings.Join(cells, " "))
	}
	return rows
}

func readArrowRows(stream io.Reader) (rows []string, err error) {
	reader, err := block.NewArrowReader(stream, 1<<20)
	for err == nil {
		var table *block.Table
		if table, err = reader.Next(); err == nil {
			rows = append(rows, jsonRows(table)...)
		}
	}
	if errors.Is(err, io.EOF) {
		return rows, nil
	}
	return rows, err
}

func TestAnyTablesSurviveAnArrowStream(t *testing.T) {
	testenv.Seeds(t, 100, func(t *testing.T, random *rand.Rand) {
		schema := blocktest.Schema(random)
		tableOf := func(b *block.Block) *block.Table {
			return &block.Table{Rows: b.Rows, Columns: append(b.Identity(schema), b.Columns...)}
		}
		var stream bytes.Buffer
		var want []string
		writer := block.NewArrowWriter(&stream, tableOf(block.Empty(schema)).Fields())
		for range 4 {
			b := blocktest.Block(random, schema, 20)
			table := tableOf(b.Slice(random.IntN(b.Rows), b.Rows))
			want = append(want, jsonRows(table)...)
			testenv.Must(t, writer.Write(table))
		}
		testenv.Must(t, writer.Close())
		if got, err := readArrowRows(&stream); err != nil || !slices.Equal(got, want) {
			t.Errorf("got  %q, %v\nwant %q", got, err, want)
		}
	})
}

func TestACompactStreamHasOneRunForAConstantColumn(t *testing.T) {
	var stream bytes.Buffer
	table := &block.Table{Rows: 500, Columns: []block.Column{block.Text("key", "PF1")}}
	writer := block.NewCompactWriter(&stream, table)
	testenv.Must(t, errors.Join(writer.Write(table), writer.Close()))
	reader, err := ipc.NewReader(&stream)
	testenv.Must(t, err)
	record, err := reader.Read()
	testenv.Must(t, err)
	if runs := record.Column(0).(*array.RunEndEncoded); runs.Len() != 500 || runs.RunEndsArr().String() != "[500]" || runs.Values().String() != `["PF1"]` {
		t.Errorf("got %v", runs)
	}
}

func TestOtherWritersTypesBecomeFieldsOrAreRefused(t *testing.T) {
	for _, c := range []struct {
		as         arrow.DataType
		json, want string
	}{
		{&arrow.TimestampType{Unit: arrow.Millisecond, TimeZone: "UTC"}, "[1500, null]", `"1970-01-01T00:00:01.500000000Z" null`},
		{arrow.FixedWidthTypes.Date32, `["1970-01-03"]`, `"1970-01-03T00:00:00.000000000Z"`},
		{&arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: arrow.BinaryTypes.String}, `["b", "a", "b"]`, `"b" "a" "b"`},
		{arrow.BinaryTypes.LargeString, `["a"]`, `"a"`},
		{arrow.ListOf(arrow.PrimitiveTypes.Int32), "[[1, null]]", `"[1,null]"`},
		{&arrow.TimestampType{Unit: arrow.Second}, "[99999999999]", "outside the years"},
		{arrow.BinaryTypes.Binary, `[""]`, "which no field can take"},
	} {
		column, _, err := array.FromJSON(memory.DefaultAllocator, c.as, strings.NewReader(c.json))
		testenv.Must(t, err)
		var stream bytes.Buffer
		schema := arrow.NewSchema([]arrow.Field{{Name: "v", Type: c.as, Nullable: true}}, nil)
		writer := ipc.NewWriter(&stream, ipc.WithSchema(schema))
		testenv.Must(t, errors.Join(writer.Write(array.NewRecord(schema, []arrow.Array{column}, int64(column.Len()))), writer.Close()))
		rows, err := readArrowRows(&stream)
		if err == nil && strings.Join(rows, " ") != c.want || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s gave %q and %v, want %s", c.as, rows, err, c.want)
		}
	}
}

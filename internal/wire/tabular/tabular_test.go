package tabular

import (
	"bytes"
	"errors"
	"io"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/wire/parquet"
)

func twoRows() *block.Table {
	value := block.Column{Field: topology.Field{Name: "a,b", Type: topology.Float64}, Data: block.Bytes([]float64{math.NaN()})}
	value.AppendNull()
	return &block.Table{Rows: 2, Columns: []block.Column{
		{Field: topology.Field{Name: "time", Type: topology.Timestamp}, Data: block.Bytes([]int64{1, 2e9})},
		block.Text("key", `say "hi"`),
		value,
		{Field: topology.Field{Name: "xy", Type: topology.Int16, Shape: []int{2}}, Data: block.Bytes([]int16{1, -2, 3, 4})},
	}}
}

func written(t *testing.T, name string, compact bool, layout *block.Table, tables ...*block.Table) string {
	format, err := Find(name, compact)
	testenv.Must(t, err)
	var out bytes.Buffer
	w := format.NewWriter(&out, layout)
	for _, table := range tables {
		testenv.Must(t, w.Write(table))
	}
	testenv.Must(t, w.Close())
	return out.String()
}

func TestTheTextFormats(t *testing.T) {
	for name, want := range map[string][2]string{
		"csv": {"time,key,\"a,b\",xy\n", `1970-01-01T00:00:00.000000001Z,"say ""hi""",NaN,"[1,-2]"
1970-01-01T00:00:02.000000000Z,"say ""hi""",,"[3,4]"
`},
		"jsonl": {"", `{"time":"1970-01-01T00:00:00.000000001Z","key":"say \"hi\"","a,b":"NaN","xy":[1,-2]}
{"time":"1970-01-01T00:00:02.000000000Z","key":"say \"hi\"","a,b":null,"xy":[3,4]}
`},
	} {
		// The largest count fills the writer's buffer several times.
		for _, count := range []int{0, 1, 2000} {
			got := written(t, name, false, twoRows(), slices.Repeat([]*block.Table{twoRows()}, count)...)
			if got != want[0]+strings.Repeat(want[1], count) {
				t.Errorf("%d tables as %s begin with\n%.400s", count, name, got)
			}
		}
	}
}

func TestTextStaysTextInASpreadsheet(t *testing.T) {
	for text, want := range map[string]string{
		"PF1": "PF1", "": `""`, "a;b": `"a;b"`, "a\nb": "\"a\nb\"", "-12.5": "-12.5", "+3": "+3",
		"=1+1": "'=1+1", "-1+1": "'-1+1", "@A1": "'@A1", "+A1,B1": `"'+A1,B1"`, "\t=1": "\"'\t=1\"",
	} {
		if got := string(appendCSVText(nil, []byte(text))); got != want {
			t.Errorf("%q is written as %q, want %q", text, got, want)
		}
	}
}

func TestTheBinaryFormatsReadBack(t *testing.T) {
	table := twoRows()
	file := written(t, "parquet", false, table, table)
	reader, err := parquet.Open(strings.NewReader(file), int64(len(file)))
	testenv.Must(t, err)
	if column, err := reader.Column(0, table.Columns[3].Field); err != nil || !bytes.Equal(column.Data, table.Columns[3].Data) {
		t.Errorf("Parquet gave %+v and %v", column, err)
	}
	stream, err := block.NewArrowReader(strings.NewReader(written(t, "arrow", false, table, table)), 1<<20)
	testenv.Must(t, err)
	if back, err := stream.Next(); err != nil || back.Rows != 2 || string(back.Columns[1].Cell(1)) != `say "hi"` {
		t.Errorf("Arrow gave %+v and %v", back, err)
	}
	long := &block.Table{Rows: 10_000, Columns: []block.Column{block.Text("key", "PF1")}}
	if size := len(written(t, "arrow", true, long, long)); size > long.Rows/10 {
		t.Errorf("a constant column takes %d bytes in a compact stream", size)
	}
}

func TestAnUnknownFormatIsRefused(t *testing.T) {
	if _, err := Find("json", false); err == nil || !strings.Contains(err.Error(), `did you mean "jsonl"`) {
		t.Errorf("got %v", err)
	}
	if _, err := Find("csv", true); err == nil || !strings.Contains(err.Error(), "format=arrow") {
		t.Errorf("got %v", err)
	}
}

func TestEveryFormatReportsAFailedWrite(t *testing.T) {
	reader, closed := io.Pipe()
	testenv.Must(t, reader.Close())
	for name, format := range formats {
		w := format.NewWriter(closed, twoRows())
		if errors.Join(w.Write(twoRows()), w.Close()) == nil {
			t.Errorf("%s lost its error", name)
		}
	}
}

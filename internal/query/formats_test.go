package query_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/daemon/daemontest"
	"github.com/ingestd/ingestd/internal/wire/tabular"
)

func arrowAsCSV(t *testing.T, stream string) string {
	reader, err := block.NewArrowReader(strings.NewReader(stream), 1<<20)
	testenv.Must(t, err)
	layout := &block.Table{}
	for _, field := range reader.Fields {
		layout.Columns = append(layout.Columns, block.Column{Field: field})
	}
	var text bytes.Buffer
	csv, _ := tabular.Find("csv", false)
	writer := csv.NewWriter(&text, layout)
	for table, err := reader.Next(); !errors.Is(err, io.EOF); table, err = reader.Next() {
		testenv.Must(t, err)
		testenv.Must(t, writer.Write(table))
	}
	testenv.Must(t, writer.Close())
	return text.String()
}

// parquetColumns returns the cells of each column of a file as CSV has them, for numbers that are whole.
func parquetColumns(t *testing.T, file string) map[string][]string {
	reader := parquet.NewReader(strings.NewReader(file))
	rows, columns := make([]parquet.Row, reader.NumRows()), map[string][]string{}
	if n, err := reader.ReadRows(rows); n != len(rows) {
		t.Fatalf("read %d of %d rows: %v", n, len(rows), err)
	}
	for _, row := range rows {
		for i, value := range row {
			name, text := reader.Schema().Fields()[i].Name(), value.String()
			switch {
			case value.IsNull():
				text = ""
			case name == "time":
				text = block.FormatTime(value.Int64())
			case value.Kind() == parquet.Double:
				text = fmt.Sprintf("%.1f", value.Double())
			}
			columns[name] = append(columns[name], text)
		}
	}
	return columns
}

func TestEveryFormatHasTheSameCells(t *testing.T) {
	t.Parallel()
	r := startWithShots(t)
	r.Write("coils,k=a,shot_id=unannounced value=1 5\ncoils,k=a,shot_id=unannounced value=2 6")
	r.Write(fmt.Sprintf("m.d.counts,k=a counts=3i,slope=2 %d\nm.d.counts,k=a counts=4i,slope=2 %d", 101*second, 104*second))
	inBothTiers(r, func() {
		for _, read := range []string{
			"coils?", "coils?shot=10&shot=9", "coils?shot=unannounced&shot=9", "coils?shot=10&t0=0&previous", "coils?shot=9&points=4",
			"flux?shot=9..10", "m.d.counts?shot=9", "m.d.counts?shot=9&raw",
		} {
			as := func(format string) string { return r.Call("GET", "/v1/samples/"+read+"&format="+format, "") }
			csv, columns := as("csv"), parquetColumns(t, as("parquet"))
			if fromArrow := arrowAsCSV(t, as("arrow")); fromArrow != csv {
				t.Errorf("%s in Arrow is\n%s\nand in CSV\n%s", read, fromArrow, csv)
			}
			header, _, _ := strings.Cut(csv, "\n")
			for name := range strings.SplitSeq(header, ",") {
				if want := daemontest.Column(t, csv, name); len(want) < 2 || !slices.Equal(columns[name], want) {
					t.Errorf("%s has the %s %q in Parquet, and %q in CSV", read, name, columns[name], want)
				}
			}
		}
	})
}

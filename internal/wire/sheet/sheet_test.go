package sheet

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/topology"
)

var probes = &topology.Topic{Name: "m.d.s", Class: topology.Measurement, Schema: topology.Schema{Key: "k", Fields: []topology.Field{
	{Name: "v", Type: topology.Float64, Unit: "V"}, {Name: "g", Type: topology.Int8, Shape: []int{topology.AnyLength}},
}}}

// everyRowCounts reads a grid to its end or to an error.
func everyRowCounts(t *testing.T, g *Grid, o *Options) {
	r, err := NewReader(g, o)
	rows := 0
	for err == nil {
		var tables []*Table
		r.Refuse = func(*Row, error) error { return nil }
		tables, err = r.Next()
		for _, table := range tables {
			for _, column := range table.Columns {
				if !column.Constant && column.Len() != table.Rows {
					t.Fatalf("%s has %d of %d rows", column.Name, column.Len(), table.Rows)
				}
			}
			rows += table.Rows
		}
		if rows != r.Rows {
			t.Fatalf("%d rows were read, and %d came out", r.Rows, rows)
		}
	}
}

func FuzzText(f *testing.F) {
	for _, text := range []string{
		"title\nTime;k;v (mV);g\ns;;V;\n0,5;a;1.234,5;[1]\n", "date,time,k,v\n13/1/2020,1:02 PM,\"a\"\"\",NaN\r", "# t v\n1e-3 2\n",
		`[{"time":1,"k":"a","v":1,"g":[1]},{"k":2}]`, "m,k=a v=1 5\n",
	} {
		f.Add([]byte(text), uint8(0))
	}
	f.Fuzz(func(t *testing.T, text []byte, flags uint8) {
		o := &Options{Topic: probes, Zone: "Europe/Prague", Posted: flags&1 != 0, Ignore: []string{"*"}}
		if flags&2 != 0 {
			o.Start, o.Key, o.Rate = new(int64(1)), "a", float64(flags>>4)
		}
		open := func() (io.Reader, error) { return bytes.NewReader(text), nil }
		if g, err := CSV(bytes.NewReader(text), o); err == nil {
			everyRowCounts(t, g, o)
		}
		if g, err := JSON(open); err == nil {
			everyRowCounts(t, g, o)
		}
		if g, _, err := Lines(open); err == nil {
			everyRowCounts(t, g, o)
		}
	})
}

func FuzzParquet(f *testing.F) {
	type row struct {
		Time int64   `parquet:"time,timestamp(nanosecond)"`
		K    string  `parquet:"k"`
		G    []int32 `parquet:"g,list"`
	}
	var file bytes.Buffer
	testenv.Must(f, parquet.Write(&file, []row{{1, "a", []int32{1, 2}}, {2, "b", nil}}))
	f.Add(file.Bytes())
	f.Fuzz(func(t *testing.T, file []byte) {
		if g, err := Parquet(bytes.NewReader(file), int64(len(file))); err == nil {
			everyRowCounts(t, g, &Options{Topic: probes})
		}
	})
}

// transcript spells out all that a reader makes of some lines, with or without the quick path. They follow a plain sample.
func transcript(t *testing.T, lines []byte, countType topology.Type, separator string, quick bool) string {
	topic := *probes
	topic.Fields = []topology.Field{{Name: "v", Type: countType}}
	o := &Options{Topic: &topic, Separator: separator, Decimal: map[string]string{",": "point", ";": "comma"}[separator]}
	sample := strings.ReplaceAll("time,k,v\n1700000000000000000,a,1\n", ",", separator)
	g := &Grid{separator: separator[0]}
	testenv.Must(t, errors.Join(g.takeSample(newSplitter(strings.NewReader(sample), g.separator).next), g.findHeader(o)))
	g.splitter = newSplitter(bytes.NewReader(lines), g.separator)
	g.rest = g.splitter.next
	r, err := NewReader(g, o)
	if testenv.Must(t, err); g.splitter.takeLines == nil {
		t.Fatal("the table is not taken for a plain one")
	} else if !quick {
		g.splitter.takeLines = nil
	}
	var out strings.Builder
	r.Refuse = func(row *Row, cause error) error {
		fmt.Fprintln(&out, row.Number, string(row.Raw), cause)
		return nil
	}
	for err == nil {
		var tables Chunk
		tables, err = r.Next()
		for _, table := range tables {
			fmt.Fprintln(&out, table.Table, table.Numbers, r.size, r.Rows, r.Skipped)
		}
	}
	return out.String() + err.Error()
}

func FuzzPlainRows(f *testing.F) {
	for _, cell := range []string{
		"0", "-0", "-0.0", "007", "1.", ".5", "-", "1.2.3", "1e3", "+1", " 1", "1 ", "1 2", "a  b", `"1"`, `"1,5"`, "'=a", "#", "é", "", "NA", "1.234", "40000", "0.1",
		"9007199254740993", "0.1234567890123456789", "123456789012345678901234", "16777217", "2.0", "1\r", "1\r2", "\x00", "1,2", "17000000000000000020", "time,k,v\n",
	} {
		lines := "1700000000000000001,a," + cell + "\n1700000000000000002," + cell + ",2\r\n" + cell + ",a,3\n1700000000000000002,b,4"
		for kind := range uint8(3) {
			f.Add([]byte(lines), kind)
			f.Add([]byte(strings.NewReplacer(",", ";", ".", ",").Replace(lines)), 3+kind)
		}
	}
	f.Add(bytes.Repeat([]byte("1700000000000000001,a,5\n"), 50_000), uint8(0)) // more than a chunk
	f.Fuzz(func(t *testing.T, lines []byte, kind uint8) {
		countType, separator := []topology.Type{topology.Float64, topology.Float32, topology.Int16}[kind%3], []string{",", ";"}[kind/3%2]
		if quick, general := transcript(t, lines, countType, separator, true), transcript(t, lines, countType, separator, false); quick != general {
			t.Errorf("the quick path gives\n%.2000s\nand the general one\n%.2000s", quick, general)
		}
	})
}

package sheet

import (
	"bytes"
	"io"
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

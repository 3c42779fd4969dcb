package bench

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/wire/frames"
)

// CSVHeader names the columns of AppendCSV.
const CSVHeader = "time,coil_id,value\n"

// NextColumns is Next, with the rows split into channels.
func (d *Digitizer) NextColumns(rows int) (columns [][]byte) {
	splitter := frames.Splitter{Sample: frames.Sample{Type: d.Type}, Channels: d.Channels}
	splitter.Reset(rows)
	for rest := d.Next(rows); len(rest) > 0; {
		rest = splitter.Add(rest, splitter.RowSize())
	}
	splitter.Take(func(taken [][]byte) { columns = taken }) // the splitter is not used again
	return columns
}

// AppendCSV appends that many rows of counts as volts in a long table, a line a sample and a microsecond a row.
func (d *Digitizer) AppendCSV(text []byte, rows int, start int64) []byte {
	for i, count := range block.View[int16](d.Next(rows)) {
		text = strconv.AppendInt(append(strconv.AppendInt(text, start+int64(i/d.Channels)*1000, 10), ",M"...), int64(i%d.Channels), 10)
		text = append(strconv.AppendFloat(append(text, ','), float64(count)*VoltsPerCount, 'f', 6, 64), '\n')
	}
	return text
}

// NextArrow returns that many rows of counts as volts in an Arrow stream of time, key and value, with a batch a channel.
func (d *Digitizer) NextArrow(rows int, start int64) (_ []byte, err error) {
	var stream bytes.Buffer
	var writer *block.ArrowWriter
	schema := &topology.Schema{Key: "coil_id", Counts: true}
	for channel, counts := range d.NextColumns(rows) {
		b := &block.Block{Schema: schema, Series: block.Series{Key: fmt.Sprint("M", channel), Slope: VoltsPerCount}, Rows: rows, StartNS: start, RateHz: 1e6}
		b.Columns = []block.Column{{Field: topology.Field{Type: topology.Int16}, Data: counts}}
		table := &block.Table{Rows: rows, Columns: append(b.Identity(schema)[:2], b.Values())}
		if writer == nil {
			writer = block.NewArrowWriter(&stream, table.Fields())
		}
		err = errors.Join(err, writer.Write(table))
	}
	err = errors.Join(err, writer.Close())
	return stream.Bytes(), err
}

package tablefeed

import (
	"bytes"
	"cmp"
	"encoding/binary"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/topology"
)

// rows goes through one table.
type rows struct {
	batch        *ingest.Batch
	topic        *topology.Topic
	table        *block.Table
	times        *block.Column
	tags, fields []*block.Column
	names        [][]byte // of the fields

	row            int
	series         *ingest.Series
	spelling, text []byte
}

func addTable(batch *ingest.Batch, topic *topology.Topic, table *block.Table, number func(row int) int) {
	r := &rows{batch: batch, topic: topic, table: table}
	for i := range table.Columns {
		switch column := &table.Columns[i]; {
		case column.Name == topology.TimeColumn:
			r.times = column
		case column.Name == topology.ShotTimeColumn: // a read adds it, and works it out anew
		case topic.Identifies(column.Name):
			r.tags = append(r.tags, column)
		default:
			r.fields, r.names = append(r.fields, column), append(r.names, []byte(column.Name))
		}
	}
	// Mostly, a table has one number a sample, in the declared type.
	plain := len(r.fields) == 1 && r.fields[0].Name == topic.Fields[0].Name && r.fields[0].SameType(&topic.Fields[0])
	asJSON := r.json
	for r.row = range table.Rows {
		batch.Item = number(r.row)
		at, refusal := r.time()
		if refusal = cmp.Or(r.findSeries(), refusal); refusal != nil {
			batch.Refuse(topic, "", r.json(), refusal)
			continue
		} else if plain && !r.fields[0].Null(r.row) && r.series.TakesNumber(r.names[0]) && batch.AddCell(r.series, at, r.fields[0].Cell(r.row)) {
			continue
		}
		sample := batch.Start(r.series)
		for i, column := range r.fields {
			if topic.FieldIndex(column.Name) >= 0 || !column.Null(r.row) {
				sample.SetCell(r.names[i], column, r.row)
			}
		}
		sample.FinishFrom(at, asJSON)
	}
}

func (r *rows) time() (int64, *deadletter.Refusal) {
	if r.times == nil || r.times.Null(r.row) {
		return r.batch.Origin.Arrival, nil
	} else if r.times.Type == topology.Timestamp || r.times.Type == topology.Int64 {
		return int64(binary.LittleEndian.Uint64(r.times.Cell(r.row))), nil
	}
	at, err := block.ParseTime(string(block.AppendCellText(nil, r.times.Type, r.times.Cell(r.row))))
	if err != nil {
		return 0, deadletter.Refuse(deadletter.WrongType, "time: %v", err)
	}
	return at, nil
}

func (r *rows) sameSeries() bool {
	for _, tag := range r.tags {
		if !tag.Constant && (tag.Null(r.row) != tag.Null(r.row-1) || !bytes.Equal(tag.Cell(r.row), tag.Cell(r.row-1))) {
			return false
		}
	}
	return true
}

func (r *rows) findSeries() (refusal *deadletter.Refusal) {
	if r.series != nil && r.sameSeries() {
		return nil
	}
	r.spelling = r.spelling[:0]
	for _, tag := range r.tags {
		if !tag.Null(r.row) {
			r.spelling = append(binary.AppendUvarint(append(r.spelling, tag.Name...), uint64(len(tag.Cell(r.row)))), tag.Cell(r.row)...)
		}
	}
	if r.series = r.batch.Recall(r.spelling); r.series != nil {
		return nil
	}
	id := ingest.NewIdentity(r.topic)
	for _, tag := range r.tags {
		if tag.Null(r.row) {
			continue
		}
		if r.text = block.AppendCellText(r.text[:0], tag.Type, tag.Cell(r.row)); tag.Type.Float() {
			r.text = bytes.TrimSuffix(r.text, []byte(".0")) // as pandas has a column of integers with a null
		}
		refusal = cmp.Or(refusal, id.Set(tag.Name, string(r.text)))
	}
	if refusal == nil {
		r.series, refusal = r.batch.Series(&id)
	}
	if refusal == nil {
		r.batch.Remember(r.spelling, r.series)
	}
	return refusal
}

// json returns the row as POST /v1/samples would read it again.
func (r *rows) json() []byte {
	object := []byte{'{'}
	for i := range r.table.Columns {
		column := &r.table.Columns[i]
		if i > 0 {
			object = append(object, ',')
		}
		object, _ = jsontext.AppendQuote(object, column.Name) // readers let only UTF-8 through
		object = append(object, ':')
		at := r.topic.FieldIndex(column.Name)
		spelled := column.Type == topology.String && !r.topic.Identifies(column.Name) && (at < 0 || len(r.topic.Fields[at].Shape) > 0)
		if spelled && jsontext.Value(column.Cell(r.row)).IsValid() {
			object = append(object, column.Cell(r.row)...)
		} else {
			object = column.AppendJSON(object, r.row)
		}
	}
	return append(object, '}')
}

package tablefeed

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/topology"
)

// rows adds the rows of one table to a batch.
type rows struct {
	batch        *ingest.Batch
	topic        *topology.Topic
	table        *block.Table
	times        *block.Column
	tags, fields []*block.Column
	names        [][]byte // of the fields
	hasArrays    bool

	row     int
	steps   int   // since the batch's size was last checked
	runEnds []int // where each tag next changes
	series  *ingest.Series
	turns   map[*ingest.Series]*turn
	turn    *turn
	// spelling has the names of the tags up to namesEnd, and then their values in the current row.
	spelling, text []byte
	namesEnd       int
}

func addTable(ctx context.Context, batch *ingest.Batch, topic *topology.Topic, table *block.Table, number func(row int) int) error {
	r := &rows{batch: batch, topic: topic, table: table, turns: map[*ingest.Series]*turn{}}
	timeName := timeColumnOf(topic, table)
	for i := range table.Columns {
		switch column := &table.Columns[i]; {
		case column.Name == timeName:
			r.times = column
		case column.Name == topology.ShotTimeColumn: // a read adds it, and works it out anew
		case topic.Identifies(column.Name):
			r.tags = append(r.tags, column)
		default:
			r.fields, r.names = append(r.fields, column), append(r.names, []byte(column.Name))
			r.hasArrays = r.hasArrays || len(column.Shape) > 0
		}
	}
	ready := r.readyFields()
	for _, tag := range r.tags {
		r.spelling = append(binary.AppendUvarint(r.spelling, uint64(len(tag.Name))), tag.Name...)
	}
	r.spelling = append(r.spelling, 0)
	r.namesEnd = len(r.spelling)
	for r.runEnds = make([]int, len(r.tags)); r.row < table.Rows; {
		if r.addInTurn(ready) {
			batch.Item = number(r.row - 1)
			continue
		}
		if err := r.makeRoom(ctx); err != nil {
			return err
		}
		end, refusal := r.runEnd(), r.findSeries()
		for r.noteTurn(end); r.row < end && r.steps < stepsPerCheck; r.steps++ {
			if from := r.row; ready != nil && refusal == nil {
				r.row = batch.AddRun(r.series, block.View[int64](r.times.Data), ready, from, end)
				if r.row > from {
					continue
				}
			}
			batch.Item = number(r.row)
			r.addRow(refusal)
			r.row++
		}
		batch.Item = number(r.row - 1)
	}
	return batch.OfferIfLarge(ctx)
}

// timeColumnOf returns the column that has the times. Without one named time, that is one which `send` would take.
func timeColumnOf(topic *topology.Topic, table *block.Table) string {
	if !hasColumn(table, topology.TimeColumn) {
		for _, column := range table.Columns {
			if ingest.MayBeTime(topic, column.Name) {
				return column.Name
			}
		}
	}
	return topology.TimeColumn
}

// A table can take far more room in a batch than it has itself, with many series or few of its topic's fields.
const stepsPerCheck = 256

// makeRoom now and then has a large batch written. That ends the life of its series.
func (r *rows) makeRoom(ctx context.Context) error {
	if r.steps < stepsPerCheck {
		return nil
	}
	era := r.batch.Era()
	err := r.batch.OfferIfLarge(ctx)
	if r.steps = 0; r.batch.Era() != era {
		r.turn = nil
		clear(r.turns)
	}
	return err
}

// readyFields returns the columns in the order of the topic's fields, if their rows can be stored as they are. Mostly they can.
func (r *rows) readyFields() (ready []*block.Column) {
	if r.topic.Class != topology.Measurement || len(r.fields) != len(r.topic.Fields) || r.times == nil || r.times.HasNulls() || !r.timesAreReady() {
		return nil
	}
	for i := range r.topic.Fields {
		field := &r.topic.Fields[i]
		at := slices.IndexFunc(r.fields, func(c *block.Column) bool { return c.Name == field.Name && c.SameType(field) })
		if at < 0 || field.Width() == 0 {
			return nil
		}
		ready = append(ready, r.fields[at])
	}
	return ready
}

// runEnd returns the next row of another series.
func (r *rows) runEnd() int {
	end := r.table.Rows
	for i, tag := range r.tags {
		if r.runEnds[i] <= r.row {
			r.runEnds[i] = tag.RunEnd(r.row, r.table.Rows)
		}
		end = min(end, r.runEnds[i])
	}
	return end
}

// addRow adds one row field by field, or refuses it if its series was refused. The letter of a large row is an
// Arrow stream, which no replay reads, since JSON would take several times its size.
func (r *rows) addRow(ofSeries *deadletter.Refusal) {
	input := r.json
	if r.hasArrays && r.table.RowSize(r.row) > topology.OrdinarySampleBytes {
		input, r.batch.Origin.Format = func() []byte { return r.table.Row(r.row).Arrow() }, ""
		defer func() { r.batch.Origin.Format = record.JSONFormat }()
	}
	at, refusal := r.time()
	if refusal = cmp.Or(ofSeries, refusal); refusal != nil {
		r.batch.Refuse(r.topic, "", input(), refusal)
		return
	}
	sample := r.batch.Start(r.series)
	for i, column := range r.fields {
		if r.topic.FieldIndex(column.Name) >= 0 || !column.Null(r.row) {
			sample.SetCell(r.names[i], column, r.row)
		}
	}
	sample.FinishFrom(at, input)
}

// timesAreReady reports whether all times are nanoseconds beyond doubt.
func (r *rows) timesAreReady() bool {
	doubtful := func(count int64) bool { return block.CheckBareCount(count) != nil }
	return r.times.Type == topology.Timestamp || r.holdsNanoseconds() && !slices.ContainsFunc(block.View[int64](r.times.Data), doubtful)
}

func (r *rows) holdsNanoseconds() bool {
	return r.times.Type == topology.Int64 && r.times.Name == topology.TimeColumn && r.batch.Origin.Precision == 0
}

func (r *rows) time() (int64, *deadletter.Refusal) {
	if r.times == nil || r.times.Null(r.row) {
		return r.batch.Origin.Arrival, nil
	} else if stamped := r.times.Type == topology.Timestamp; stamped || r.holdsNanoseconds() {
		if at := int64(binary.LittleEndian.Uint64(r.times.Cell(r.row))); stamped || block.CheckBareCount(at) == nil {
			return at, nil
		}
	}
	return r.batch.ReadTime(r.times.Name, string(block.AppendCellText(nil, r.times.Type, r.times.Cell(r.row))))
}

func (r *rows) findSeries() (refusal *deadletter.Refusal) {
	r.spelling = r.spelling[:r.namesEnd]
	for _, tag := range r.tags {
		if cell := tag.Cell(r.row); tag.Null(r.row) {
			r.spelling = append(r.spelling, 0)
		} else {
			r.spelling = append(binary.AppendUvarint(r.spelling, uint64(len(cell))+1), cell...)
		}
	}
	r.series = r.batch.Recall(r.spelling)
	if r.series != nil {
		return nil
	}
	id := ingest.NewIdentity(r.topic)
	for _, tag := range r.tags {
		if tag.Null(r.row) {
			continue
		}
		r.text = block.AppendCellText(r.text[:0], tag.Type, tag.Cell(r.row))
		if tag.Type.Float() {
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

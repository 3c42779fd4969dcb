// Package item has what the feeds of named items share, whether those are process variables, nodes or registers:
// where an item's values go, how they are stored, and how each item is doing.
package item

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/wire/sheet"
)

// Item is a source of values, and says where they go.
type Item struct {
	Name   string
	Topic  *topology.Topic
	Key    string
	Labels []string
	Field  *topology.Field
}

// UnitProblem says why values in some unit are not what the field declares, or returns "". A topic that keeps each series' unit has none.
func (i *Item) UnitProblem(unit string) string {
	if unit == "" || i.Field.Unit == "" || i.Topic.Identifies(topology.UnitColumn) || sheet.SameUnit(unit, i.Field.Unit) {
		return ""
	}
	return fmt.Sprintf("is in %q, and is stored unconverted in a field that is declared in %q", unit, i.Field.Unit)
}

// Reading is one sample of an item's series.
type Reading struct {
	// Time is 0 if the source gave none.
	Time int64
	// Cells has one row for each of some fields.
	Cells []block.Column
	Unit  string
	Mark  Mark
	// Refusal, if set, makes it a dead letter that no replay stores.
	Refusal *deadletter.Refusal
	// Content, if set, is bytes that two readings share only if they say the same. One that MayRepeat the last is then not stored again.
	Content   []byte
	MayRepeat bool
}

// CheckShape refuses an array of several dimensions whose rows the item's field would cut elsewhere.
func (i *Item) CheckShape(shape []int) error {
	fits := func(own, declared int) bool { return own == declared || declared == topology.AnyLength }
	if len(shape) > 1 && i.Field.Type != topology.String && !slices.EqualFunc(shape, i.Field.Shape, fits) {
		return fmt.Errorf("it has the shape %v, and the field %s has %v", shape, i.Field.Name, i.Field.Shape)
	}
	return nil
}

// Text is one row that is never null, since an empty string is a value.
func Text(name, value string) block.Column {
	column := block.Column{Field: topology.Field{Name: name, Type: topology.String}}
	column.AppendCell([]byte(value))
	return column
}

// Numbers is one row of little-endian numbers of a type, in the form that is nearest to a field's. It shares their memory.
func Numbers(field *topology.Field, of topology.Type, data []byte, lone bool) block.Column {
	column := block.Column{Field: topology.Field{Name: field.Name, Type: of}}
	if field.Type == of && len(data) == field.Width() {
		column.Shape = field.Shape
	} else if !lone {
		column.Shape = []int{topology.AnyLength}
	}
	if column.Data = data; column.Width() == 0 {
		column.Offsets = []int32{0, int32(len(data))}
	}
	return column
}

// tableOf is a sample as it could be posted.
func tableOf(id *ingest.Identity, at int64, cells []block.Column) *block.Table {
	columns := []block.Column{Text(topology.TimeColumn, block.FormatTime(at)), block.Text(id.Topic.Key, id.Key)}
	for i, label := range id.Labels {
		columns = append(columns, block.Text(id.Topic.Labels[i], label))
	}
	if id.Topic.Counts && id.Scaled {
		columns = append(columns, block.Float64(topology.SlopeColumn, id.Slope))
	}
	if id.Topic.Identifies(topology.UnitColumn) && (id.Scaled || !id.Topic.Counts) {
		columns = append(columns, block.Text(topology.UnitColumn, id.Unit))
	}
	return &block.Table{Rows: 1, Columns: append(columns, cells...)}
}

// rowOf is a sample as a dead letter has it, from which it can be replayed.
func rowOf(id *ingest.Identity, at int64, cells []block.Column) []byte {
	row, separator := []byte{}, byte('{')
	for _, column := range tableOf(id, at, cells).Columns {
		name, _ := json.Marshal(column.Name) // strings always marshal
		row, separator = column.AppendJSON(append(append(append(row, separator), name...), ':'), 0), ','
	}
	return append(row, '}')
}

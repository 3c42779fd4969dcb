package query

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/ingestd/ingestd/internal/base/suggest"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/correction"
	"github.com/ingestd/ingestd/internal/topology"
)

// arrange settles the result's columns.
func (r *Result) arrange() error {
	declared := r.presented(&r.Topic.Schema)
	var stored *topology.Schema
	for _, schema := range slices.Concat(r.pieces.schemas[r.pieces.ofKafka:], r.pieces.schemas[:r.pieces.ofKafka]) { // the oldest first
		schema = r.presented(schema)
		union, err := cmp.Or(stored, schema).Union(schema)
		if err != nil {
			return fmt.Errorf("%w: %w; narrow the window to one side of the change", ErrInvalid, err)
		}
		if err := r.checkUnits(union, schema); err != nil {
			return err
		}
		stored = union
	}
	if r.layout = declared; stored != nil {
		var err error
		if r.layout, err = declared.Union(stored); err != nil {
			r.layout = stored // the config has changed since, and the samples are what counts
		}
		r.adoptUnits(stored)
	}
	if r.layout.Counts { // their series' unit is that of the values that they stand for
		raw := *r.layout
		raw.Fields = slices.Clone(raw.Fields)
		raw.Fields[0].Unit = ""
		r.layout = &raw
	}
	if r.layout = widened(r.layout, r.scaled); r.Resample.Step != 0 {
		r.layout = r.Resample.Layout(r.layout)
	}
	for _, label := range r.Labels {
		if name := label.Name; !slices.Contains(r.layout.Labels, name) {
			return fmt.Errorf("%w: %s has no label %.256q%s", ErrInvalid, r.Topic.Name, name, suggest.Hint(name, r.layout.Labels))
		}
	}
	return nil
}

// adoptUnits makes the layout say the units that the samples were stored with.
func (r *Result) adoptUnits(stored *topology.Schema) {
	layout := *r.layout
	layout.Fields = slices.Clone(layout.Fields)
	for _, field := range stored.Fields {
		layout.Fields[layout.FieldIndex(field.Name)].Unit = field.Unit
	}
	if layout.HasUnit() {
		if layout.Fields[0].Unit = ""; len(r.units) == 1 { // or else only the unit column can tell
			layout.Fields[0].Unit = slices.Collect(maps.Keys(r.units))[0]
		}
	}
	r.layout = &layout
}

// checkUnits refuses to put values of two units in one column, where no column of units could tell them apart.
func (r *Result) checkUnits(union, schema *topology.Schema) error {
	for _, field := range schema.Fields {
		shown := union.Fields[union.FieldIndex(field.Name)].Unit
		if union.HasUnit() || shown == field.Unit {
			continue
		}
		mixed := fmt.Sprintf("%s is in %q in some samples and in %q in others", field.Name, shown, field.Unit)
		if shown != "" && field.Unit != "" && !r.AllowPartial {
			return fmt.Errorf("%w: %s; narrow the window to one side of the change, or give --allow-partial to take the numbers as they are", ErrInvalid, mixed)
		}
		r.warn(mixed)
	}
	return nil
}

// presented returns the schema that samples have in the result, where counts become values.
func (r *Result) presented(schema *topology.Schema) *topology.Schema {
	if !schema.Counts || r.Raw {
		return schema
	}
	value := topology.Field{Name: topology.ValueColumn, Type: topology.Float64, Unit: schema.Fields[0].Unit}
	return &topology.Schema{Key: schema.Key, Labels: schema.Labels, Fields: []topology.Field{value}}
}

// sendsCounts reports whether the client is left to scale the result's values, which must then all come from counts of one type.
func (r *Result) sendsCounts() bool {
	return r.Compact == AsStored && !r.Raw && len(r.countTypes) == 1 && !r.countTypes[0] && r.layout.HasUnit()
}

// sentLayout returns the columns that the result's tables have. Only counts that the client scales differ from the layout.
func (r *Result) sentLayout() *topology.Schema {
	if !r.sendsCounts() {
		return r.layout
	}
	sent := *r.layout
	for countType := range r.countTypes {
		sent.Counts, sent.Fields = true, []topology.Field{{Name: topology.CountsColumn, Type: countType, Unit: sent.Fields[0].Unit}}
	}
	return &sent
}

// Layout returns a table with the result's columns and no rows.
// A compact one lists the shots that were asked for, since those without samples leave no other trace.
func (r *Result) Layout() *block.Table {
	sent := r.sentLayout()
	layout := r.table(block.Empty(sent), sent)
	layout.Columns[0].Constant, layout.Metadata = r.Compact == AsStored, map[string]string{}
	if r.Compact != SpelledOut && len(r.Shots) > 0 {
		var ids []string
		for _, w := range r.windows.list {
			ids = append(ids, w.shot)
		}
		list, _ := json.Marshal(ids) // strings always marshal
		layout.Metadata["shots"] = string(list)
	}
	if r.sendsCounts() {
		layout.Metadata["scaled"] = "true"
	}
	r.describe(layout.Metadata)
	return layout
}

// describe adds to a table's metadata the corrections that shaped it, and the names of its arrays' axes.
func (r *Result) describe(metadata map[string]string) {
	if len(r.Corrections) > 0 {
		metadata["corrections"] = correction.JoinIDs(r.Corrections)
	}
	for _, field := range r.layout.Fields {
		if len(field.Axes) > 0 {
			axes, _ := json.Marshal(field.Axes) // strings always marshal
			metadata["axes."+field.Name] = string(axes)
		}
	}
}

// Fields returns those of the result's samples.
func (r *Result) Fields() []topology.Field { return r.layout.Fields }

// LabelNames returns the names of the result's label columns.
func (r *Result) LabelNames() []string { return r.layout.Labels }

func (r *Result) table(b *block.Block, sent *topology.Schema) *block.Table {
	var columns []block.Column
	period := b.Period()
	if r.Compact == AsStored && period > 0 {
		columns = b.Slice(0, 1).Identity(r.layout)
		columns[0].Constant = true
	} else {
		columns = b.Identity(r.layout)
	}
	for _, field := range sent.Fields {
		columns = append(columns, b.Column(field))
	}
	if r.layout.HasUnit() {
		columns = append(columns, block.Text(topology.UnitColumn, b.Unit))
	}
	if len(r.Shots) > 0 {
		columns = append(columns, r.shotTimes(b))
	}
	if r.sendsCounts() {
		columns = append(columns, block.Float64(topology.SlopeColumn, b.Slope), block.Float64(topology.InterceptColumn, b.Intercept))
	}
	if r.Compact == AsStored {
		columns = append(columns, block.Column{Field: topology.Field{Name: "period_ns", Type: topology.Int64}, Data: block.Bytes([]int64{period}), Constant: true})
	}
	return &block.Table{Rows: b.Rows, Columns: columns}
}

func (r *Result) shotTimes(b *block.Block) block.Column {
	field := topology.Field{Name: topology.ShotTimeColumn, Type: topology.Float64, Unit: "s"}
	if r.Compact != SpelledOut {
		field.Type = topology.Timestamp
	}
	zero := b.Trigger
	if zero == 0 && (b.Rows > 0 || r.Compact != SpelledOut) { // in the layout, a constant would say that `t` never varies within a table
		return block.Null(field)
	}
	if r.Compact != SpelledOut {
		return block.Column{Field: field, Data: block.Bytes([]int64{zero}), Constant: true}
	}
	seconds := make([]float64, b.Rows)
	for row := range seconds {
		seconds[row] = float64(b.Time(row)-zero) / 1e9
	}
	return block.Column{Field: field, Data: block.Bytes(seconds)}
}

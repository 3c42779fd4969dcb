// Package query reads samples from Parquet and Kafka as one result, each once.
package query

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/coldstore"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/suggest"
	"github.com/ingestd/ingestd/internal/topology"
)

// Errors that are the caller's to mend.
var (
	ErrInvalid  = errors.New("invalid query")
	ErrNotFound = errors.New("not found")
)

// Query selects samples of one topic. What is left unset selects everything.
type Query struct {
	Topic *topology.Topic
	Keys  []string
	// Labels gives the values that each named label may have.
	Labels map[string][]string
	Shot   string
	// From is in the window, and To is not.
	From, To *int64
	// Raw asks for counts instead of values.
	Raw bool
}

// Engine answers queries.
type Engine struct {
	Cluster  *kafka.Cluster
	Store    *coldstore.Folder
	Timeline func(machine string) *shot.Timeline
	// Scratch is a folder for what Kafka holds of a large result.
	Scratch string
}

// Result is a query that is ready to be streamed. The caller must Close it.
type Result struct {
	// Warnings says what the result may lack.
	Warnings []string

	query    Query
	timeline *shot.Timeline
	window   shot.Span // of the query's shot
	zero     *shot.Moment
	from, to int64 // both in the result

	layout  *topology.Schema
	pieces  []piece
	files   fileCache
	scratch spill
}

// Plan finds the samples of a query. Once it has returned, Kafka is no longer needed.
func (e *Engine) Plan(ctx context.Context, q Query) (*Result, error) {
	if !q.Topic.Tiered() {
		return nil, fmt.Errorf("%w: %s", ErrInvalid, whyUnreadable(q.Topic))
	}
	r := &Result{query: q, timeline: e.Timeline(q.Topic.Machine()), from: math.MinInt64, to: math.MaxInt64}
	r.files.store, r.scratch.folder = e.Store, e.Scratch
	if q.From != nil {
		r.from = *q.From
	}
	if q.To != nil {
		if *q.To < r.from {
			return nil, fmt.Errorf("%w: the window ends before it starts", ErrInvalid)
		}
		r.to = max(*q.To, math.MinInt64+1) - 1
	}
	announced, window, known := r.timeline.Find(q.Shot)
	r.window, r.zero = window, announced.Zero()
	err := r.gather(ctx, e)
	if err == nil {
		err = r.arrange()
	}
	if err == nil && q.Shot != "" && !known && len(r.pieces) == 0 && len(r.Warnings) == 0 {
		err = r.unknownShot()
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func whyUnreadable(topic *topology.Topic) string {
	if topic.Class == topology.State {
		return topic.Name + " keeps no history: use `ingestd state`, or give it a tier_after"
	}
	return fmt.Sprintf("%s is of the class %s, which holds no samples", topic.Name, topic.Class)
}

func (r *Result) unknownShot() error {
	var ids []string
	for _, known := range slices.Backward(r.timeline.Shots()) {
		ids = append(ids, known.ID)
	}
	return fmt.Errorf("%w: %s has no shot %.256q, and no selected sample names it%s",
		ErrNotFound, r.query.Topic.Machine(), r.query.Shot, suggest.Hint(r.query.Shot, ids))
}

// arrange settles the result's columns, and puts its pieces in order.
func (r *Result) arrange() error {
	declared := r.presented(&r.query.Topic.Schema)
	var stored *topology.Schema
	merged := map[*topology.Schema]bool{}
	for _, p := range r.pieces {
		if merged[p.schema] {
			continue
		}
		if merged[p.schema] = true; stored == nil {
			stored = p.schema
		}
		union, err := stored.Union(p.schema)
		if err != nil {
			return fmt.Errorf("%w: %w; narrow the window to one side of the change", ErrInvalid, err)
		}
		r.warnOfUnits(union, p.schema)
		stored = union
	}
	if r.layout = declared; stored != nil {
		var err error
		if r.layout, err = declared.Union(stored); err != nil {
			r.layout = stored // the config has changed since, and the samples are what counts
		}
		r.adoptUnits(stored)
	}
	for _, name := range slices.Sorted(maps.Keys(r.query.Labels)) {
		if !slices.Contains(r.layout.Labels, name) {
			return fmt.Errorf("%w: %s has no label %.256q%s", ErrInvalid, r.query.Topic.Name, name, suggest.Hint(name, r.layout.Labels))
		}
	}
	for i := range r.pieces {
		r.pieces[i].series = r.pieces[i].series.Relabel(r.pieces[i].schema, r.layout)
	}
	slices.SortStableFunc(r.pieces, comparePieces)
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
		layout.Fields[0].Unit = r.pieces[0].series.Unit
		if slices.ContainsFunc(r.pieces, func(p piece) bool { return p.series.Unit != layout.Fields[0].Unit }) {
			layout.Fields[0].Unit = "" // only the unit column can tell
		}
	}
	r.layout = &layout
}

func (r *Result) warnOfUnits(union, schema *topology.Schema) {
	for _, field := range schema.Fields {
		if shown := union.Fields[union.FieldIndex(field.Name)].Unit; !union.HasUnit() && shown != field.Unit {
			r.warn(fmt.Sprintf("%s is in %q in some samples and in %q in others", field.Name, shown, field.Unit))
		}
	}
}

func (r *Result) warn(warning string) {
	const mostWarnings = 20
	if len(r.Warnings) < mostWarnings && !slices.Contains(r.Warnings, warning) {
		r.Warnings = append(r.Warnings, warning)
	}
}

// presented returns the schema that samples have in the result, where counts become values.
func (r *Result) presented(schema *topology.Schema) *topology.Schema {
	if !schema.Counts || r.query.Raw {
		return schema
	}
	value := topology.Field{Name: topology.ValueColumn, Type: topology.Float64, Unit: schema.Fields[0].Unit}
	return &topology.Schema{Key: schema.Key, Labels: schema.Labels, Fields: []topology.Field{value}}
}

// Layout returns a table with the result's columns and no rows.
func (r *Result) Layout() *block.Table { return r.table(block.Empty(r.layout)) }

func (r *Result) table(b *block.Block) *block.Table {
	columns := b.Identity(r.layout)
	for _, field := range r.layout.Fields {
		columns = append(columns, b.Column(field))
	}
	if r.layout.HasUnit() {
		columns = append(columns, block.Text(topology.UnitColumn, b.Unit))
	}
	if r.query.Shot != "" {
		columns = append(columns, r.shotTimes(b))
	}
	return &block.Table{Rows: b.Rows, Columns: columns}
}

func (r *Result) shotTimes(b *block.Block) block.Column {
	field := topology.Field{Name: topology.ShotTimeColumn, Type: topology.Float64, Unit: "s"}
	zero := b.Trigger
	if zero == 0 && r.zero == nil {
		return block.Null(field)
	} else if zero == 0 {
		zero = r.zero.At
	}
	seconds := make([]float64, b.Rows)
	for row := range seconds {
		seconds[row] = float64(b.Time(row)-zero) / 1e9
	}
	return block.Column{Field: field, Data: block.Bytes(seconds)}
}

// Close frees the result's files.
func (r *Result) Close() {
	r.files.close()
	r.scratch.close()
}

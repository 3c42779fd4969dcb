// Package block holds consecutive samples of one series as typed columns, and
// their Arrow and JSON forms. It is the only package that imports Arrow.
package block

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"sort"
	"strconv"

	"github.com/ingestd/ingestd/internal/topology"
)

// Series says whose samples a block holds, and how to read them.
type Series struct {
	Key string `json:"key"`
	// Labels follows the schema's labels; "" is a label that was not given.
	Labels []string `json:"labels,omitempty"`
	Shot   string   `json:"shot_id,omitempty"`
	// ShotInferred marks a shot that ingestd chose by time, as opposed to one that the sender named.
	ShotInferred bool `json:"shot_inferred,omitempty"`
	// Unit applies where the schema has one field, and overrides that field's.
	Unit      string  `json:"unit,omitempty"`
	Slope     float64 `json:"slope,omitempty"`
	Intercept float64 `json:"intercept,omitempty"`
	// Trigger is the time that the trigger's row of a burst has among the stored times, and Burst says which burst that is.
	Trigger int64  `json:"trigger_ns,omitempty"`
	Burst   *Burst `json:"burst,omitempty"`
	// Timing is Drifted or Stalled where a digitizer's times are in doubt.
	Timing string `json:"timing,omitempty"`
	// Feed is the one that took the samples in, and Rate is its rows a second, where it has a rate.
	Feed string  `json:"feed,omitempty"`
	Rate float64 `json:"rate_hz,omitempty"`
	// Version is set for samples that were sent to replace others. Reads leave them out unless a correction makes it current.
	Version string `json:"version,omitempty"`
}

// Compare orders series by key and labels, the two things that tell them apart.
func (s *Series) Compare(other *Series) int {
	return cmp.Or(cmp.Compare(s.Key, other.Key), slices.Compare(s.Labels, other.Labels))
}

// AppendIdentity appends bytes that two series share only if they are alike in everything.
func (s *Series) AppendIdentity(dst []byte) []byte {
	appendText := func(text string) { dst = append(binary.AppendUvarint(dst, uint64(len(text))), text...) }
	appendText(s.Key)
	for _, label := range s.Labels {
		appendText(label)
	}
	appendText(s.Shot)
	appendText(s.Unit)
	dst = binary.LittleEndian.AppendUint64(dst, math.Float64bits(s.Slope))
	dst = binary.LittleEndian.AppendUint64(dst, math.Float64bits(s.Intercept))
	appendText(s.Feed)
	dst = binary.AppendVarint(binary.LittleEndian.AppendUint64(dst, math.Float64bits(s.Rate)), s.Trigger)
	appendText(s.Timing)
	appendText(s.Version)
	if s.Burst != nil {
		dst = binary.AppendVarint(binary.AppendVarint(dst, s.Burst.Arrival), s.Burst.TriggerArrival)
	}
	return strconv.AppendBool(dst, s.ShotInferred)
}

// Relabel returns the series with its labels moved from one schema's order to another's.
func (s Series) Relabel(from, to *topology.Schema) Series {
	if slices.Equal(from.Labels, to.Labels) {
		return s
	}
	labels := make([]string, len(to.Labels))
	for i, name := range to.Labels {
		if at := slices.Index(from.Labels, name); at >= 0 {
			labels[i] = s.Labels[at]
		}
	}
	s.Labels = labels
	return s
}

// Block is consecutive samples of one series.
type Block struct {
	Schema *topology.Schema
	Series
	Rows int
	// Times holds each sample's time in nanoseconds, unless RateHz is set.
	Times []int64
	// StartNS and RateHz give the times of evenly spaced samples.
	StartNS int64
	RateHz  float64
	// RateInferred says that the rate was only found in the samples' times. It promises nothing of the time until the next block.
	RateInferred bool
	// Columns follows the schema's fields.
	Columns []Column
}

// New returns an empty block.
func New(schema *topology.Schema, series Series) *Block {
	b := &Block{Schema: schema, Series: series, Columns: make([]Column, len(schema.Fields))}
	for i, field := range schema.Fields {
		b.Columns[i].Field = field
	}
	return b
}

// Even reports whether the times follow from a start and a rate.
func (b *Block) Even() bool { return b.RateHz != 0 }

// Time returns the time of one row.
func (b *Block) Time(row int) int64 {
	if b.Even() {
		return b.StartNS + Offset(row, b.RateHz)
	}
	return b.Times[row]
}

// AppendTimes appends the time of every row to dst.
func (b *Block) AppendTimes(dst []int64) []int64 {
	if !b.Even() {
		return append(dst, b.Times...)
	}
	start := len(dst)
	dst = slices.Grow(dst, b.Rows)[:start+b.Rows]
	fillTimes(dst[start:], b.StartNS, b.RateHz)
	return dst
}

// SpellTimes gives an evenly spaced block a time for each row.
func (b *Block) SpellTimes() {
	if b.Even() {
		b.Times, b.RateHz = b.AppendTimes(b.Times[:0]), 0
	}
}

// ImplyTimes undoes SpellTimes, if a start and a rate give every row its time exactly.
func (b *Block) ImplyTimes() {
	if b.Even() || b.Rows < 2 || b.Times[1] <= b.Times[0] {
		return
	}
	period := b.Times[1] - b.Times[0]
	even := Block{StartNS: b.Times[0], RateHz: 1e9 / float64(period)}
	if even.RateHz < MinRateHz || even.Period() != period || even.Time(b.Rows-1) < even.StartNS {
		return
	}
	next := even.StartNS
	for _, at := range b.Times {
		if at != next {
			return
		}
		next += period
	}
	b.Times, b.StartNS, b.RateHz, b.RateInferred = nil, even.StartNS, even.RateHz, true
}

// DeclaredRate returns the rate that the block's feed keeps to, by which samples can be found missing, or 0.
func (b *Block) DeclaredRate() float64 {
	if b.RateInferred {
		return 0
	}
	return b.RateHz
}

// Span returns the earliest and the latest time of a block that has rows.
func (b *Block) Span() (first, last int64) {
	if b.Even() {
		return b.StartNS, b.Time(b.Rows - 1)
	}
	first, last = b.Times[0], b.Times[0]
	for _, at := range b.Times {
		first, last = min(first, at), max(last, at)
	}
	return first, last
}

// Search returns the first row at or after t, in a block that is in time order.
func (b *Block) Search(t int64) int {
	return sort.Search(b.Rows, func(row int) bool { return b.Time(row) >= t })
}

// Slice returns rows [from, to), sharing memory with b. No sample's time changes.
func (b *Block) Slice(from, to int) *Block {
	part := *b
	part.Rows = to - from
	part.Columns = make([]Column, len(b.Columns))
	for i := range b.Columns {
		part.Columns[i] = b.Columns[i].Slice(from, to)
	}
	switch {
	case !b.Even():
		part.Times = b.Times[from:to]
	case from == 0 || wholePeriod(b.RateHz):
		part.StartNS = b.Time(from)
	default: // a new start would round differently
		part.Times, part.RateHz = make([]int64, part.Rows), 0
		for row := range part.Times {
			part.Times[row] = b.Time(from + row)
		}
	}
	return &part
}

// Append copies the samples of src, and gives each row a time of its own. Fields that src lacks are null.
func (b *Block) Append(src *Block) {
	b.SpellTimes()
	b.Times = src.AppendTimes(growByDoubling(b.Times, src.Rows))
	b.appendColumns(src)
}

// AppendRow copies one sample of a block with the same fields, into a block whose rows have their own times.
func (b *Block) AppendRow(src *Block, row int) {
	b.Times, b.Rows = append(b.Times, src.Time(row)), b.Rows+1
	for i := range b.Columns {
		b.Columns[i].AppendRow(&src.Columns[i], row)
	}
}

// Extend is Append, but the block stays evenly spaced for as long as its samples are a whole period apart.
func (b *Block) Extend(src *Block) {
	if b.Rows == 0 && src.Period() > 0 {
		b.StartNS, b.RateHz, b.RateInferred = src.StartNS, src.RateHz, src.RateInferred
	}
	if b.Even() && b.RateHz == src.RateHz && b.Time(b.Rows) == src.StartNS {
		b.appendColumns(src)
	} else {
		b.Append(src)
	}
}

// Period is the nanoseconds between evenly spaced samples, or 0 if that is no whole number.
func (b *Block) Period() int64 {
	if !b.Even() || !wholePeriod(b.RateHz) {
		return 0
	}
	return int64(1e9 / b.RateHz)
}

func (b *Block) appendColumns(src *Block) {
	for i := range b.Columns {
		column := src.Column(b.Columns[i].Field)
		b.Columns[i].Append(&column, src.Rows)
	}
	b.Rows += src.Rows
}

// growByDoubling makes room for more items. Append would grow a long slice by a quarter, and so copy it five times over.
func growByDoubling[T any](items []T, more int) []T {
	if len(items)+more <= cap(items) {
		return items
	}
	return slices.Grow(items, max(more, len(items)))
}

// Column returns the block's values of a field, or nulls if it has no such field.
func (b *Block) Column(field topology.Field) Column {
	if at := b.Schema.FieldIndex(field.Name); at >= 0 {
		return b.Columns[at]
	}
	return Null(field)
}

// Values returns a block's counts as the values that they stand for.
func (b *Block) Values() Column {
	counts := &b.Columns[0]
	field := topology.Field{Name: topology.ValueColumn, Type: topology.Float64, Unit: counts.Unit}
	return Column{Field: field, Data: Scale(counts.Data, counts.Type, b.Slope, b.Intercept), Nulls: counts.Nulls}
}

// WithValues returns a block that has the values in place of the counts.
func (b *Block) WithValues() *Block {
	values := *b
	values.Columns = []Column{b.Values()}
	values.Schema = &topology.Schema{Key: b.Schema.Key, Labels: b.Schema.Labels, Fields: []topology.Field{values.Columns[0].Field}}
	return &values
}

// Sorted returns the block in time order. Samples of equal time keep their order.
func (b *Block) Sorted() *Block {
	if b.Even() || slices.IsSorted(b.Times) {
		return b
	}
	order := make([]int, b.Rows)
	for row := range order {
		order[row] = row
	}
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(b.Times[i], b.Times[j]) })
	sorted := New(b.Schema, b.Series)
	for _, row := range order {
		sorted.AppendRow(b, row)
	}
	return sorted
}

// Size is the bytes that the samples take.
func (b *Block) Size() int {
	size := 8 * len(b.Times)
	for i := range b.Columns {
		size += len(b.Columns[i].Values()) + 4*len(b.Columns[i].Offsets)
	}
	return size
}

// Reset empties the block and keeps its memory.
func (b *Block) Reset() {
	b.Rows, b.RateHz, b.Times = 0, 0, b.Times[:0]
	for i := range b.Columns {
		b.Columns[i].Reset()
	}
}

// Table is rows as a file shows them, with whatever a block knows of its series spelled out as columns.
type Table struct {
	Rows    int
	Columns []Column
	// Metadata, in the layout of an Arrow stream or a Parquet file, becomes that of the whole.
	Metadata map[string]string
}

// Fields describes the table's columns.
func (t *Table) Fields() []topology.Field {
	fields := make([]topology.Field, len(t.Columns))
	for i := range t.Columns {
		fields[i] = t.Columns[i].Field
	}
	return fields
}

// Identity returns the columns that start every table: time, key, labels and
// shot. The layout has every label of the block, and perhaps more.
func (b *Block) Identity(layout *topology.Schema) []Column {
	times := b.Times
	if b.Even() {
		times = b.AppendTimes(nil)
	}
	columns := []Column{{Field: timeField, Data: Bytes(times)}, Text(layout.Key, b.Key)}
	for i, label := range b.Relabel(b.Schema, layout).Labels {
		columns = append(columns, Text(layout.Labels[i], label))
	}
	if !layout.ShotKeyed() {
		columns = append(columns, Text(topology.ShotColumn, b.Shot))
	}
	return columns
}

// Empty returns a block of no samples, whose table shows a schema's columns.
func Empty(schema *topology.Schema) *Block {
	return New(schema, Series{Labels: make([]string, len(schema.Labels))})
}

var timeField = topology.Field{Name: topology.TimeColumn, Type: topology.Timestamp}

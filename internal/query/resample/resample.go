// Package resample turns the samples of one series into a row for each step of time. It does no I/O.
//
// A step with nothing to go on has no row, so no value is made up across a hole.
package resample

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/ingestd/ingestd/internal/base/suggest"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
)

// Method says how a step gets its value.
type Method string

// The methods. The first four go by the samples within the step, and Linear by the two on either side of its start.
const (
	Mean   Method = "mean"
	Min    Method = "min"
	Max    Method = "max"
	Last   Method = "last"
	Linear Method = "linear"
)

// ParseMethod returns the method of that name.
func ParseMethod(name string) (Method, error) {
	names := []string{string(Mean), string(Min), string(Max), string(Last), string(Linear)}
	if !slices.Contains(names, name) {
		return "", fmt.Errorf("unknown method %.64q%s", name, suggest.Hint(name, names))
	}
	return Method(name), nil
}

// Rule is a step in nanoseconds, and a method, which is Mean if it is left out.
type Rule struct {
	Step   int64
	Method Method
}

// computes reports whether a field's rows are worked out from its numbers. Otherwise they are the last sample's.
func (r Rule) computes(field *topology.Field) bool {
	return r.Method != Last && field.Type != topology.String
}

// Layout returns the columns that resampling makes of others. What is computed is float64.
func (r Rule) Layout(samples *topology.Schema) *topology.Schema {
	layout := *samples
	layout.Fields = slices.Clone(layout.Fields)
	for i := range layout.Fields {
		if r.computes(&layout.Fields[i]) {
			layout.Fields[i].Type = topology.Float64
		}
	}
	return &layout
}

// Resampler takes the samples of one series in time order.
type Resampler interface {
	// Add takes more samples, and does not keep the block.
	Add(*block.Block) error
	// End says that there are no more.
	End()
	// Write passes on some of the rows that are due, and reports whether there are more. It must get to the last before Add is called again.
	Write() (more bool, err error)
}

// New returns a resampler whose rows have a layout that the rule gave. Steps count from the samples' trigger if fromTrigger
// is set, and otherwise from 1970. A block lasts until out returns.
func New(rule Rule, layout *topology.Schema, fromTrigger bool, out func(*block.Block) error) Resampler {
	rule.Method = cmp.Or(rule.Method, Mean)
	rows := rows{Rule: rule, fromTrigger: fromTrigger, out: out, made: block.Empty(layout)}
	if rule.Method == Linear {
		return &interpolator{rows: rows, samples: block.Empty(layout), next: math.MinInt64}
	}
	return &reducer{rows: rows, fields: make([]reduction, len(layout.Fields))}
}

// rows gathers the rows of any method.
type rows struct {
	Rule
	fromTrigger bool
	out         func(*block.Block) error
	made        *block.Block
	ended       bool
}

func (r *rows) End() { r.ended = true }

// stepOf returns the start of the step that a time of a series lies in.
func (r *rows) stepOf(series *block.Series, at int64) int64 {
	phase := func(t int64) int64 {
		if t %= r.Step; t < 0 {
			return t + r.Step
		}
		return t
	}
	into := phase(at)
	if r.fromTrigger {
		into = phase(into - phase(series.Trigger))
	}
	return block.Later(at, -into)
}

// columnsOf returns a block's samples as the layout's columns.
func (r *rows) columnsOf(b *block.Block) []block.Column {
	columns := make([]block.Column, len(r.made.Columns))
	for i, field := range r.made.Schema.Fields {
		if columns[i] = b.Column(field); columns[i].Type != field.Type {
			columns[i] = columns[i].AsFloat64()
		}
	}
	return columns
}

// full reports whether the rows that have been made should be passed on.
func (r *rows) full() bool {
	const mostRows, mostBytes = 8 << 10, 512 << 10
	return r.made.Rows >= mostRows || r.made.Size() >= mostBytes
}

// begin adds a row, to which the caller must then add a cell in each column.
func (r *rows) begin(series *block.Series, at int64) (err error) {
	if r.made.Shot != series.Shot || r.made.Unit != series.Unit || r.full() {
		err = r.flush()
	}
	r.made.Series, r.made.Times, r.made.Rows = *series, append(r.made.Times, at), r.made.Rows+1
	return err
}

func (r *rows) flush() error {
	if r.made.Rows == 0 {
		return nil
	}
	defer r.made.Reset()
	return r.out(r.made)
}

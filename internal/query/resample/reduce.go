package resample

import (
	"cmp"
	"math"
	"sort"

	"github.com/ingestd/ingestd/internal/block"
)

// reducer gives each step a value from the samples within it.
type reducer struct {
	rows
	// open is set while a step has samples and no row. Its series has no shot if those are of several.
	open   bool
	start  int64
	series block.Series
	fields []reduction
}

// reduction is one field of the open step.
type reduction struct {
	// present is set once a sample has had the field.
	present bool
	last    []byte
	// For each element of an array, values has the sum or the extreme of so many numbers.
	values []float64
	counts []int64
}

func (r *reducer) Add(b *block.Block) error {
	columns := r.columnsOf(b)
	for from, to := 0, 0; from < b.Rows; from = to {
		start := r.stepOf(&b.Series, b.Time(from))
		if r.open && (start != r.start || b.Unit != r.series.Unit) {
			if err := r.endStep(); err != nil {
				return err
			}
		}
		if !r.open {
			r.open, r.start, r.series = true, start, b.Series
		} else if r.series.Shot != b.Shot {
			r.series.Shot = ""
		}
		to = rowAfter(b, from, block.Later(start, r.Step-1))
		for i := range columns {
			r.reduce(&r.fields[i], &columns[i], from, to)
		}
	}
	return nil
}

// rowAfter returns the first row beyond one whose time is after another. It looks nearby first, since a step may have few samples.
func rowAfter(b *block.Block, row int, at int64) int {
	stride := 1
	for ; row+stride < b.Rows && b.Time(row+stride) <= at; stride *= 2 {
		row += stride
	}
	return row + 1 + sort.Search(min(stride, b.Rows-row)-1, func(i int) bool { return b.Time(row+1+i) > at })
}

func (r *reducer) reduce(field *reduction, column *block.Column, from, to int) {
	switch {
	case !r.computes(&column.Field):
		for row := to - 1; row >= from; row-- {
			if !column.Null(row) {
				field.present, field.last = true, append(field.last[:0], column.Cell(row)...)
				return
			}
		}
	case len(column.Shape) == 0 && len(column.Nulls) == 0:
		field.widen(1)
		field.fold(r.Method, 0, block.View[float64](column.Data)[from:to])
	default:
		for row := from; row < to; row++ {
			if !column.Null(row) {
				elements := block.View[float64](column.Cell(row))
				field.widen(len(elements))
				for i := range elements {
					field.fold(r.Method, i, elements[i:i+1])
				}
			}
		}
	}
}

func (f *reduction) widen(elements int) {
	for f.present = true; len(f.values) < elements; {
		f.values, f.counts = append(f.values, 0), append(f.counts, 0)
	}
}

// fold takes more numbers for one element, and passes over NaN.
func (f *reduction) fold(method Method, element int, numbers []float64) {
	value, count := f.values[element], f.counts[element]
	isMean, isMin := method == Mean, method == Min
	for _, number := range numbers {
		switch {
		case math.IsNaN(number):
			continue
		case isMean:
			value += number
		case count == 0, isMin && number < value, !isMin && number > value:
			value = number
		}
		count++
	}
	f.values[element], f.counts[element] = value, count
}

func (r *reducer) endStep() error {
	err := r.begin(&r.series, r.start)
	for i := range r.fields {
		switch field, column := &r.fields[i], &r.made.Columns[i]; {
		case !field.present:
			column.AppendNull()
		case r.computes(&column.Field):
			column.AppendCell(block.Bytes(field.results(r.Method)))
		default:
			column.AppendCell(field.last)
		}
		r.fields[i] = reduction{last: r.fields[i].last, values: r.fields[i].values[:0], counts: r.fields[i].counts[:0]}
	}
	r.open = false
	return err
}

func (f *reduction) results(method Method) []float64 {
	for i, count := range f.counts {
		if count == 0 {
			f.values[i] = math.NaN()
		} else if method == Mean {
			f.values[i] /= float64(count)
		}
	}
	return f.values
}

func (r *reducer) Write() (more bool, err error) {
	if r.ended && r.open {
		err = r.endStep()
	}
	return false, cmp.Or(err, r.flush())
}

// Package moments sums up numbers: their count, extremes, mean and root mean square. It does no I/O.
//
// Sums are kept to twice a float's precision, so that a result does not depend on how its samples were cut into runs.
package moments

import (
	"math"
	"slices"

	"github.com/ingestd/ingestd/internal/base/pack"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/delta"
	"github.com/ingestd/ingestd/internal/topology"
)

// Moments sums up some numbers. The zero value has none.
type Moments struct {
	// Count is of the numbers, and Missing is of the NaNs and nulls among them, which count for nothing else.
	Count, Missing int64
	Min, Max       float64
	sum, squares   wide
}

// Mean is NaN if there are no numbers.
func (m *Moments) Mean() float64 { return m.sum.value() / float64(m.Count) }

// RMS is the root of the mean square.
func (m *Moments) RMS() float64 { return math.Sqrt(max(m.squares.value(), 0) / float64(m.Count)) }

// Include adds the numbers of another.
func (m *Moments) Include(other Moments) {
	if m.Count == 0 {
		m.Min, m.Max = other.Min, other.Max
	} else if other.Count > 0 {
		m.Min, m.Max = min(m.Min, other.Min), max(m.Max, other.Max)
	}
	m.Count, m.Missing = m.Count+other.Count, m.Missing+other.Missing
	m.sum, m.squares = m.sum.plus(other.sum), m.squares.plus(other.squares)
}

// Scale gives the moments that the numbers would have if each were multiplied by a gain, and had an offset added.
func (m *Moments) Scale(gain, offset float64) {
	if m.Min, m.Max = block.ScaleOne(m.Min, gain, offset), block.ScaleOne(m.Max, gain, offset); gain < 0 {
		m.Min, m.Max = m.Max, m.Min
	}
	m.sum, m.squares = m.sum.times(gain), m.squares.times(gain).times(gain)
	offsets := wide{high: float64(m.Count)}.times(offset)
	if !math.IsInf(m.squares.high, 0) {
		m.squares = m.squares.plus(m.sum.times(2 * offset)).plus(offsets.times(offset))
	}
	m.sum = m.sum.plus(offsets)
}

// Of sums up a column of numbers or bools. Each element of an array counts.
func Of(column *block.Column) (m Moments) {
	if !column.HasNulls() {
		return ofNumbers(column.Type, column.Values())
	}
	for from, to := 0, 0; from < len(column.Nulls); from = to + 1 {
		for to = from; to < len(column.Nulls) && !column.Nulls[to]; {
			to++
		}
		if m.Include(ofNumbers(column.Type, new(column.Slice(from, to)).Values())); to < len(column.Nulls) {
			m.Missing++
		}
	}
	return m
}

func ofNumbers(t topology.Type, data []byte) (m Moments) {
	const atOnce = 2048
	switch {
	case len(data) == 0:
	case t == topology.Int16:
		m = ofCounts(block.View[int16](data))
	case t == topology.Uint16:
		m = ofCounts(block.View[uint16](data))
	default:
		var floats []float64
		for part := range slices.Chunk(data, atOnce*t.Size()) {
			floats = block.AppendAs(floats[:0], t, part)
			m.Include(ofFloats(floats))
		}
	}
	return m
}

// ofCounts is exact, since no run has so many counts that their squares overflow.
func ofCounts[T int16 | uint16](counts []T) Moments {
	var sum, squares int64
	for _, count := range counts {
		sum, squares = sum+int64(count), squares+int64(count)*int64(count)
	}
	least, greatest := delta.Extremes(counts)
	return Moments{Count: int64(len(counts)), Min: float64(least), Max: float64(greatest), sum: wideOf(sum), squares: wideOf(squares)}
}

func ofFloats(values []float64) Moments {
	m := Moments{Min: math.Inf(1), Max: math.Inf(-1)}
	for _, value := range values {
		if math.IsNaN(value) {
			m.Missing++
			continue
		}
		if value < m.Min {
			m.Min = value
		}
		if value > m.Max {
			m.Max = value
		}
		m.sum, m.squares = m.sum.plus(wide{high: value}), m.squares.plus(wide{high: value}.times(value))
	}
	m.Count = int64(len(values)) - m.Missing
	return m
}

// Pack appends the moments.
func (m *Moments) Pack(w *pack.Writer) {
	w.Ints(m.Count, m.Missing)
	w.Floats(m.Min, m.Max, m.sum.high, m.sum.low, m.squares.high, m.squares.low)
}

// Unpack undoes Pack.
func Unpack(r *pack.Reader) Moments {
	return Moments{r.Int64(), r.Int64(), r.Float(), r.Float(), wide{r.Float(), r.Float()}, wide{r.Float(), r.Float()}}
}

// wide is a number as a float, and what rounding has left out of that.
type wide struct{ high, low float64 }

func wideOf(whole int64) wide { return wide{float64(whole), float64(whole - int64(float64(whole)))} }

func (w wide) value() float64 {
	if math.IsNaN(w.low) { // which it is once the number is infinite
		return w.high
	}
	return w.high + w.low
}

// plus is Knuth's two-sum.
func (w wide) plus(other wide) wide {
	sum := w.high + other.high
	taken := sum - w.high
	return wide{sum, w.low + other.low + ((w.high - (sum - taken)) + (other.high - taken))}
}

func (w wide) times(factor float64) wide {
	product := float64(w.high * factor)
	return wide{product, math.FMA(w.high, factor, -product) + w.low*factor}
}

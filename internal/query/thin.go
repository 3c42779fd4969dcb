package query

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
)

// thinner limits the number of samples of one series. It keeps the first and the last, and each field's lowest and highest
// in equal stretches of time.
type thinner struct {
	out    func(*block.Block) error
	fields []string
	// sides is the count of extremes that a stretch keeps of a field.
	sides int
	ends  bool
	span  block.Span
	// width is that of a stretch, or 0 if one stretch covers all times.
	width uint64

	// left counts the samples that are still to come, and seen those that have been added.
	left, seen int
	stretch    uint64
	picks      []pick // for each field's highest and lowest; then the stretch's first, and the series' ends
	chosen     []pick
	values     []float64
	// current is the block that is being thinned, and kept has the samples of it that are to be sent.
	current, kept *block.Block
	period        int64 // of the current block
}

// pick is a row that is kept unless a better one comes. Number is its place among all the rows seen.
type pick struct {
	from        *block.Block
	row, number int
	value       float64
}

func (t *thinner) stretchOf(at int64) uint64 {
	if t.width == 0 {
		return 0
	}
	return uint64(at-t.span.First) / t.width
}

// stretchEnd returns the first row of the current block, from one in the current stretch on, that lies beyond that.
func (t *thinner) stretchEnd(from int) int {
	b := t.current
	if t.period > 0 && t.width > 0 {
		left := t.width - uint64(b.StartNS+int64(from)*t.period-t.span.First)%t.width
		return from + int(min((left-1)/uint64(t.period)+1, uint64(b.Rows-from)))
	}
	return from + sort.Search(b.Rows-from, func(i int) bool { return t.stretchOf(b.Time(from+i)) > t.stretch })
}

func (t *thinner) take(slot, row int, value float64) {
	t.picks[slot] = pick{t.current, row, t.seen + row, value}
}

// count comes before a block is added, and reports whether that is the last. It may run while the block before is added.
func (t *thinner) count(b *block.Block) (last bool) {
	t.left -= b.Rows
	return t.left == 0
}

func (t *thinner) add(b *block.Block, last bool) error {
	t.current, t.kept, t.period = b, block.New(b.Schema, b.Series), b.Period()
	spare := len(t.picks) - 3
	for from, to := 0, 0; from < b.Rows; from = to {
		if stretch := t.stretchOf(b.Time(from)); stretch != t.stretch {
			if err := t.endStretch(); err != nil {
				return err
			}
			t.stretch = stretch
		}
		to = t.stretchEnd(from)
		if t.picks[spare].from == nil {
			t.take(spare, from, 0)
		}
		if t.ends && t.seen+from == 0 {
			t.take(spare+1, 0, 0)
		}
		if t.ends && last && to == b.Rows {
			t.take(spare+2, to-1, 0)
		}
		for i, name := range t.fields {
			t.compare(i*t.sides, name, from, to)
		}
	}
	t.seen += b.Rows
	for i := range t.picks { // copies, so that the block can be freed
		if p := &t.picks[i]; p.from == b {
			p.from = block.New(b.Schema, b.Series)
			p.from.AppendRow(b, p.row)
			p.row = 0
		}
	}
	if t.kept.Rows == 0 {
		return nil
	}
	return t.out(t.kept)
}

// compare picks a field's extremes among some rows of the current block, if they beat those of the stretch so far.
func (t *thinner) compare(slot int, name string, from, to int) {
	b := t.current
	at, scaled := b.Schema.FieldIndex(name), b.Schema.Counts && name == topology.ValueColumn
	if scaled {
		at = 0
	} else if at < 0 {
		return
	}
	column := b.Columns[at].Slice(from, to)
	var highest, lowest pick
	if block.Packable(column.Type) && !column.HasNulls() {
		least, greatest := block.Extremes(column.Type, column.Data)
		highest = pick{row: block.FindCount(column.Type, column.Data, greatest), value: float64(greatest)}
		lowest = pick{row: block.FindCount(column.Type, column.Data, least), value: float64(least)}
		if scaled {
			highest.value, lowest.value = block.ScaleOne(highest.value, b.Slope, b.Intercept), block.ScaleOne(lowest.value, b.Slope, b.Intercept)
		}
		if scaled && b.Slope < 0 {
			highest, lowest = lowest, highest
		}
	} else if highest, lowest = t.findExtremes(&column, scaled); highest.row < 0 {
		return
	}
	if t.picks[slot].from == nil || highest.value > t.picks[slot].value {
		t.take(slot, from+highest.row, highest.value)
	}
	if t.sides == 2 && (t.picks[slot+1].from == nil || lowest.value < t.picks[slot+1].value) {
		t.take(slot+1, from+lowest.row, lowest.value)
	}
}

// findExtremes takes a column of any type. Its picks have the row -1 if no row has a number.
func (t *thinner) findExtremes(column *block.Column, scaled bool) (highest, lowest pick) {
	t.values = block.AppendAs(t.values[:0], column.Type, column.Data)
	highest.row = -1
	for row, value := range t.values {
		if scaled {
			value = block.ScaleOne(value, t.current.Slope, t.current.Intercept)
		}
		switch {
		case math.IsNaN(value) || len(column.Nulls) > 0 && column.Nulls[row]:
		case highest.row < 0:
			highest.row, highest.value, lowest.row, lowest.value = row, value, row, value
		case value > highest.value:
			highest.row, highest.value = row, value
		case value < lowest.value:
			lowest.row, lowest.value = row, value
		}
	}
	return highest, lowest
}

// endStretch keeps the samples picked in a stretch. The stretch's first sample stands in if no field had a number.
func (t *thinner) endStretch() error {
	isEmpty, spare := func(p pick) bool { return p.from == nil }, len(t.picks)-3
	if slices.ContainsFunc(t.picks[:spare], func(p pick) bool { return !isEmpty(p) }) {
		t.picks[spare] = pick{}
	}
	t.chosen = slices.DeleteFunc(append(t.chosen[:0], t.picks...), isEmpty)
	slices.SortFunc(t.chosen, func(a, b pick) int { return cmp.Compare(a.number, b.number) })
	clear(t.picks)
	for _, each := range slices.CompactFunc(t.chosen, func(a, b pick) bool { return a.number == b.number }) {
		if each.from == t.current {
			t.kept.AppendRow(each.from, each.row)
		} else if err := t.out(each.from); err != nil { // a copy from an earlier block, which comes before all that is kept of this one
			return err
		}
	}
	return nil
}

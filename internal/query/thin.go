package query

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
)

// MaxPoints is the most that a query can thin a series to.
const MaxPoints = 10_000_000

// thinner limits the number of samples of one series. It keeps the first and the last, and each field's lowest and highest
// in equal stretches of time.
type thinner struct {
	out    func(*block.Block) error
	fields []string
	// sides is the count of extremes that a stretch keeps of a field.
	sides int
	ends  bool
	from  int64
	width uint64

	total, seen int
	stretch     uint64
	picks       []pick // for each field's highest and lowest; then the stretch's first, and the series' ends
	values      []float64
}

type pick struct {
	sample *block.Block
	number int
	value  float64
}

// thin returns a function that takes the samples of one series, and one to call after the last sample.
func (r *Result) thin(pieces []piece, points int, out func(*block.Block) error) (add func(*block.Block) error, finish func() error, err error) {
	t, last := &thinner{out: out, sides: min(points, 2), from: math.MaxInt64}, int64(math.MinInt64)
	for i := 0; points > 0 && i < len(pieces); i++ {
		first, end, rows, err := r.measure(&pieces[i])
		if err != nil {
			return nil, nil, err
		} else if rows > 0 {
			t.from, last, t.total = min(t.from, first), max(last, end), t.total+rows
		}
	}
	if t.total <= points {
		return out, func() error { return nil }, nil
	}
	for _, field := range r.layout.Fields {
		if len(field.Shape) == 0 && field.Type != topology.String && (len(t.fields)+1)*t.sides <= points {
			t.fields = append(t.fields, field.Name)
		}
	}
	each := max(len(t.fields)*t.sides, 1)
	if t.ends = points >= each+2; t.ends {
		points -= 2
	}
	t.width, t.picks = uint64(last-t.from)/uint64(points/each)+1, make([]pick, len(t.fields)*t.sides+3)
	return t.add, t.endStretch, nil
}

func (t *thinner) take(slot int, b *block.Block, row int, value float64) {
	sample := block.New(b.Schema, b.Series)
	sample.Append(b.Slice(row, row+1))
	t.picks[slot] = pick{sample, t.seen + row, value}
}

func (t *thinner) add(b *block.Block) error {
	spare := len(t.picks) - 3
	for b.Rows > 0 {
		if stretch := uint64(b.Time(0)-t.from) / max(t.width, 1); stretch != t.stretch && t.width > 0 {
			if err := t.endStretch(); err != nil {
				return err
			}
			t.stretch = stretch
		}
		rows := sort.Search(b.Rows, func(row int) bool { return t.width > 0 && uint64(b.Time(row)-t.from)/t.width > t.stretch })
		part := b.Slice(0, rows)
		if t.picks[spare].sample == nil {
			t.take(spare, part, 0, 0)
		}
		if t.ends && t.seen == 0 {
			t.take(spare+1, part, 0, 0)
		}
		if t.ends && t.seen+rows == t.total {
			t.take(spare+2, part, rows-1, 0)
		}
		for i, name := range t.fields {
			if at := part.Schema.FieldIndex(name); at >= 0 {
				t.compare(i*t.sides, part, &part.Columns[at])
			}
		}
		b, t.seen = b.Slice(rows, b.Rows), t.seen+rows
	}
	return nil
}

func (t *thinner) compare(slot int, b *block.Block, column *block.Column) {
	t.values = block.AppendAs(t.values[:0], column.Type, column.Data)
	highest, lowest := -1, -1
	for row, value := range t.values {
		switch {
		case math.IsNaN(value) || len(column.Nulls) > 0 && column.Nulls[row]:
		case highest < 0:
			highest, lowest = row, row
		case value > t.values[highest]:
			highest = row
		case value < t.values[lowest]:
			lowest = row
		}
	}
	if highest < 0 {
		return
	} else if t.picks[slot].sample == nil || t.values[highest] > t.picks[slot].value {
		t.take(slot, b, highest, t.values[highest])
	}
	if t.sides == 2 && (t.picks[slot+1].sample == nil || t.values[lowest] < t.picks[slot+1].value) {
		t.take(slot+1, b, lowest, t.values[lowest])
	}
}

// endStretch passes on the samples picked in a stretch. The stretch's first sample stands in if no field had a number.
func (t *thinner) endStretch() error {
	isEmpty, spare := func(p pick) bool { return p.sample == nil }, len(t.picks)-3
	if slices.ContainsFunc(t.picks[:spare], func(p pick) bool { return !isEmpty(p) }) {
		t.picks[spare] = pick{}
	}
	kept := slices.DeleteFunc(slices.Clone(t.picks), isEmpty)
	slices.SortFunc(kept, func(a, b pick) int { return cmp.Compare(a.number, b.number) })
	clear(t.picks)
	for _, each := range slices.CompactFunc(kept, func(a, b pick) bool { return a.number == b.number }) {
		if err := t.out(each.sample); err != nil {
			return err
		}
	}
	return nil
}

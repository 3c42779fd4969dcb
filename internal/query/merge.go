package query

import (
	"container/heap"
	"math"
	"sort"

	"github.com/ingestd/ingestd/internal/block"
)

// tableRows is how many rows are gathered into one table, where the pieces are short.
const tableRows = 16 << 10

// Each visits the result's tables, series by series in time order. A table lasts until visit returns.
// Only pieces that overlap in time are in memory together.
func (r *Result) Each(visit func(*block.Table) error) error {
	out := output{result: r, visit: visit, gathered: block.Empty(r.layout)}
	err := r.eachBatch(func(rest []piece) (err error) {
		for err == nil && len(rest) > 0 {
			count := sort.Search(len(rest), func(i int) bool { return compareSeries(&rest[i], &rest[0]) > 0 })
			rest, err = rest[count:], r.stream(rest[:count], out.add)
		}
		return err
	})
	if err != nil {
		return err
	}
	return out.flush()
}

// stream sends out one series.
func (r *Result) stream(pieces []piece, out func(*block.Block) error) error {
	points := r.Points
	if isPrevious := pieces[0].order < 0; isPrevious && points > 1 { // the previous sample may lie far before the window, so it is not thinned
		if err := r.merge(pieces[:1], out); err != nil {
			return err
		}
		pieces, points = pieces[1:], points-1
	}
	add, finish, err := r.thin(pieces, points, out)
	if err == nil {
		err = r.merge(pieces, add)
	}
	if err != nil {
		return err
	}
	return finish()
}

// merge puts the pieces of one series in time order.
func (r *Result) merge(waiting []piece, add func(*block.Block) error) error {
	var open cursors
	for len(waiting) > 0 || len(open) > 0 {
		if len(open) == 0 || len(waiting) > 0 && waiting[0].from <= open[0].Times[open[0].row] {
			b, err := r.load(&waiting[0])
			if err != nil {
				return err
			}
			if b.Rows > 0 {
				heap.Push(&open, &cursor{Block: b, order: waiting[0].order})
			}
			waiting = waiting[1:]
			continue
		}
		earliest := heap.Pop(&open).(*cursor)
		until := int64(math.MaxInt64)
		if len(open) > 0 {
			until = open[0].Times[open[0].row]
		}
		if len(waiting) > 0 {
			until = min(until, waiting[0].from)
		}
		end := max(earliest.Search(until), earliest.row+1)
		if err := add(earliest.Slice(earliest.row, end)); err != nil {
			return err
		}
		if earliest.row = end; end < earliest.Rows {
			heap.Push(&open, earliest)
		}
	}
	return nil
}

// cut returns the samples of a piece, with their stored values at the times that the result gives them.
func (r *Result) cut(p *piece) (b *block.Block, err error) {
	if b = p.held; b == nil {
		if b, err = r.files.group(p.file, p.run.Group); err == nil {
			b, err = p.run.Cut(b)
		}
	}
	if err != nil {
		return nil, err
	}
	end := b.Rows
	if last := p.to - p.shift; last < math.MaxInt64 {
		end = b.Search(last + 1)
	}
	b = b.Slice(b.Search(p.from-p.shift), end)
	b.Shift(p.shift)
	return b, nil
}

func (r *Result) load(p *piece) (*block.Block, error) {
	b, err := r.cut(p)
	if err != nil {
		return nil, err
	}
	if b.Schema.Counts && !p.schema.Counts {
		b.Columns[0] = b.Values()
	}
	// The labels are in the result's order by now.
	schema := *p.schema
	schema.Labels = r.layout.Labels
	b.Schema, b.Series = &schema, p.series
	if r.Compact && p.window.shot != "" { // a previous sample goes with the shot that its t counts from
		b.Shot = p.window.shot
	}
	return b, nil
}

type cursor struct {
	*block.Block
	row, order int
}

// cursors is a heap of the open pieces of one series, by their next time.
type cursors []*cursor

func (c cursors) Len() int      { return len(c) }
func (c cursors) Swap(i, j int) { c[i], c[j] = c[j], c[i] }
func (c *cursors) Push(x any)   { *c = append(*c, x.(*cursor)) }

func (c cursors) Less(i, j int) bool {
	a, b := c[i].Times[c[i].row], c[j].Times[c[j].row]
	return a < b || a == b && c[i].order < c[j].order
}

func (c *cursors) Pop() any {
	last := (*c)[len(*c)-1]
	(*c)[len(*c)-1], *c = nil, (*c)[:len(*c)-1]
	return last
}

// output joins short stretches of a series into one table, since every format has a fixed cost for each table.
type output struct {
	result   *Result
	visit    func(*block.Table) error
	gathered *block.Block
}

func (o *output) add(b *block.Block) error {
	const tableBytes = 1 << 20
	g := o.gathered
	alike := g.Compare(&b.Series) == 0 && g.Shot == b.Shot && g.Unit == b.Unit && g.Trigger == b.Trigger
	if !alike || g.Rows+b.Rows > tableRows || g.Size() > tableBytes {
		if err := o.flush(); err != nil {
			return err
		}
	}
	if b.Rows > tableRows {
		return o.visit(o.result.table(b))
	}
	g.Series = b.Series
	g.Append(b)
	return nil
}

func (o *output) flush() error {
	if o.gathered.Rows == 0 {
		return nil
	}
	defer o.gathered.Reset()
	return o.visit(o.result.table(o.gathered))
}

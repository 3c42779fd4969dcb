package query

import (
	"container/heap"
	"math"
	"sort"

	"github.com/ingestd/ingestd/internal/block"
)

// Each visits the result's tables, series by series in time order. A table lasts until visit returns.
// Only pieces that overlap in time are in memory together.
func (r *Result) Each(visit func(*block.Table) error) error {
	out := r.newOutput(visit)
	if err := r.eachSeries(func(pieces []piece) error { return r.stream(pieces, out.add) }); err != nil {
		return err
	}
	return out.flush()
}

func (r *Result) eachSeries(visit func([]piece) error) error {
	return r.eachBatch(func(rest []piece) (err error) {
		for err == nil && len(rest) > 0 {
			count := sort.Search(len(rest), func(i int) bool { return compareSeries(&rest[i], &rest[0]) > 0 })
			rest, err = rest[count:], visit(rest[:count])
		}
		return err
	})
}

// stream sends out one series.
func (r *Result) stream(pieces []piece, out func(*block.Block) error) error {
	whole, thinned, t, err := r.planThinning(pieces)
	if err == nil {
		err = r.merge(whole, out)
	}
	if err != nil || t == nil {
		return err
	}
	t.out = out
	if err := r.merge(thinned, t.add); err != nil {
		return err
	}
	return t.endStretch()
}

// merge puts the pieces of one series in time order. A block lasts until add returns.
func (r *Result) merge(waiting []piece, add func(*block.Block) error) error {
	var open cursors
	for len(waiting) > 0 || len(open) > 0 {
		if len(open) == 0 || len(waiting) > 0 && waiting[0].from <= open[0].next() {
			b, err := r.load(&waiting[0])
			if err != nil {
				return err
			}
			if b.Rows > 0 {
				heap.Push(&open, &cursor{Block: b, order: waiting[0].order, memory: waiting[0].unpacked})
			}
			waiting[0].unpacked, waiting = nil, waiting[1:]
			continue
		}
		earliest := heap.Pop(&open).(*cursor)
		until := int64(math.MaxInt64)
		if len(open) > 0 {
			until = open[0].next()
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
		} else if earliest.memory != nil {
			r.spareCounts = earliest.memory
		}
	}
	return nil
}

type cursor struct {
	*block.Block
	row, order int
	// memory holds its counts, and can be used again once they have all been passed on.
	memory []byte
}

func (c *cursor) next() int64 { return c.Time(c.row) }

// cursors is a heap of the open pieces of one series, by their next time.
type cursors []*cursor

func (c cursors) Len() int      { return len(c) }
func (c cursors) Swap(i, j int) { c[i], c[j] = c[j], c[i] }
func (c *cursors) Push(x any)   { *c = append(*c, x.(*cursor)) }

func (c cursors) Less(i, j int) bool {
	a, b := c[i].next(), c[j].next()
	return a < b || a == b && c[i].order < c[j].order
}

func (c *cursors) Pop() any {
	last := (*c)[len(*c)-1]
	(*c)[len(*c)-1], *c = nil, (*c)[:len(*c)-1]
	return last
}

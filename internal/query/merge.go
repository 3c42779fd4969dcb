package query

import (
	"cmp"
	"container/heap"
	"math"
	"slices"

	"github.com/ingestd/ingestd/internal/block"
)

// cursorBytes is the memory of a cursor without its samples.
const cursorBytes = 512

// merger puts the pieces of one series in time order. Only pieces that overlap are open together.
// If their samples outgrow its share of the turn, it parks those that it needs last.
type merger struct {
	open cursors
	// loaded is the memory of the samples of the open pieces, and mostOpen is the most pieces that have been open.
	loaded   int64
	mostOpen int
	thinning bool
}

// cursor is how far the rows of a piece have been passed on.
type cursor struct {
	*piece
	// samples is nil while the cursor is parked. Next is then no later than the time of its next row.
	samples *block.Block
	row     int
	next    int64
	// parked is set once it has been parked for want of memory, and sliced once its rows have been spilled in slices.
	parked, sliced bool
}

// stream sends out one series.
func (r *Result) stream(pieces *pieceReader, plan *thinPlan) error {
	t := plan.thinner
	if r.Resample.Step != 0 {
		return r.streamResampled(pieces, plan)
	} else if t == nil {
		return r.merge(pieces, plan, r.output.add)
	}
	t.out = r.output.add
	if err := r.thinSeries(pieces, plan, func(b *block.Block) error { return t.add(b, t.count(b)) }, r.output.add); err != nil {
		return err
	}
	return t.endStretch()
}

// thinSeries passes each block of a series either to be thinned, or to be kept whole.
func (r *Result) thinSeries(pieces *pieceReader, plan *thinPlan, thin, keep func(*block.Block) error) error {
	if plan.thinner == nil {
		return r.merge(pieces, plan, keep)
	} else if plan.previousApart {
		previous, err := r.load(pieces.next())
		if err == nil {
			err = keep(previous)
		}
		if err != nil {
			return err
		}
	}
	return r.merge(pieces, plan, thin)
}

// takeCounts lets the block that the earliest cursor is passing on outlast that call, and returns its memory. That works only
// for all the rows of some unpacked pages, and otherwise it returns nil.
func (m *merger) takeCounts(b *block.Block) (counts []byte) {
	if c := m.open[0]; b.Rows == c.samples.Rows {
		counts, c.unpacked = c.unpacked, nil
	}
	return counts
}

// merge passes on the rest of a series' pieces. A block lasts until add returns.
func (r *Result) merge(pieces *pieceReader, plan *thinPlan, add func(*block.Block) error) (err error) {
	m := &r.merger
	m.thinning = plan.thinner != nil
	for waiting := pieces.next(); err == nil && (waiting != nil || len(m.open) > 0); {
		switch {
		case len(m.open) == 0 || waiting != nil && waiting.from <= m.open[0].next:
			err = r.openPiece(waiting, plan)
			waiting = pieces.next()
		case m.open[0].samples == nil:
			err = r.loadEarliest()
		case waiting != nil:
			err = r.passEarliest(waiting.from, add)
		default:
			err = r.passEarliest(math.MaxInt64, add)
		}
	}
	return err
}

func (r *Result) openPiece(p *piece, plan *thinPlan) error {
	m := &r.merger
	parts, err := r.neededParts(p, plan)
	for _, part := range parts {
		heap.Push(&m.open, &cursor{piece: part, next: part.from})
	}
	if more := len(m.open) - m.mostOpen; more > 0 && err == nil {
		m.mostOpen, err = len(m.open), r.pin(cursorBytes*int64(more))
	}
	return err
}

func (r *Result) loadEarliest() error {
	m, c := &r.merger, r.merger.open[0]
	samples, err := r.load(c.piece)
	if err != nil {
		return err
	}
	c.samples, m.loaded = samples, m.loaded+c.memory
	if m.settleEarliest(); m.loaded <= r.budget().Step()/4 {
		return nil
	}
	return r.parkLatest(c)
}

// passEarliest passes on rows of the earliest piece, up to a time at which another has or may have its next.
func (r *Result) passEarliest(until int64, add func(*block.Block) error) error {
	m, c := &r.merger, r.merger.open[0]
	for _, other := range m.open[1:min(len(m.open), 3)] { // the second earliest is a child of the heap's root
		until = min(until, other.next)
	}
	end := max(c.samples.Search(until), c.row+1)
	if !m.thinning { // the read can rest only between two steps
		end = min(end, c.row+r.longestStep(c.samples))
	}
	if err := add(c.samples.Slice(c.row, end)); err != nil {
		return err
	}
	if c.row = end; end == c.samples.Rows && c.unpacked != nil {
		r.spareCounts = c.unpacked
	}
	m.settleEarliest()
	return r.passResampled()
}

// settleEarliest puts a loaded cursor at the heap's root in its place, or closes it if it has no more rows.
func (m *merger) settleEarliest() {
	c := m.open[0]
	if c.row < c.samples.Rows {
		c.next = c.samples.Time(c.row)
		heap.Fix(&m.open, 0)
		return
	}
	if m.unload(c); c.following.size == 0 {
		heap.Pop(&m.open)
		return
	}
	c.run.spilled, c.from, c.row = c.following, math.MinInt64, 0 // its rows are no earlier than next, so it stays at the root
}

func (m *merger) unload(c *cursor) {
	m.loaded -= c.memory
	c.samples, c.unpacked, c.memory = nil, nil, 0
}

// park frees a cursor's samples, and narrows its piece to the rows that are left.
func (m *merger) park(c *cursor) {
	c.from, c.row = c.next, c.row-c.samples.Search(c.next)
	m.unload(c)
}

func (m *merger) parkAll() {
	for _, c := range m.open {
		if c.samples != nil {
			m.park(c)
		}
	}
}

// parkLatest frees half of the samples. A piece that has to be parked again takes turns with others, and would be loaded
// whole for a few rows each time. So its rows are spilled in slices, which are short enough for all to be in memory.
func (r *Result) parkLatest(except *cursor) error {
	m := &r.merger
	loaded := slices.DeleteFunc(slices.Clone(m.open), func(c *cursor) bool { return c.samples == nil || c == except })
	slices.SortFunc(loaded, func(a, b *cursor) int { return cmp.Compare(b.next, a.next) })
	for _, c := range loaded {
		switch {
		case m.loaded <= r.budget().Step()/8:
			return nil
		case c.parked && !c.sliced:
			if err := r.spillSlices(c); err != nil {
				return err
			}
		default:
			c.parked = true
			m.park(c)
		}
	}
	return nil
}

func (r *Result) spillSlices(c *cursor) (err error) {
	const leastSlice = 1 << 10
	size := max(r.budget().Step()/8/int64(len(r.merger.open)), leastSlice)
	rows := int(max(size*int64(c.samples.Rows)/int64(c.samples.Size()+1), 1))
	var place spilled
	for end := c.samples.Rows; end > c.row && err == nil; end -= rows { // backwards, since each says where the next is
		place, err = r.spill.add(c.samples.Slice(max(end-rows, c.row), end), place)
	}
	c.stored, c.applied = c.samples.Schema, nil // they have been scaled
	r.merger.unload(c)
	c.run, c.from, c.to, c.shift = storedRun{source: inSpill, spilled: place}, math.MinInt64, math.MaxInt64, 0
	c.row, c.sliced = 0, true
	return err
}

// cursors is a heap of the open pieces of one series, by their next time.
type cursors []*cursor

func (c cursors) Len() int      { return len(c) }
func (c cursors) Swap(i, j int) { c[i], c[j] = c[j], c[i] }
func (c *cursors) Push(x any)   { *c = append(*c, x.(*cursor)) }

func (c cursors) Less(i, j int) bool {
	return c[i].next < c[j].next || c[i].next == c[j].next && c[i].order < c[j].order
}

func (c *cursors) Pop() any {
	last := (*c)[len(*c)-1]
	(*c)[len(*c)-1], *c = nil, (*c)[:len(*c)-1]
	return last
}

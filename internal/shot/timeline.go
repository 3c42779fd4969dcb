package shot

import (
	"iter"
	"math"
	"slices"
	"sort"
	"sync"

	"github.com/google/btree"

	"github.com/ingestd/ingestd/internal/block"
)

// Timeline is a machine's shots at one moment. It never changes. The next one shares nearly all of
// its memory, so an announcement costs the same however many shots there are.
type Timeline struct {
	trees [len(orders)]*btree.BTreeG[*entry]

	joining    sync.Once
	byTriggers *triggers
}

// Len is the count of shots.
func (t *Timeline) Len() int { return t.trees[byID].Len() }

func (t *Timeline) entryOf(id string) *entry {
	e, _ := t.trees[byID].Get(&entry{Shot: Shot{ID: id}})
	return e
}

// Find returns a shot and its window, which is empty while the shot has no start and no trigger.
func (t *Timeline) Find(id string) (s Shot, window Span, known bool) {
	e := t.entryOf(id)
	if e == nil {
		return Shot{}, Span{}, false
	}
	return e.Shot, e.window, true
}

// Announced returns a shot with the end that was announced, even if that is only implied and the next shot has moved since.
func (t *Timeline) Announced(id string) Shot {
	if e := t.entryOf(id); e != nil {
		return e.announcedShot()
	}
	return Shot{}
}

// Precedes reports whether one known shot comes before another.
func (t *Timeline) Precedes(id, other string) bool {
	return orders[byStart].less(t.entryOf(id), t.entryOf(other))
}

// Forward yields the shots from a known one on, earliest first, or all of them for "".
func (t *Timeline) Forward(from string) iter.Seq[Shot] {
	return shotsOf(t.ascending(byStart, t.entryOf(from)))
}

// Backward yields the shots from a known one back, latest first, or all of them for "".
func (t *Timeline) Backward(from string) iter.Seq[Shot] {
	return shotsOf(t.descending(byStart, t.entryOf(from)))
}

// Among yields those of some shots that are known, in the order given.
func (t *Timeline) Among(ids []string) iter.Seq[Shot] {
	return func(yield func(Shot) bool) {
		for _, id := range ids {
			if e := t.entryOf(id); e != nil && !yield(e.Shot) {
				return
			}
		}
	}
}

// Latest yields the last few shots, earliest first.
func (t *Timeline) Latest(count int) iter.Seq[Shot] {
	if count == 0 {
		return noShots.Forward("")
	}
	for s := range t.Backward("") {
		if count--; count == 0 {
			return t.Forward(s.ID)
		}
	}
	return t.Forward("")
}

// After yields the shots whose Place is later than a time, earliest first.
func (t *Timeline) After(at int64) iter.Seq[Shot] {
	return shotsOf(t.ascending(byStart, lastAt(at)))
}

// First returns the earliest shot, and Last the latest. Their id is "" if there is none.
func (t *Timeline) First() Shot { return first(t.Forward("")) }

// Last is described with First.
func (t *Timeline) Last() Shot { return first(t.Backward("")) }

// At returns the span that a time falls in.
func (t *Timeline) At(at int64) Span {
	between := Span{From: math.MinInt64, To: math.MaxInt64}
	if before := first(t.descending(bySpan, lastAt(at))); before != nil {
		if before.span().Covers(at) {
			return before.span()
		}
		between.From = before.spanEnd
	}
	if next := first(t.ascending(bySpan, lastAt(at))); next != nil {
		between.To = next.window.From
	}
	return between
}

// Opens reports whether a shot begins later than after, and no later than by.
func (t *Timeline) Opens(after, by int64) bool {
	next := first(t.ascending(bySpan, lastAt(after)))
	return next != nil && next.window.From <= by
}

// Split cuts a block wherever its samples pass from one span to another, and visits each part with its shot.
func (t *Timeline) Split(b block.Chunk, visit func(shot string, part block.Chunk) error) error {
	for from := 0; from < b.Rows; {
		span, to := t.At(b.Time(from)), from+1
		if b.Even() {
			to = sort.Search(b.Rows, func(row int) bool { return row > from && !span.Covers(b.Time(row)) })
		}
		for to < b.Rows && span.Covers(b.Time(to)) {
			to++
		}
		if to < b.Rows { // once, and not for each part
			b = block.Chunk{Block: b.Unpack()}
		}
		if err := visit(span.Shot, b.Slice(from, to)); err != nil {
			return err
		}
		from = to
	}
	return nil
}

// LastEnd returns the latest time, up to now, at which a shot was over or was amended after that, or 0.
func (t *Timeline) LastEnd(now int64) int64 {
	if e := first(t.descending(bySettling, lastAt(now))); e != nil {
		return e.settled
	}
	return 0
}

// OverBetween returns the shots that were over later than after and no later than by, earliest first.
func (t *Timeline) OverBetween(after, by int64) []Shot {
	var over []*entry
	for e := range t.ascending(bySettling, lastAt(after)) {
		if after < e.Over() && e.Over() <= by {
			over = append(over, e)
		}
	}
	slices.SortFunc(over, orders[byStart].compare)
	return slices.Collect(shotsOf(slices.Values(over)))
}

// lastAnnounced returns some shots of which the latest news is, as they were announced.
func (t *Timeline) lastAnnounced(count int) (shots []Shot) {
	for e := range t.descending(byNews, nil) {
		if shots = append(shots, e.announcedShot()); len(shots) == count {
			break
		}
	}
	return shots
}

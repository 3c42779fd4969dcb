package shot

import (
	"cmp"
	"iter"
	"math"
	"sync"

	"github.com/google/btree"
)

// entry is a shot as a timeline has it. It never changes.
type entry struct {
	// Shot has an implied end where the next shot starts now, and announcedEnd is that end as it was announced.
	Shot
	announcedEnd *Moment
	// window is the shot's own times. The next shot may begin sooner, and its span then ends there.
	window  Span
	spanEnd int64
	// The orders go by these times.
	place, news, settled int64
	// last marks a stand-in that comes after every entry with its times.
	last bool
}

// entryBytes is about the memory that each shot of a timeline takes.
const entryBytes = 320

func lastAt(at int64) *entry { return &entry{place: at, news: math.MaxInt64, settled: at, last: true} }

func (e *entry) announcedShot() Shot { return Shot{e.ID, e.Start, e.Trigger, e.announcedEnd} }

func (e *entry) span() Span { return Span{e.ID, e.window.From, e.spanEnd} }

// newEntry works out a shot's window, given the start of the next shot that has one.
func newEntry(s Shot, nextStart int64) *entry {
	e := &entry{Shot: s, announcedEnd: s.End, place: s.Place(), news: s.announced()}
	if s.opening() != nil {
		e.window = Span{s.ID, s.opening().At, nextStart}
		switch {
		case s.End == nil:
		case s.End.Implied && nextStart != math.MaxInt64:
			e.End = &Moment{nextStart, s.End.Announced, true}
		case s.End.Implied && s.End.At < e.window.From: // the shot that ended it is now the earlier of the two
			e.End = nil
		default:
			e.window.To = s.End.At
		}
		e.spanEnd = min(e.window.To, nextStart)
	}
	e.settled = max(e.Over(), e.announced())
	return e
}

// order is a way to sort some of a timeline's shots.
type order struct {
	compare func(a, b *entry) int
	has     func(*entry) bool
}

func (o order) less(a, b *entry) bool { return o.compare(a, b) < 0 }

// The orders. byOpening has the shots with a start or a trigger, bySpan those that have any time to themselves, and bySettling those that have ended.
const (
	byID = iota
	byStart
	byOpening
	bySpan
	bySettling
	byNews
)

var orders = [...]order{
	byID:       {compareIDs, always},
	byStart:    {compareStarts, always},
	byOpening:  {compareStarts, func(e *entry) bool { return e.opening() != nil }},
	bySpan:     {compareStarts, func(e *entry) bool { return e.window.From < e.spanEnd }},
	bySettling: {func(a, b *entry) int { return compareBy(a.settled, b.settled, a, b) }, func(e *entry) bool { return e.End != nil }},
	byNews:     {func(a, b *entry) int { return compareBy(a.news, b.news, a, b) }, always},
}

func always(*entry) bool { return true }

func compareIDs(a, b *entry) int {
	switch {
	case a.last:
		return 1
	case b.last:
		return -1
	}
	return cmp.Compare(a.ID, b.ID)
}

func compareBy(timeOfA, timeOfB int64, a, b *entry) int {
	if timeOfA != timeOfB {
		return cmp.Compare(timeOfA, timeOfB)
	}
	return compareIDs(a, b)
}

func compareStarts(a, b *entry) int {
	if a.place != b.place {
		return cmp.Compare(a.place, b.place)
	}
	return compareBy(a.news, b.news, a, b)
}

// ascending yields the entries of an order from one on, or all for nil.
func (t *Timeline) ascending(order int, from *entry) iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		if from == nil {
			t.trees[order].Ascend(yield)
		} else {
			t.trees[order].AscendGreaterOrEqual(from, yield)
		}
	}
}

// descending yields the entries of an order from one back, or all for nil.
func (t *Timeline) descending(order int, from *entry) iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		if from == nil {
			t.trees[order].Descend(yield)
		} else {
			t.trees[order].DescendLessOrEqual(from, yield)
		}
	}
}

func shotsOf(entries iter.Seq[*entry]) iter.Seq[Shot] {
	return func(yield func(Shot) bool) {
		entries(func(e *entry) bool { return yield(e.Shot) })
	}
}

func first[T any](items iter.Seq[T]) (item T) {
	for item = range items {
		break
	}
	return item
}

var noShots = func() *Timeline {
	t := &Timeline{}
	for i, each := range orders {
		t.trees[i] = btree.NewG(16, each.less)
	}
	return t
}()

// cloning lets any goroutine build on a timeline. Reading a tree is safe beside a clone, but two clones are not.
var cloning sync.Mutex

// with returns the timeline after some announcements, and the shots that they changed. Without any, it is the same one.
func (t *Timeline) with(announcements []Shot) (next *Timeline, changed []string) {
	next = t
	for _, heard := range announcements {
		known := next.Announced(heard.ID)
		merged := known.merge(heard)
		if merged == known {
			continue
		} else if next == t {
			next = t.clone()
		}
		next.set(merged)
		changed = append(changed, heard.ID)
	}
	return next, changed
}

func (t *Timeline) clone() *Timeline {
	cloning.Lock()
	defer cloning.Unlock()
	clone := &Timeline{}
	for i := range t.trees {
		clone.trees[i] = t.trees[i].Clone()
	}
	return clone
}

// set puts a shot in a timeline that nobody has yet. That moves the end of the shots before its old place and its new one.
func (t *Timeline) set(s Shot) {
	old, placed := t.entryOf(s.ID), newEntry(s, math.MaxInt64)
	t.replace(old, newEntry(s, t.startAfter(placed)))
	if old != nil {
		t.mendBefore(old)
	}
	t.mendBefore(placed)
}

// remove is the opposite of set.
func (t *Timeline) remove(e *entry) {
	for i := range orders {
		t.trees[i].Delete(e)
	}
	t.mendBefore(e)
}

// mendBefore works out anew the window of the shot that opens before another.
func (t *Timeline) mendBefore(e *entry) {
	before := e
	for before = range t.descending(byOpening, e) {
		if before.ID != e.ID {
			break
		}
	}
	if before.ID != e.ID {
		t.replace(before, newEntry(before.announcedShot(), t.startAfter(before)))
	}
}

// startAfter returns the start of the next other shot that has one.
func (t *Timeline) startAfter(e *entry) int64 {
	for next := range t.ascending(byOpening, e) {
		if next.ID != e.ID {
			return next.place
		}
	}
	return math.MaxInt64
}

func (t *Timeline) replace(old, next *entry) {
	for i, each := range orders {
		if old != nil && each.has(old) && (!each.has(next) || each.compare(old, next) != 0) {
			t.trees[i].Delete(old)
		}
		if each.has(next) {
			t.trees[i].ReplaceOrInsert(next)
		}
	}
}

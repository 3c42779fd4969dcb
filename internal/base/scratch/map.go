package scratch

import (
	"errors"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/google/btree"

	"github.com/ingestd/ingestd/internal/base/memory"
)

const (
	// A map keeps this much in memory whatever the budget says, and never more than that much.
	leastRecent, mostRecent = 256 << 10, 8 << 20
	// itemOverhead is what an item costs in memory beside its key and its value.
	itemOverhead = 80
	// This many segments of about one size are merged, so each item is rewritten a few times, and a lookup asks few files.
	mergeWidth = 8
)

// Map has text keys in order, and values of bytes. Its latest changes are in memory, and the rest in sorted files.
// It is for one goroutine at a time. The methods of its View must not run beside a change; those of a Snapshot may.
type Map struct {
	View
	// Unsearched is for a map that is mostly gone through in order. It then needs no memory for each key.
	Unsearched bool

	space *Space
	hold  *memory.Hold
	// recentBytes is the memory of the latest changes, and may grow to room before anything has to be done.
	recentBytes, room int64
	// shared is set once another may be reading the segments.
	shared bool
}

// NewMap returns an empty map, whose memory is held for a use until it is closed or has become garbage.
func (s *Space) NewMap(use memory.Use) *Map {
	return s.newMap(use, nil, new(atomic.Pointer[error]))
}

// noFreeList spares each of many small maps a list of its own.
var noFreeList = btree.NewFreeListG[item](0)

func (s *Space) newMap(use memory.Use, segments []*segment, failure *atomic.Pointer[error]) *Map {
	recent := btree.NewWithFreeListG(16, func(a, b item) bool { return a.key < b.key }, noFreeList)
	m := &Map{View: View{recent, segments, failure}, space: s, hold: s.Budget.Lasting(use)}
	runtime.AddCleanup(m, (*memory.Hold).Release, m.hold)
	return m
}

// Snapshot returns a view that later changes leave as it is. It takes no time to speak of.
func (m *Map) Snapshot() View {
	m.shared = true
	return View{m.recent.Clone(), m.segments, m.failure}
}

// Edit returns a map that starts with the view's keys and values.
func (v View) Edit(s *Space, use memory.Use) *Map {
	if v.recent == nil {
		return s.NewMap(use)
	}
	m := s.newMap(use, v.segments, v.failure)
	m.shared = true
	v.recent.Ascend(func(it item) bool {
		m.insert(it)
		return true
	})
	return m
}

// Put sets a key's value, which it keeps and which must not be nil. If it fails, the value is set all the same,
// but the map stays in memory although it should not.
func (m *Map) Put(key string, value []byte) error {
	m.insert(item{key, value})
	return m.makeRoom()
}

// Delete removes a key.
func (m *Map) Delete(key string) error {
	if slices.ContainsFunc(m.segments, func(s *segment) bool { return s.filter.mayHave(key) }) {
		return m.Put(key, nil)
	}
	if old, found := m.recent.Delete(item{key: key}); found {
		m.recentBytes -= old.size()
	}
	return nil
}

func (it item) size() int64 { return int64(len(it.key) + cap(it.value) + itemOverhead) }

func (m *Map) insert(it item) {
	if old, replaced := m.recent.ReplaceOrInsert(it); replaced {
		m.recentBytes -= old.size()
	}
	m.recentBytes += it.size()
}

func (m *Map) makeRoom() (err error) {
	if m.recentBytes <= m.room {
		return nil
	}
	m.room = m.recentBytes + m.recentBytes/4
	if m.recentBytes > leastRecent && (m.recentBytes > mostRecent || !m.hold.Borrow(m.room+m.indexBytes())) {
		err = m.Evict()
	}
	m.hold.Resize(m.room + m.indexBytes())
	return err
}

func (m *Map) indexBytes() (bytes int64) {
	for _, s := range m.segments {
		bytes += s.resident
	}
	return bytes
}

// Evict moves the latest changes out of memory, unless they are few.
func (m *Map) Evict() error {
	if m.recentBytes <= leastRecent {
		return nil
	}
	count, items, bytes := m.toMerge()
	if m.Unsearched {
		items = 0
	}
	w, err := m.space.newSegmentWriter(bytes, items)
	if err != nil {
		return err
	}
	merged, older := m.segments[:count], m.segments[count:]
	for c := (View{m.recent, merged, m.failure}).seek("", len(older) > 0); c.Valid() && err == nil; c.Next() {
		err = w.add(c.current)
	}
	if err = errors.Join(err, w.finish(), m.Err()); err != nil {
		w.file.close()
		return err
	}
	m.closeSegments(merged)
	m.segments, m.recentBytes, m.room = append([]*segment{w.segment}, older...), 0, 0
	m.recent.Clear(false)
	m.hold.Resize(m.indexBytes())
	return nil
}

// toMerge returns how many of the latest segments go into one with the recent changes, and how large that will be at most.
func (m *Map) toMerge() (count int, items, bytes int64) {
	items, bytes = int64(m.recent.Len()), m.recentBytes
	seenItems, seenBytes, largest := items, bytes, bytes
	for i, s := range m.segments {
		seenItems, seenBytes, largest = seenItems+s.items, seenBytes+s.bytes, max(largest, s.bytes)
		// Together they are several times the largest of them, so merging them is no waste.
		if i+2-count >= mergeWidth && seenBytes >= largest*mergeWidth/2 {
			count, items, bytes, largest = i+1, seenItems, seenBytes, seenBytes
		}
	}
	return count, items, bytes
}

func (m *Map) closeSegments(segments []*segment) {
	for i := 0; !m.shared && i < len(segments); i++ {
		segments[i].file.close()
	}
}

// Close empties the map. Its files go at once too, unless a snapshot may need them.
func (m *Map) Close() {
	m.closeSegments(m.segments)
	m.segments, m.recentBytes, m.room = nil, 0, 0
	m.recent.Clear(false)
	m.hold.Release()
}

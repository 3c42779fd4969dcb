package scratch

import (
	"iter"
	"slices"
	"sync/atomic"

	"github.com/google/btree"
)

// View is the keys and values of a map at one moment. It is safe for concurrent use, and its zero value is empty.
// A file that cannot be read makes keys seem to be missing, so whoever relies on an answer must then ask for Err.
type View struct {
	// recent overrides the segments, and an earlier segment a later one.
	recent   *btree.BTreeG[item]
	segments []*segment
	failure  *atomic.Pointer[error]
}

// Err returns the first failure to read that the map, or any view or clone of it, has had.
func (v View) Err() error {
	if v.failure == nil || v.failure.Load() == nil {
		return nil
	}
	return *v.failure.Load()
}

func (v View) fail(err error) { v.failure.CompareAndSwap(nil, &err) }

// Get returns a key's value, which the caller must not change, or nil.
func (v View) Get(key string) []byte {
	if v.recent == nil {
		return nil
	} else if it, found := v.recent.Get(item{key: key}); found {
		return it.value
	}
	for _, s := range v.segments {
		value, found, err := s.get(key)
		if err != nil {
			v.fail(err)
		}
		if found || err != nil {
			return value
		}
	}
	return nil
}

// Empty reports whether there are no keys.
func (v View) Empty() bool { return !v.Seek("").Valid() }

// From yields the keys from one on, in order, with their values.
func (v View) From(key string) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		for c := v.Seek(key); c.Valid() && yield(c.Key(), c.Value()); {
			c.Next()
		}
	}
}

// source gives items in the order of their keys.
type source func() (it item, more bool, err error)

func recentFrom(tree *btree.BTreeG[item], key string) source {
	var taken []item
	count, place := 4, 0
	return func() (item, bool, error) {
		if place == len(taken) {
			count, taken, place = min(2*count, 256), taken[:0], 0
			tree.AscendGreaterOrEqual(item{key: key}, func(it item) bool {
				taken = append(taken, it)
				return len(taken) < count
			})
			if len(taken) == 0 {
				return item{}, false, nil
			}
			key = taken[len(taken)-1].key + "\x00"
		}
		place++
		return taken[place-1], true, nil
	}
}

// Cursor goes through the keys of a view in order.
type Cursor struct {
	view View
	// heads has the next item of each source that has any left. An earlier source overrides a later one.
	heads       []head
	current     item
	valid       bool
	withDeleted bool
}

type head struct {
	item
	next source
}

// Seek returns a cursor at the first key from one on.
func (v View) Seek(key string) *Cursor { return v.seek(key, false) }

func (v View) seek(key string, withDeleted bool) *Cursor {
	c := &Cursor{view: v, withDeleted: withDeleted}
	if v.recent != nil {
		c.heads = append(c.heads, head{next: recentFrom(v.recent, key)})
	}
	for _, s := range v.segments {
		c.heads = append(c.heads, head{next: s.from(key)})
	}
	c.advance(func(*head) bool { return true })
	c.Next()
	return c
}

// advance moves some of the sources on.
func (c *Cursor) advance(which func(*head) bool) {
	for i := len(c.heads) - 1; i >= 0; i-- {
		if !which(&c.heads[i]) {
			continue
		}
		it, more, err := c.heads[i].next()
		if c.heads[i].item = it; err != nil {
			c.view.fail(err)
			c.heads = nil
			return
		} else if !more {
			c.heads = slices.Delete(c.heads, i, i+1)
		}
	}
}

// Next moves to the next key.
func (c *Cursor) Next() {
	for c.valid = false; !c.valid && len(c.heads) > 0; {
		c.current = c.heads[0].item
		for i := 1; i < len(c.heads); i++ {
			if c.heads[i].key < c.current.key {
				c.current = c.heads[i].item
			}
		}
		c.advance(func(h *head) bool { return h.key == c.current.key })
		c.valid = c.current.value != nil || c.withDeleted
	}
}

// Valid reports whether the cursor is at a key, and not past the last.
func (c *Cursor) Valid() bool { return c.valid }

// Key is the key that the cursor is at.
func (c *Cursor) Key() string { return c.current.key }

// Value is that key's value, which the caller must not change.
func (c *Cursor) Value() []byte { return c.current.value }

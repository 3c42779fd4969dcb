package state

import (
	"cmp"
	"iter"
	"log/slog"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/base/pack"
	"github.com/ingestd/ingestd/internal/base/scratch"
)

// mostChanges bounds how many of the latest changes are remembered by key.
const mostChanges = 4096

// keyRecords is what is known of one key. Any of them may be nil, and a deleted key has a tombstone.
type keyRecords struct {
	// latest is the key's last record in the log.
	latest *kgo.Record
	// reset is its last record that owes nothing to the state before it: a tombstone, or a restored state.
	reset *kgo.Record
	// restored is its state if the log has none, or an outdated one.
	restored *kgo.Record
}

// current is the key's state, or nil if that is unknown.
func (k keyRecords) current() *kgo.Record { return cmp.Or(k.restored, k.latest) }

func (k keyRecords) live() bool { return k.current() != nil && k.current().Value != nil }

// unpublished reports whether a consumer of the log would get a wrong idea of the key.
func (k keyRecords) unpublished() bool {
	return k.restored != nil && (k.restored.Value != nil || k.latest != nil)
}

func (k keyRecords) pack() []byte {
	var w pack.Writer
	packRecord(&w, k.latest)
	packRecord(&w, k.restored)
	if w.Bool(k.reset == k.latest); k.reset != k.latest {
		packRecord(&w, k.reset)
	}
	return slices.Clone(w)
}

func packRecord(w *pack.Writer, r *kgo.Record) {
	if w.Bool(r != nil); r == nil {
		return
	}
	w.Ints(int64(r.Partition), r.Offset, r.Timestamp.Unix(), int64(r.Timestamp.Nanosecond()))
	if w.Bool(r.Value != nil); r.Value != nil {
		w.Bytes(r.Value)
	}
	w.Int(len(r.Headers))
	for _, header := range r.Headers {
		w.Texts(header.Key)
		w.Bytes(header.Value)
	}
}

func unpackKey(key string, r pack.Reader) (k keyRecords) {
	if r == nil {
		return k
	}
	k.latest, k.restored = unpackRecord(key, &r), unpackRecord(key, &r)
	if k.reset = k.latest; !r.Bool() {
		k.reset = unpackRecord(key, &r)
	}
	return k
}

func unpackRecord(key string, r *pack.Reader) *kgo.Record {
	if !r.Bool() {
		return nil
	}
	unpacked := &kgo.Record{Key: []byte(key), Partition: int32(r.Int()), Offset: r.Int64(), Timestamp: time.Unix(r.Int64(), r.Int64())}
	if r.Bool() {
		unpacked.Value = r.Bytes()
	}
	unpacked.Headers = make([]kgo.RecordHeader, r.Int())
	for i := range unpacked.Headers {
		unpacked.Headers[i] = kgo.RecordHeader{Key: r.Text(), Value: r.Bytes()}
	}
	return unpacked
}

// keyView is the records of every key at one moment. Its zero value has none.
// Whoever relies on what it gave must then ask for Err, since most of a large one is on disk.
type keyView struct {
	packed scratch.View
	count  int
	// changed has the keys of the latest changes, the last of which made this version.
	changed []string
	version version
}

// version tells the views of one keyStore apart, and from those of any other.
type version struct {
	store   *byte
	changes int
}

// Err is that of the scratch files.
func (v *keyView) Err() error { return v.packed.Err() }

func (v *keyView) get(key string) keyRecords { return unpackKey(key, v.packed.Get(key)) }

// from yields the keys from one on, in order.
func (v *keyView) from(first string) iter.Seq2[string, keyRecords] {
	return func(yield func(string, keyRecords) bool) {
		for key, packed := range v.packed.From(first) {
			if !yield(key, unpackKey(key, packed)) {
				return
			}
		}
	}
}

// changedSince yields, in order, the keys that differ from those of another version, and perhaps others too.
func (v *keyView) changedSince(earlier version) iter.Seq2[string, keyRecords] {
	changes := v.version.changes - earlier.changes
	if earlier.store != v.version.store || changes < 0 || changes > len(v.changed) {
		return v.from("")
	}
	return func(yield func(string, keyRecords) bool) {
		for _, key := range slices.Compact(slices.Sorted(slices.Values(v.changed[len(v.changed)-changes:]))) {
			if !yield(key, v.get(key)) {
				return
			}
		}
	}
}

// keyStore is the records of every key, in as little memory as the budget wants. It is for one goroutine at a time.
type keyStore struct {
	records *scratch.Map
	// now has all but the records themselves of the next view.
	now keyView
}

// newKeyStore returns one that starts with the keys of a view.
func newKeyStore(space *scratch.Space, start keyView) *keyStore {
	return &keyStore{start.packed.Edit(space, memory.State), keyView{count: start.count, version: version{store: new(byte)}}}
}

func (s *keyStore) get(key string) keyRecords { return unpackKey(key, s.records.Get(key)) }

// set copies a key's records. Known says whether the key had any.
func (s *keyStore) set(key string, records keyRecords, known bool) {
	warnIfInMemory(s.records.Put(key, records.pack()))
	if !known {
		s.now.count++
	}
	if len(s.now.changed) == mostChanges {
		s.now.changed = slices.Clone(s.now.changed[mostChanges/2:]) // views share the list
	}
	s.now.changed = append(s.now.changed, key)
	s.now.version.changes++
}

func (s *keyStore) view() keyView {
	view := s.now
	view.packed = s.records.Snapshot()
	return view
}

// warnIfInMemory goes on without a disk, since publishing is what frees a full one.
func warnIfInMemory(err error) {
	if err != nil {
		slog.Warn("state stays in memory, beyond limits.memory", "error", err)
	}
}

package state

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"unicode/utf8"

	"github.com/ingestd/ingestd/internal/archive"
	"github.com/ingestd/ingestd/internal/archive/coldstore"
	"github.com/ingestd/ingestd/internal/base/scratch"
	"github.com/ingestd/ingestd/internal/block/sequence"
)

// A full file follows this many incremental ones at most, which bounds the files that a start reads.
const mostIncrements = 64

// savedState is what a topic's state files add up to. It never changes.
type savedState struct {
	snapshot
	losses []lostUpdates
	// last is the newest file, which has no name if there are none. Base is the number of the full file that it builds on.
	last archive.StateFile
	base int64
	// increments is how many lines the files after the full one have.
	increments int
	// damage is why the files cannot be used. The state is then empty.
	damage error
}

func (s *savedState) exists() bool { return s.last.Name != "" }

func (s *savedState) nextNumber() int64 {
	if !s.exists() {
		return 0
	}
	return s.last.Number + 1
}

// loadSaved returns the state that a topic's files hold now. It reads only what the known state, which may be nil, lacks.
func loadSaved(ctx context.Context, from *archive.Archive, space *scratch.Space, topic string, known *savedState) (*savedState, error) {
	var first int64
	if known != nil && known.damage == nil {
		first = known.base
	}
	files, err := from.StateFiles(ctx, topic, first)
	switch {
	case err != nil:
		return nil, err
	case known != nil && known.exists() && known.damage == nil && !slices.Contains(files, known.last): // another archive was adopted
		return loadSaved(ctx, from, space, topic, nil)
	case len(files) == 0 && known != nil && !known.exists(), len(files) > 0 && known != nil && known.damage == nil && known.last == files[len(files)-1]:
		return known, nil
	case len(files) == 0:
		return &savedState{}, nil
	}
	saved, err := readFiles(ctx, from.Store, space, files, known)
	if errors.Is(err, errDamaged) {
		return &savedState{last: files[len(files)-1], damage: err}, nil
	}
	return saved, err
}

// readFiles reads the newest of some files, and those that it builds on.
func readFiles(ctx context.Context, store coldstore.Store, space *scratch.Space, files []archive.StateFile, known *savedState) (*savedState, error) {
	last := files[len(files)-1]
	header, err := readFile(ctx, store, last, nil)
	if err != nil {
		return nil, err
	}
	saved, next := &savedState{last: last, base: header.Base}, header.Base
	saved.applied = sequence.Set{}
	if known != nil && known.exists() && known.damage == nil && known.base == header.Base {
		saved.keys, saved.applied = known.keys, known.applied.Clone()
		saved.increments, next = known.increments, known.nextNumber()
	}
	files = slices.DeleteFunc(files, func(file archive.StateFile) bool { return file.Number < next })
	if len(files) == 0 || int64(len(files)) != last.Number-next+1 {
		return nil, fmt.Errorf("a state file that %s builds on is missing: %w", last.Name, errDamaged)
	}
	keys := newKeyStore(space, saved.keys)
	for _, file := range files {
		header, err = readFile(ctx, store, file, func(line *fileLine) {
			keys.set(line.Key, line.records(), file.Number > saved.base && keys.records.Get(line.Key) != nil)
		})
		if err != nil {
			return nil, err
		}
		saved.applied.Include(header.Applied)
		if file.Number > saved.base {
			saved.increments += header.Keys
		}
	}
	saved.time, saved.end, saved.former, saved.losses = header.Time, header.Kafka, header.Former, header.Losses
	warnIfInMemory(keys.records.Evict()) // a view is not known to the budget
	saved.keys = keys.view()
	return saved, saved.keys.Err()
}

// changedKeys yields the keys whose state in a snapshot is not the saved one, in order.
func (s *savedState) changedKeys(now *snapshot) iter.Seq2[string, keyRecords] {
	return func(yield func(string, keyRecords) bool) {
		for key, records := range now.keys.changedSince(s.keys.version) {
			saved := s.keys.get(key)
			changed := saved.current() == nil || !sameState(saved.current(), records.current()) || records.restored != nil && saved.restored == nil && records.live()
			// Only a foreign tombstone has a key that is no text, and JSON could not hold it.
			if changed && utf8.ValidString(key) && !yield(key, records) {
				return
			}
		}
	}
}

func count(keys iter.Seq2[string, keyRecords]) (count int) {
	for range keys {
		count++
	}
	return count
}

// grown returns the counters of a set that have numbers which an earlier set lacks.
func grown(earlier, now sequence.Set) sequence.Set {
	counters := sequence.Set{}
	for name, ranges := range now {
		if slices.ContainsFunc(ranges, func(numbers sequence.Range) bool { return !earlier.Contains(name, numbers) }) {
			counters[name] = ranges
		}
	}
	return counters
}

// differsFrom reports whether there is anything to save, apart from changed keys.
func (s *savedState) differsFrom(now *snapshot, losses []lostUpdates, sameLog bool) bool {
	for name, numbers := range now.former {
		if len(grown(s.former[name], numbers)) > 0 {
			return true
		}
	}
	return s.damage != nil || s.exists() && !sameLog || len(grown(s.applied, now.applied)) > 0 || !sameLosses(s.losses, losses)
}

// append writes the next file, and returns the state that the files then hold. It writes none if nothing has changed.
func (s *savedState) append(ctx context.Context, to *archive.Archive, topic string, now *snapshot, losses []lostUpdates, sameLog bool) (*savedState, error) {
	keys := s.changedKeys(now)
	lines := count(keys)
	if lines == 0 && !s.differsFrom(now, losses, sameLog) {
		return s, now.keys.Err()
	}
	number := s.nextNumber()
	next := &savedState{snapshot: *now, losses: losses, base: s.base, increments: s.increments + lines}
	applied := grown(s.applied, now.applied)
	if !s.exists() || s.damage != nil || !sameLog || next.increments >= now.keys.count || number-s.base > mostIncrements {
		next.base, next.increments = number, 0
		keys, applied = new(savedState).changedKeys(now), now.applied
		lines = count(keys)
	}
	upload, err := to.NewUpload(ctx)
	if err != nil {
		return nil, err
	}
	defer upload.Close()
	header := &fileHeader{fileVersion, topic, now.time.UTC(), next.base, lines, now.end, applied, now.former, losses}
	if err := cmp.Or(writeFile(upload, header, keys), now.keys.Err(), s.keys.Err()); err != nil {
		return nil, err
	}
	if err := to.CommitState(ctx, topic, number, upload); err != nil {
		return nil, err
	}
	files, err := to.StateFiles(ctx, topic, number)
	if err != nil {
		return nil, err
	} else if len(files) == 0 || files[0].Number != number {
		return nil, fmt.Errorf("the cold store does not list the state file %d of %s, which it has just taken", number, topic)
	}
	next.last = files[0]
	return next, nil
}

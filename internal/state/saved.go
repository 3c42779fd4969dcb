package state

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/archive"
	"github.com/ingestd/ingestd/internal/archive/coldstore"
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
func loadSaved(ctx context.Context, from *archive.Archive, topic string, known *savedState) (*savedState, error) {
	var first int64
	if known != nil && known.damage == nil {
		first = known.base
	}
	files, err := from.StateFiles(ctx, topic, first)
	switch {
	case err != nil:
		return nil, err
	case known != nil && known.exists() && known.damage == nil && !slices.Contains(files, known.last): // another archive was adopted
		return loadSaved(ctx, from, topic, nil)
	case len(files) == 0 && known != nil && !known.exists(), len(files) > 0 && known != nil && known.damage == nil && known.last == files[len(files)-1]:
		return known, nil
	case len(files) == 0:
		return &savedState{}, nil
	}
	saved, err := readFiles(ctx, from.Store, files, known)
	if errors.Is(err, errDamaged) {
		return &savedState{last: files[len(files)-1], damage: err}, nil
	}
	return saved, err
}

// readFiles reads the newest of some files, and those that it builds on.
func readFiles(ctx context.Context, store coldstore.Store, files []archive.StateFile, known *savedState) (*savedState, error) {
	last := files[len(files)-1]
	header, err := readFile(ctx, store, last, nil)
	if err != nil {
		return nil, err
	}
	saved, next := &savedState{last: last, base: header.Base}, header.Base
	saved.records, saved.restored, saved.applied = map[string]*kgo.Record{}, map[string]bool{}, sequence.Set{}
	if known != nil && known.exists() && known.damage == nil && known.base == header.Base {
		saved.records, saved.restored, saved.applied = maps.Clone(known.records), maps.Clone(known.restored), known.applied.Clone()
		saved.increments, next = known.increments, known.nextNumber()
	}
	files = slices.DeleteFunc(files, func(file archive.StateFile) bool { return file.Number < next })
	if len(files) == 0 || int64(len(files)) != last.Number-next+1 {
		return nil, fmt.Errorf("a state file that %s builds on is missing: %w", last.Name, errDamaged)
	}
	for _, file := range files {
		header, err = readFile(ctx, store, file, func(line *fileLine) {
			saved.records[line.Key], saved.restored[line.Key] = line.record(), line.Restored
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
	return saved, nil
}

// changedKeys returns the keys whose state in a snapshot is not the saved one, in order.
func (s *savedState) changedKeys(now *snapshot) (keys []string) {
	for key, r := range now.records {
		// Only a foreign tombstone has a key that is no text, and JSON could not hold it.
		if saved := s.records[key]; (saved == nil || !sameState(saved, r) || now.restored[key] && !s.restored[key] && r.Value != nil) && utf8.ValidString(key) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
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
	if len(keys) == 0 && !s.differsFrom(now, losses, sameLog) {
		return s, nil
	}
	number := s.nextNumber()
	next := &savedState{snapshot: *now, losses: losses, base: s.base, increments: s.increments + len(keys)}
	applied := grown(s.applied, now.applied)
	if !s.exists() || s.damage != nil || !sameLog || next.increments >= len(now.records) || number-s.base > mostIncrements {
		next.base, next.increments = number, 0
		keys, applied = new(savedState).changedKeys(now), now.applied
	}
	upload, err := to.NewUpload(ctx)
	if err != nil {
		return nil, err
	}
	defer upload.Close()
	header := &fileHeader{fileVersion, topic, now.time.UTC(), next.base, len(keys), now.end, applied, now.former, losses}
	if err := writeFile(upload, header, now, keys); err != nil {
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

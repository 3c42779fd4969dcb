package state

import (
	"bytes"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/kafka/record"
)

// tombstonesKept is how long Kafka keeps a tombstone at least, by its default delete.retention.ms.
const tombstonesKept = 24 * time.Hour

// snapshot is a table at one moment, without what ties it to its log. It never changes.
type snapshot struct {
	time    time.Time
	end     logEnd
	keys    keyView
	applied sequence.Set
	former  map[string]sequence.Set
}

func (t *table) snapshot() snapshot {
	return snapshot{time.Now(), t.end(), t.keys.view(), t.applied.Clone(), cloneFormer(t.former)}
}

func cloneFormer(former map[string]sequence.Set) map[string]sequence.Set {
	clone := map[string]sequence.Set{}
	includeFormer(clone, former)
	return clone
}

func includeFormer(into, from map[string]sequence.Set) {
	for name, numbers := range from {
		if into[name] == nil {
			into[name] = sequence.Set{}
		}
		into[name].Include(numbers)
	}
}

// restore adds whatever an earlier copy of the state has and the table lacks.
// The table has been read to its log's end, and sameLog says whether the copy was made of that log.
func (t *table) restore(from *snapshot, sameLog bool) error {
	for key, copied := range from.keys.from("") {
		own := t.keys.get(key)
		earlier, found, wasInLog := copied.current(), own.current(), sameLog && copied.restored == nil
		switch {
		case wasInLog && found == nil && t.mayHaveLostTombstone(from, earlier):
			t.setRestored(key, own, &kgo.Record{Key: earlier.Key, Partition: earlier.Partition, Timestamp: time.Now()})
		case wasInLog && found != nil && found == own.latest && found.Offset >= from.end.next(found.Partition):
			// The record was merged from the earlier one.
		case own.restored != nil: // it is whole as it is, so it is only ever replaced
			t.setRestored(key, own, prevailing(earlier, found, found, from.applied))
		default:
			t.setRestored(key, own, prevailing(earlier, found, own.reset, from.applied))
		}
	}
	if err := from.keys.Err(); err != nil {
		return err
	}
	t.applied.Include(from.applied)
	t.inherited.Include(from.applied)
	includeFormer(t.former, from.former)
	t.changes++
	return nil
}

// mayHaveLostTombstone reports whether a key can have been deleted since a snapshot, and compacted away with its tombstone.
func (t *table) mayHaveLostTombstone(from *snapshot, earlier *kgo.Record) bool {
	index := earlier.Partition
	return earlier.Value != nil && time.Since(from.time) > tombstonesKept && int(index) < len(t.cursors) && t.cursors[index].next > from.end.next(index)
}

func (t *table) setRestored(key string, before keyRecords, r *kgo.Record) {
	if after := before.withRestored(r); after != before {
		t.change(key, before, after)
	}
}

// withRestored returns a key's records once its state is known to be that of a record.
func (k keyRecords) withRestored(r *kgo.Record) keyRecords {
	if k.restored = r; k.latest != nil && sameState(k.latest, r) {
		k.restored = nil
	}
	return k
}

// prevailing returns a key's state, given a copy that accounts for some updates, the record
// that was found in the log, and the last record there that started the key afresh.
func prevailing(copied, found, reset *kgo.Record, accounted sequence.Set) *kgo.Record {
	switch {
	case found == nil:
		return copied
	case sameState(copied, found):
		return found
	case predates(found, copied, accounted):
		return copied
	case copied.Value == nil, found.Value == nil, reset != nil && !predates(reset, copied, accounted):
		return found
	}
	// Whoever wrote the record may not have known the copy.
	return mergeRecords(copied, found)
}

// predates reports whether a copy of a key's state already has the effect of a record.
func predates(r, copied *kgo.Record, accounted sequence.Set) bool {
	stamp, _ := record.ReadStamp(r) // a tombstone may be anyone's
	numbered := stamp.Numbers.Len() > 0
	if numbered && !accounted.Contains(counter(stamp.Source, r.Partition), stamp.Numbers) {
		return false
	}
	// An update that was sent again has an old number, beside the state of a later moment.
	return numbered && record.History(r) == "" || !r.Timestamp.After(copied.Timestamp)
}

func sameState(one, other *kgo.Record) bool {
	return one == other || (one.Value == nil) == (other.Value == nil) && bytes.Equal(one.Value, other.Value) &&
		record.Header(one, record.StateHeader) == record.Header(other, record.StateHeader)
}

// mergeRecords returns the newest value of each field of two states. The later record wins a tie.
func mergeRecords(earlier, later *kgo.Record) *kgo.Record {
	earlierState, earlierErr := record.DecodeState(earlier)
	laterState, laterErr := record.DecodeState(later)
	if earlierErr != nil || laterErr != nil { // only a forgery passes the table and fails here
		return later
	}
	merged := Merge(earlierState, laterState)
	if merged == nil {
		return earlier
	} else if maps.Equal(merged.Times, laterState.Times) {
		return later
	}
	stamp, _ := record.ReadStamp(later)
	r := merged.Record(stamp)
	r.Partition, r.Timestamp = later.Partition, later.Timestamp
	return r
}

// takeOver adds what the table of a former name has gained since it was last taken over.
func (t *table) takeOver(name string, from *snapshot) error {
	taken, before := t.former[name]
	for key, former := range from.keys.from("") {
		r := former.current()
		if stamp, _ := record.ReadStamp(r); before && taken.Contains(counter(stamp.Source, r.Partition), stamp.Numbers) {
			continue
		}
		r = restamped(r, record.Stamp{}) // its numbers mean nothing in this topic
		known := t.keys.get(key)
		switch own := known.current(); {
		case own == nil:
			t.setRestored(key, known, r)
		case before && own.Value != nil && r.Value != nil: // some daemon still writes under the former name
			t.setRestored(key, known, mergeRecords(own, r))
		case r.Timestamp.After(own.Timestamp):
			t.setRestored(key, known, r)
		}
	}
	if err := from.keys.Err(); err != nil {
		return err
	}
	includeFormer(t.former, map[string]sequence.Set{name: from.applied})
	t.changes++
	return nil
}

// restamped returns a record with the same state, under another stamp and with no row of its own.
func restamped(r *kgo.Record, stamp record.Stamp) *kgo.Record {
	headers := stamp.Headers(record.JSON)
	if r.Value != nil {
		headers = append(headers, kgo.RecordHeader{Key: record.StateHeader, Value: []byte(record.Header(r, record.StateHeader))})
	}
	return &kgo.Record{Key: r.Key, Value: r.Value, Headers: headers, Partition: r.Partition, Timestamp: r.Timestamp}
}

// wholeInLog reports whether the log alone gives the current state.
func (t *table) wholeInLog() bool { return t.unpublishedCount == 0 && t.complete }

// Package state keeps the current state of each key of a state topic.
//
// A Merger turns updates into records that hold a key's whole state. A Keeper reads those records into
// a table, copies the table to the cold store, restores it from there, and answers reads whole or not at all.
package state

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/base/scratch"
	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/record"
)

// table is the current state of a topic: the last record of each key in one Kafka log, and what was restored beside that.
// Its keeper's lock guards it.
type table struct {
	topicID string
	cursors []cursor
	keys    *keyStore
	// unpublished has the keys of which a consumer of the log would get a wrong idea, and unpublishedCount counts them.
	unpublished      *scratch.Map
	unpublishedCount int
	// hasRecords is set once any record has been taken from the log.
	hasRecords bool
	// overtaken has the partition of each key whose last record is a late repeat of an older one.
	overtaken map[string]int32
	// seen is the numbers that each partition has records for.
	seen []sequence.Set

	// applied is the updates whose effect the table has, by counter. Inherited is those that came with restored state.
	applied, inherited sequence.Set
	// former is the updates that were taken over from each former name of the topic.
	former map[string]sequence.Set
	// formerChanges is the count of changes that each former name's table had when it was taken over.
	formerChanges map[string]int
	// restoredFrom is the saved state that the table includes.
	restoredFrom *savedState
	// complete is set once the table is known to lack nothing that the cold store has.
	complete bool

	// changes grows with every change, and logs with every log that the keeper has had to start over on.
	changes, logs int
}

type cursor struct {
	next int64
	last *record.Place
}

// logEnd is how far a Kafka log had been read. A topic that does not exist has the zero value.
type logEnd struct {
	TopicID string                 `json:"topic_id"`
	Last    map[int32]record.Place `json:"last,omitempty"`
}

// next returns the offset after the last record of a partition.
func (e *logEnd) next(partition int32) int64 {
	if last, read := e.Last[partition]; read {
		return last.Offset + 1
	}
	return 0
}

// heldBy reports whether a topic's partitions are still that log.
func (e *logEnd) heldBy(ctx context.Context, cluster *kafka.Cluster, partitions []kafka.Partition) (bool, error) {
	if e.TopicID != topicID(partitions) {
		return false, nil
	}
	return record.AllHold(ctx, cluster, partitions, e.Last)
}

func topicID(partitions []kafka.Partition) string {
	if len(partitions) == 0 {
		return ""
	}
	return partitions[0].TopicID()
}

// counter names a run of numbers: a source counts each partition on its own. A remapped source has that form already.
func counter(source string, partition int32) string {
	if strings.Contains(source, ".") {
		return source
	}
	return source + "." + strconv.Itoa(int(partition))
}

func newTable(space *scratch.Space, partitions []kafka.Partition) *table {
	t := &table{
		topicID: topicID(partitions), cursors: make([]cursor, len(partitions)),
		keys: newKeyStore(space, keyView{}), unpublished: space.NewMap(memory.State), overtaken: map[string]int32{},
		applied: sequence.Set{}, inherited: sequence.Set{},
		former: map[string]sequence.Set{}, formerChanges: map[string]int{},
	}
	for range partitions {
		t.seen = append(t.seen, sequence.Set{})
	}
	return t
}

func (t *table) end() logEnd {
	end := logEnd{t.topicID, map[int32]record.Place{}}
	for index, at := range t.cursors {
		if at.last != nil {
			end.Last[int32(index)] = *at.last
		}
	}
	return end
}

// missedRecords reports whether Kafka deleted records before the table had read them. They may have been tombstones.
func (t *table) missedRecords(partitions []kafka.Partition) bool {
	return t.topicID == topicID(partitions) && slices.ContainsFunc(partitions, func(p kafka.Partition) bool {
		return int(p.Index) < len(t.cursors) && t.cursors[p.Index].next < p.Start
	})
}

// take adds the next record of a partition.
func (t *table) take(r *kgo.Record, stamp record.Stamp) {
	key, seen := string(r.Key), t.seen[r.Partition]
	repeat := stamp.Numbers.Len() > 0 && seen.Contains(stamp.Source, stamp.Numbers)
	seen.Add(stamp.Source, stamp.Covered())
	t.applied.Add(counter(stamp.Source, r.Partition), stamp.Covered())
	t.changes++
	before := t.keys.get(key)
	if known := before.latest; known != nil {
		knownStamp, _ := record.ReadStamp(known)
		sameSource := knownStamp.Source == stamp.Source
		switch {
		case known.Partition != r.Partition: // a changed partition count moved the key
			if newerAcrossPartitions(known, r) {
				return
			}
		case sameSource && stamp.Numbers.From < knownStamp.Numbers.From, !sameSource && repeat:
			// A resend, or a request that was given up on, can land after newer records.
			if knownStamp.Source != "" {
				t.overtaken[key] = r.Partition
			}
			return
		}
	}
	delete(t.overtaken, key)
	after := before
	if after.latest, t.hasRecords = r, true; r.Value == nil || stamp.Numbers.Len() == 0 && record.History(r) == record.NoRow {
		after.reset = r
	}
	if after.restored != nil {
		after = after.withRestored(prevailing(after.restored, r, after.reset, t.inherited))
	}
	t.change(key, before, after)
}

func (t *table) change(key string, before, after keyRecords) {
	t.keys.set(key, after, before.current() != nil)
	switch {
	case after.unpublished() && !before.unpublished():
		t.unpublishedCount++
		warnIfInMemory(t.unpublished.Put(key, []byte{}))
	case before.unpublished() && !after.unpublished():
		t.unpublishedCount--
		warnIfInMemory(t.unpublished.Delete(key))
	}
}

// err returns why the table cannot be trusted any more, if its scratch files have failed.
func (t *table) err() error { return cmp.Or(t.keys.records.Err(), t.unpublished.Err()) }

// newerAcrossPartitions orders two records of a key that no offset does. It goes by their
// states' own times where it can, since a copy to another cluster gives them new timestamps.
func newerAcrossPartitions(one, other *kgo.Record) bool {
	oneState, oneErr := record.DecodeState(one)
	otherState, otherErr := record.DecodeState(other)
	if oneErr == nil && otherErr == nil {
		oneAdds, otherAdds := hasNewerField(oneState, otherState), hasNewerField(otherState, oneState)
		if oneAdds != otherAdds {
			return oneAdds
		}
	}
	return one.Timestamp.After(other.Timestamp)
}

func hasNewerField(s, than *record.State) bool {
	for name, at := range s.Times {
		if otherAt, known := than.Times[name]; known && at > otherAt {
			return true
		}
	}
	return s.Time() > than.Time()
}

// current returns a key's state as a record, which is a tombstone if the key is deleted and nil if it is unknown.
func (t *table) current(key string) *kgo.Record { return t.keys.get(key).current() }

// inLog reports whether the log has records for some numbers of a counter.
func (t *table) inLog(source string, partition int32, numbers sequence.Range) bool {
	if int(partition) < len(t.seen) && t.seen[partition].Contains(source, numbers) {
		return true
	}
	remapped := counter(source, partition)
	return slices.ContainsFunc(t.seen, func(seen sequence.Set) bool { return seen.Contains(remapped, numbers) })
}

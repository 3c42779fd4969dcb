package state

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/spool"
)

// Merger turns the updates in a topic's log into whole-state records, in the log's order.
type Merger struct {
	Table *Table
	// merged holds what was produced since Begin, which the table may not have read yet.
	merged map[string]stamped
	seen   []sequence.Set
	// skipped counts the numbers since each stream's last record.
	skipped map[stream]uint64
}

type stream struct {
	source    string
	partition int32
}

// stamped is a key's last record. It has no state if the key is deleted or unknown.
type stamped struct {
	*record.State
	stamp record.Stamp
}

// Begin forgets all that was merged but may not have arrived, and reads what did.
func (m *Merger) Begin(ctx context.Context) error {
	if err := m.Table.CatchUp(ctx); err != nil {
		return err
	}
	m.merged, m.seen, m.skipped = map[string]stamped{}, m.Table.seenNumbers(), map[stream]uint64{}
	return nil
}

// Merge returns an entry's records, or its dead letter, or neither if the topic has it already.
func (m *Merger) Merge(entry *spool.Entry, stamp record.Stamp, partition int32, fits func(*kgo.Record) bool) ([]*kgo.Record, *deadletter.Letter) {
	key, from := string(entry.Key), stream{stamp.Source, partition}
	known := m.current(key)
	if entry.Kind == spool.StateRefresh {
		return known.records(key), nil
	}
	if int(partition) < len(m.seen) {
		seen := m.seen[partition]
		if seen.Contains(stamp.Source, stamp.Numbers) {
			m.skipped[from] = 0
			return nil, nil
		}
		if _, begun := m.skipped[from]; !begun { // an earlier session may have ended on stale updates
			m.skipped[from] = stamp.Numbers.From - min(seen.Next(stamp.Source), stamp.Numbers.From)
		}
	}
	stamp.Skipped = min(m.skipped[from], stamp.Numbers.From)
	// If the broker lost this entry and kept a later one of its key, that has its effect, and only history lacks it.
	overtaken := known.stamp.Source == stamp.Source && known.stamp.Numbers.From > stamp.Numbers.From

	next := stamped{stamp: stamp}
	update := record.Update{State: &record.State{Key: key}}
	var refusal *deadletter.Refusal
	if entry.Kind == spool.StateUpdate {
		next.State, refusal = apply(entry.Meta, &update, known.State, overtaken)
	}
	records := next.records(key)
	if refusal == nil && !fits(records[0]) {
		refusal = deadletter.Refuse(deadletter.TooLarge,
			"the whole state of %q would take %d bytes, more than the topic's max.message.bytes allows", key, len(records[0].Value))
	}
	if refusal != nil {
		m.skipped[from]++
		return nil, &deadletter.Letter{Topic: m.Table.Topic, Key: key, Value: entry.Value, Refusal: *refusal, Origin: update.Origin}
	}
	if m.skipped[from] = 0; overtaken {
		return append(records, known.records(key)...), nil
	}
	m.merged[key] = next
	return records, nil
}

// apply decodes an update, and returns the state that follows from it.
func apply(encoded []byte, update *record.Update, known *record.State, overtaken bool) (*record.State, *deadletter.Refusal) {
	if err := json.Unmarshal(encoded, update); err != nil || update.Schema == nil {
		return nil, deadletter.Refuse(deadletter.Undecodable, "the spool's entry is no state update")
	}
	if known == nil {
		return update.State, nil
	}
	if overtaken {
		then := *known
		then.Times = maps.Clone(known.Times)
		maps.DeleteFunc(then.Times, func(_ string, at int64) bool { return at > update.Time() })
		known = &then
	}
	if merged := Merge(known, update.State); merged != nil {
		return merged, nil
	}
	return nil, deadletter.Refuse(deadletter.Stale, "the update of %q is dated %s, and each of its fields has a newer value",
		update.Key, block.FormatTime(update.Time()))
}

// records returns the key's record under its own number, so that history has it once; or none if it has none of ours.
func (s stamped) records(key string) []*kgo.Record {
	switch {
	case s.State != nil:
		return []*kgo.Record{s.Record(s.stamp)}
	case s.stamp.Source != "":
		return []*kgo.Record{{Key: []byte(key), Headers: s.stamp.Headers(record.JSON)}}
	}
	return nil
}

func (m *Merger) current(key string) (known stamped) {
	if known, merged := m.merged[key]; merged {
		return known
	}
	r := m.Table.last(key)
	if r == nil {
		return known
	}
	known.stamp, _ = record.ReadStamp(r) // a tombstone may be anyone's
	if r.Value != nil {
		var err error
		if known.State, err = record.DecodeState(r); err != nil { // only a forgery passes the table and fails here
			return stamped{}
		}
	}
	return known
}

// Merge returns known with each field of update that is not older, or nil if all are.
// A field that the update's schema lacks is kept; one that it retypes starts afresh.
func Merge(known, update *record.State) *record.State {
	schema := *update.Schema
	schema.Fields = slices.Clip(schema.Fields)
	merged := *update
	merged.Schema, merged.Times, merged.Values = &schema, maps.Clone(update.Times), maps.Clone(update.Values)
	newer := len(update.Times)
	for _, field := range known.Schema.Fields {
		knownAt, isKnown := known.Times[field.Name]
		declared := schema.FieldIndex(field.Name)
		if !isKnown || field.Name == schema.Key || declared >= 0 && !schema.Fields[declared].SameType(&field) {
			continue
		}
		if at, updated := update.Times[field.Name]; updated && at >= knownAt {
			continue
		} else if updated {
			newer--
		}
		if declared < 0 {
			schema.Fields = append(schema.Fields, field)
		}
		merged.Times[field.Name], merged.Values[field.Name] = knownAt, known.Values[field.Name]
	}
	if newer == 0 {
		return nil
	}
	if update.Time() < merged.Time() {
		merged.Shot, merged.ShotInferred = known.Shot, known.ShotInferred
	}
	return &merged
}

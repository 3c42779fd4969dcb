package state

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/record"
	"github.com/ingestd/ingestd/internal/spool"
)

// Merger turns the updates in a topic's log into whole-state records, in the log's order.
type Merger struct {
	Table *Table
	// merged holds what was produced since Begin, which the table may not have read yet; nil is a deleted key.
	merged map[string]*stamped
	next   map[stream]uint64
}

type stamped struct {
	*record.State
	stamp record.Stamp
}

// Begin forgets all that was merged but may not have arrived, and reads what did.
func (m *Merger) Begin(ctx context.Context) error {
	if err := m.Table.CatchUp(ctx); err != nil {
		return err
	}
	m.merged, m.next = map[string]*stamped{}, m.Table.nextNumbers()
	return nil
}

// Merge returns an entry's record, or its dead letter, or neither if the topic has it already.
func (m *Merger) Merge(entry *spool.Entry, stamp record.Stamp, partition int32, fits func(*kgo.Record) bool) (*kgo.Record, *deadletter.Letter) {
	key := string(entry.Key)
	if entry.Kind == spool.StateRefresh {
		if known := m.current(key); known != nil {
			return known.Record(known.stamp), nil // under its old number, so that history has it once
		}
		return nil, nil
	}
	// What arrives in a partition is a prefix of what was sent, so the highest number there settles all below it.
	from := stream{stamp.Source, partition}
	if stamp.Numbers.From < m.next[from] {
		return nil, nil
	}
	stamp.Skipped = stamp.Numbers.From - m.next[from]
	if entry.Kind == spool.StateDelete {
		m.merged[key], m.next[from] = nil, stamp.Numbers.To
		return &kgo.Record{Key: entry.Key, Headers: stamp.Headers(record.JSON)}, nil
	}

	update := record.Update{State: &record.State{Key: key}}
	refuse := func(refusal *deadletter.Refusal) (*kgo.Record, *deadletter.Letter) {
		return nil, &deadletter.Letter{Topic: m.Table.Topic, Key: key, Value: entry.Value, Refusal: *refusal, Origin: update.Origin}
	}
	if err := json.Unmarshal(entry.Meta, &update); err != nil || update.Schema == nil {
		return refuse(deadletter.Refuse(deadletter.Undecodable, "the spool's entry is no state update"))
	}
	state := update.State
	if known := m.current(key); known != nil {
		if state = Merge(known.State, update.State); state == nil {
			return refuse(deadletter.Refuse(deadletter.Stale, "the update of %q is dated %s, and each of its fields has a newer value",
				key, block.FormatTime(update.Time())))
		}
	}
	r := state.Record(stamp)
	if !fits(r) {
		return refuse(deadletter.Refuse(deadletter.TooLarge,
			"the whole state of %q would take %d bytes, more than the topic's max.message.bytes allows", key, len(r.Value)))
	}
	m.merged[key], m.next[from] = &stamped{state, stamp}, stamp.Numbers.To
	return r, nil
}

func (m *Merger) current(key string) *stamped {
	if known, merged := m.merged[key]; merged {
		return known
	}
	r := m.Table.Get(key)
	if r == nil {
		return nil
	}
	state, err := record.DecodeState(r)
	if err != nil { // only a forgery passes the table and fails here; the update replaces it
		return nil
	}
	stamp, _ := record.ReadStamp(r)
	return &stamped{state, stamp}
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

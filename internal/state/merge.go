package state

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/base/scratch"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/spool"
)

// Merger turns the entries of a topic's log into records, in the log's order.
// Every update gets one record under its own number, and that record's value is the key's current state.
type Merger struct {
	Keeper *Keeper
	// merged holds what was produced since Begin, which the table may not have read yet.
	merged *scratch.Map
	// seen is the numbers that each partition has, and inherited those whose effect came with restored state.
	seen      []sequence.Set
	inherited sequence.Set
	// ownSources has the first position of each source in this daemon's log.
	ownSources map[string]spool.Position
	// skipsBefore is the position before which a number that Kafka lacks was a stale update, and no loss.
	skipsBefore spool.Position
}

// keyState is what is known of a key. It has no record if the key is unknown, and no state if it is that or deleted.
type keyState struct {
	state  *record.State
	record *kgo.Record
	stamp  record.Stamp
	// restored is set if the record is not one of the topic's log.
	restored bool
}

// Begin forgets all that was merged but may not have arrived, and reads what did.
func (m *Merger) Begin(ctx context.Context) error {
	// Without any sign of a saved state, a cold store that is away does not hold up publishing.
	if err := m.Keeper.refresh(ctx); err != nil && !errors.Is(err, errNeverAsked) {
		return err
	}
	m.startOver()
	return nil
}

func (m *Merger) startOver() {
	k := m.Keeper
	if m.merged != nil {
		m.merged.Close()
	}
	m.merged, m.ownSources, m.seen = k.Scratch.NewMap(memory.State), map[string]spool.Position{}, nil
	m.skipsBefore = 0
	if alarms, _ := k.Book.Alarms(); alarms == 0 {
		m.skipsBefore = k.Book.Began()
	}
	for _, entry := range k.Book.Entries() {
		if first, known := m.ownSources[entry.Source]; entry.To != 0 && (!known || entry.From < first) {
			m.ownSources[entry.Source] = entry.From
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, numbers := range k.table.seen {
		m.seen = append(m.seen, numbers.Clone())
	}
	m.inherited = k.table.inherited.Clone()
}

// Merge returns an entry's record, or nil if the topic has it already. A refused update has a dead letter too.
func (m *Merger) Merge(entry *spool.Entry, stamp record.Stamp, partition int32, fits func(*kgo.Record) bool) (*kgo.Record, *deadletter.Letter, error) {
	if _, known := m.ownSources[opening(stamp.Source)]; !known {
		m.ownSources[opening(stamp.Source)] = entry.Start()
	}
	key := string(entry.Key)
	if entry.Kind != spool.StateRefresh && int(partition) < len(m.seen) && m.seen[partition].Contains(stamp.Source, stamp.Numbers) {
		return nil, nil, nil
	}
	known, err := m.current(key)
	if err != nil {
		return nil, nil, err
	} else if entry.Kind == spool.StateRefresh {
		return known.again(stamp), nil, nil
	}
	stamp.Skipped = m.skippedBefore(entry, stamp, partition)
	inEffect := m.inherited.Contains(counter(stamp.Source, partition), stamp.Numbers) || m.follows(known, entry, stamp, partition)
	update := record.Update{State: &record.State{Key: key}}
	next, refusal := m.outcomeOf(entry, &update, known, inEffect)
	r := next.record(key, stamp)
	if refusal == nil && !inEffect && !fits(withRoomForNoRow(r)) {
		refusal = deadletter.Refuse(deadletter.TooLarge,
			"the record of %q would take %d bytes with the key's whole state, more than the topic's max.message.bytes allows", key, kafka.Size(r))
	} else if refusal == nil && !fits(r) {
		refusal = deadletter.Refuse(deadletter.TooLarge,
			"the update of %q had to be sent again, and does not fit beside the key's present state within the topic's max.message.bytes", key)
	}
	var letter *deadletter.Letter
	if refusal != nil {
		letter = &deadletter.Letter{Topic: m.Keeper.Topic, Key: key, Value: entry.Value, Refusal: *refusal, Origin: update.Origin}
		next = outcome{known.state, record.NoRow}
		r = next.record(key, stamp)
	}
	r.Partition = partition
	produced := keyRecords{latest: r}
	if inEffect && known.restored { // its stamp goes on showing how far the key has come
		produced = keyRecords{restored: known.record}
	} else if inEffect {
		produced.latest = known.record
	}
	warnIfInMemory(m.merged.Put(key, produced.pack()))
	return r, letter, nil
}

// skippedBefore counts the stale updates right before an entry that the release without a ledger left in the spool.
// That release gave them no record, and had the next record of their source say so.
func (m *Merger) skippedBefore(entry *spool.Entry, stamp record.Stamp, partition int32) uint64 {
	if entry.End > m.skipsBefore || int(partition) >= len(m.seen) {
		return 0
	}
	seen := m.seen[partition]
	stamp.Skipped = stamp.Numbers.From - min(seen.Next(stamp.Source), stamp.Numbers.From)
	seen.Add(stamp.Source, stamp.Covered())
	return stamp.Skipped
}

// opening returns a source without the partition that it has if it is remapped.
func opening(source string) string {
	name, _, _ := strings.Cut(source, ".")
	return name
}

// follows reports whether a key's record came later in the log than an entry, and so has its effect.
// That happens when the broker lost the entry's record and then took the later one.
func (m *Merger) follows(known keyState, entry *spool.Entry, stamp record.Stamp, partition int32) bool {
	if known.stamp.Source == stamp.Source {
		return known.record.Partition == partition && known.stamp.Numbers.From > stamp.Numbers.From
	}
	first, own := m.ownSources[opening(known.stamp.Source)]
	return own && first >= entry.End
}

// outcome is a key's state after an entry, and the entry's row in the history where that is not the state.
type outcome struct {
	state *record.State
	row   string
}

func (o outcome) record(key string, stamp record.Stamp) *kgo.Record {
	var r *kgo.Record
	if o.state != nil {
		r = o.state.Record(stamp)
	} else {
		r = &kgo.Record{Key: []byte(key), Headers: stamp.Headers(record.JSON)}
	}
	record.SetHistory(r, o.row)
	return r
}

// withRoomForNoRow returns a record that is as large as any that may later have to say the same state again.
func withRoomForNoRow(r *kgo.Record) *kgo.Record {
	const longerStampAndNoRow = "................................................................"
	return &kgo.Record{Key: r.Key, Value: r.Value, Headers: append(slices.Clip(r.Headers), kgo.RecordHeader{Key: longerStampAndNoRow})}
}

// outcomeOf decodes an entry into update, and returns what follows from it.
func (m *Merger) outcomeOf(entry *spool.Entry, update *record.Update, known keyState, inEffect bool) (outcome, *deadletter.Refusal) {
	unchanged := outcome{known.state, record.NoRow}
	if entry.Kind == spool.StateDelete {
		if inEffect || known.record != nil && known.state == nil {
			return unchanged, nil
		}
		return outcome{}, nil
	}
	if err := json.Unmarshal(entry.Meta, update); err != nil || update.Schema == nil {
		return unchanged, deadletter.Refuse(deadletter.Undecodable, "the spool's entry is no state update")
	}
	history := m.Keeper.hasHistory()
	switch {
	case update.Version != "": // it may never become current
		return outcome{known.state, update.AsHistory()}, nil
	case update.Restates && !inEffect:
		return outcome{restated(known.state, update.State), record.NoRow}, nil
	case update.Restates:
		return unchanged, nil
	case inEffect && history:
		return outcome{known.state, rowAgain(known.state, update.State)}, nil
	case inEffect:
		return unchanged, nil
	case known.state == nil:
		return outcome{state: update.State}, nil
	}
	merged := Merge(known.state, update.State)
	switch {
	case merged == nil && !history:
		return unchanged, deadletter.Refuse(deadletter.Stale, "the update of %q is dated %s, and each of its fields has a newer value; "+
			"to keep older updates, give the topic a tier_after", update.Key, block.FormatTime(update.Time()))
	case merged == nil:
		return outcome{known.state, update.AsHistory()}, nil
	case history && hasNewerField(known.state, update.State):
		return outcome{merged, update.AsHistory()}, nil
	}
	return outcome{state: merged}, nil
}

// restated returns a key's state once the rows of a shot have been replaced by some that end in another state.
func restated(known, replacing *record.State) *record.State {
	if known == nil || known.Shot == replacing.Shot {
		return replacing
	}
	return cmp.Or(Merge(known, replacing), known)
}

// rowAgain returns the row of an update that is already in effect: its own fields, and those that have not changed since before it.
func rowAgain(current, update *record.State) string {
	if current == nil || update.Time() > current.Time() {
		return update.AsHistory()
	}
	then := *current
	then.Times = maps.Clone(current.Times)
	maps.DeleteFunc(then.Times, func(name string, at int64) bool {
		_, updated := update.Times[name]
		return updated || at > update.Time()
	})
	row := Merge(&then, update)
	if maps.Equal(row.Times, current.Times) && bytes.Equal(row.JSON(), current.JSON()) && row.Shot == current.Shot {
		return ""
	}
	return row.AsHistory()
}

// again returns the record that says a key's state once more, or nil if there is nothing of ours to say.
func (s keyState) again(refresh record.Stamp) *kgo.Record {
	var r *kgo.Record
	switch {
	case s.restored: // under the refresh's own stamp, which has no numbers, so that it stands for no update
		r = restamped(s.record, refresh)
	case s.stamp.Source == "":
		return nil
	default: // under its own number, so that the history has its row once
		r = s.record
	}
	if record.History(r) == "" && (s.restored || r.Value == nil) {
		record.SetHistory(r, record.NoRow)
	}
	return r
}

func (m *Merger) current(key string) (keyState, error) {
	packed := m.merged.Get(key)
	own, merged := keyStateOf(unpackKey(key, packed)), packed != nil
	k := m.Keeper
	k.mu.Lock()
	// Once the table has read this merger's record, it may know of more: another daemon's update, or restored state.
	ownIsRead := own.record != nil && k.table.inLog(own.stamp.Source, own.record.Partition, own.stamp.Numbers)
	var found keyState
	if !merged || ownIsRead {
		found = keyStateOf(k.table.keys.get(key))
	}
	err := cmp.Or(k.table.err(), m.merged.Err())
	k.mu.Unlock()
	_, ownSource := m.ownSources[opening(found.stamp.Source)]
	if found.record != nil && (!merged || !ownSource || found.restored) && found.decode() == nil { // only a forgery passes the table and fails here
		return found, err
	}
	err = cmp.Or(err, own.decode())
	return own, err
}

// keyStateOf leaves the state to be decoded.
func keyStateOf(records keyRecords) keyState {
	s := keyState{record: records.current(), restored: records.restored != nil}
	if s.record != nil {
		s.stamp, _ = record.ReadStamp(s.record) // a tombstone may be anyone's
	}
	return s
}

func (s *keyState) decode() (err error) {
	if s.record != nil && s.record.Value != nil {
		s.state, err = record.DecodeState(s.record)
	}
	return err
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

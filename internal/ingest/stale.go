package ingest

import (
	"encoding/json"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/topology"
)

// A state topic without history keeps only the newest value of each field. An update that is older in all of
// its fields could never be read back, so it is refused here, while its sender still waits for an answer.
// So is an update that would not fit in one Kafka record beside the rest of its key's state.

const (
	// mostKeys bounds the keys that are remembered of one topic, as the budget does. The merger still catches a stale update of another.
	mostKeys = 100_000
	// What a key costs in memory, and what each of its fields adds to that.
	keyBytes, fieldBytes = 600, 80
	// After trustedFor, what is remembered of a key is looked up anew, since another daemon may have deleted the key.
	trustedFor = 10 * time.Second
	// mostStateBytes bounds the values in one record, and leaves room in Kafka's limit for their names, types and times.
	mostStateBytes = 1000 << 10
)

// fieldTimes holds when each field of a key was last set. A field that was given another type starts afresh.
type fieldTimes map[typedField]setting

// setting is the time of a field's value, and its size as JSON.
type setting struct {
	at    int64
	bytes int
}

type typedField struct{ name, typeName string }

func timesOf(state *record.State) fieldTimes {
	times := fieldTimes{}
	if state == nil {
		return times
	}
	for _, field := range state.Schema.Fields {
		if at, known := state.Times[field.Name]; known {
			times[typedField{field.Name, field.TypeName()}] = setting{at, len(state.Values[field.Name])}
		}
	}
	return times
}

// include keeps the later setting of each field. It cannot tell which of two at one time arrived last, and keeps the larger.
func (t fieldTimes) include(other fieldTimes) {
	for field, set := range other {
		if own, known := t[field]; !known || set.at > own.at || set.at == own.at && set.bytes > own.bytes {
			t[field] = set
		}
	}
}

// supersedes reports whether every field of an update has a later time here, and returns the earliest of those times.
func (t fieldTimes) supersedes(update fieldTimes) (earliest int64, all bool) {
	earliest = math.MaxInt64
	for field, set := range update {
		own, known := t[field]
		if !known || own.at <= set.at {
			return 0, false
		}
		earliest = min(earliest, own.at)
	}
	return earliest, true
}

// recordBytes returns the size of the values in an update's record: the key's next state, and in a history an older update itself.
func (t fieldTimes) recordBytes(update fieldTimes, history bool) int {
	state, row, newest, older := 0, 0, int64(math.MinInt64), false
	for field, own := range t {
		newest = max(newest, own.at)
		if set, updated := update[field]; !updated || own.at > set.at {
			state += own.bytes
		}
	}
	for field, set := range update {
		if own, known := t[field]; !known || own.at <= set.at {
			state += set.bytes
		}
		row, older = row+set.bytes, older || set.at < newest
	}
	if history && older {
		return state + row
	}
	return state
}

// checksUpdates reports whether an update of a state topic can be refused for its key's state. Only text and arrays can make that too large.
func checksUpdates(topic *topology.Topic) bool {
	return !topic.Tiered() || slices.ContainsFunc(topic.Fields, func(field topology.Field) bool {
		return len(field.Shape) > 0 || field.Type == topology.String
	})
}

// keyTimes is what the daemon has written for the keys of one topic, which the state table may not have read yet.
type keyTimes struct {
	log *spool.Log

	mu   sync.Mutex
	keys map[string]*keyEntry
	// bytes is the memory of the keys.
	bytes int64
	hold  *memory.Hold
}

type keyEntry struct {
	times fieldTimes
	// complete is set once times includes what the state table has, or the key's deletion has voided that.
	complete bool
	// The key was last written at writtenAt, before the position writtenTo of the log.
	writtenAt time.Time
	writtenTo spool.Position
	bytes     int64
}

func (in *Intake) keyTimesOf(topic string) *keyTimes {
	found, known := in.keyTimes.Load(topic)
	if !known {
		found, _ = in.keyTimes.LoadOrStore(topic, &keyTimes{log: in.Spool.Log(topic), keys: map[string]*keyEntry{}, hold: in.Memory.Lasting(memory.State)})
	}
	return found.(*keyTimes)
}

// knownTimes returns the times that a key's fields will have once all that is in the spool is merged.
func (in *Intake) knownTimes(topic *topology.Topic, key string) fieldTimes {
	written := in.keyTimesOf(topic.Name)
	times, complete := written.get(key)
	if complete || in.CurrentState == nil {
		return times
	}
	state, known := in.CurrentState(topic, key)
	if !known {
		return times
	}
	stored := timesOf(state)
	written.complete(key, stored)
	times.include(stored)
	return times
}

func (k *keyTimes) get(key string) (times fieldTimes, complete bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	entry := k.keys[key]
	if entry == nil || k.expired(entry) {
		k.forget(key)
		return fieldTimes{}, false
	}
	return maps.Clone(entry.times), entry.complete
}

func (k *keyTimes) expired(entry *keyEntry) bool {
	return time.Since(entry.writtenAt) > trustedFor && k.log.Confirmed() >= entry.writtenTo
}

func (k *keyTimes) forget(key string) {
	if entry := k.keys[key]; entry != nil {
		k.bytes -= entry.bytes
		delete(k.keys, key)
	}
}

func (k *keyTimes) complete(key string, stored fieldTimes) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if entry := k.keys[key]; entry != nil && !entry.complete {
		entry.times.include(stored)
		entry.complete = true
	}
}

// note takes an update that has been written to the spool, or a deletion if times is nil.
func (k *keyTimes) note(key string, times fieldTimes) {
	k.mu.Lock()
	defer k.mu.Unlock()
	entry := k.keys[key]
	if entry == nil || times == nil {
		k.forget(key)
		k.makeRoom()
		entry = &keyEntry{times: fieldTimes{}, complete: times == nil, bytes: int64(keyBytes + fieldBytes*len(times))}
		k.keys[key], k.bytes = entry, k.bytes+entry.bytes
	}
	entry.times.include(times)
	entry.writtenAt, entry.writtenTo = time.Now(), k.log.Written()
}

// makeRoom goes through keys at random. It forgets those that have expired, and others for as long as there are too many.
func (k *keyTimes) makeRoom() {
	const step = 64 << 10
	for key, entry := range k.keys {
		if !k.expired(entry) && len(k.keys) < mostKeys && k.hold.Borrow(k.bytes/step*step) {
			return
		}
		k.forget(key)
	}
}

// checkUpdate refuses an update that could not be stored once it is merged. The batch's own earlier rows count too.
func (b *Batch) checkUpdate(p *pending, update *record.State) *deadletter.Refusal {
	if !checksUpdates(p.topic) {
		return nil
	}
	known, own := b.intake.knownTimes(p.topic, update.Key), timesOf(update)
	known.include(p.updated[update.Key])
	if newer, stale := known.supersedes(own); stale && !p.topic.Tiered() {
		return deadletter.Refuse(deadletter.Stale,
			"the update of %.256q is dated %s, its fields have values of %s or later, and %s keeps no history: send updates in time order, or give the topic tier_after to keep older ones",
			update.Key, block.FormatTime(update.Time()), block.FormatTime(newer), p.topic.Name)
	}
	if size := known.recordBytes(own, p.topic.Tiered()); size > mostStateBytes {
		return deadletter.Refuse(deadletter.TooLarge,
			"the update of %.256q and the key's current state take %d KiB as JSON, and a record holds %d: send large updates in time order, or use a measurement topic",
			update.Key, size>>10, mostStateBytes>>10)
	}
	if p.updated[update.Key] == nil {
		p.updated[update.Key] = own
	} else {
		p.updated[update.Key].include(own)
	}
	return nil
}

// shareUpdates tells the other batches of the state updates that have just been written.
func (b *Batch) shareUpdates() {
	for _, p := range b.topics {
		if len(p.updated) == 0 || p.entries.Size() > 0 {
			continue
		}
		written := b.intake.keyTimesOf(p.topic.Name)
		for key, times := range p.updated {
			written.note(key, times)
		}
		clear(p.updated)
	}
}

// RecallUpdates learns the state updates that an earlier run left in the spool, and that Kafka does not have yet.
func (in *Intake) RecallUpdates() error {
	for _, topic := range in.Rules().Topology.Topics() {
		if topic.Class != topology.State || !checksUpdates(topic) {
			continue
		}
		written := in.keyTimesOf(topic.Name)
		for reader := written.log.NewReader(written.log.Confirmed()); reader.Position() < written.log.Synced(); {
			entries, err := reader.Next()
			if err != nil {
				return err
			}
			for i := range entries {
				written.recall(&entries[i])
			}
		}
	}
	return nil
}

func (k *keyTimes) recall(entry *spool.Entry) {
	var update record.Update
	if entry.Kind == spool.StateDelete {
		k.note(string(entry.Key), nil)
	} else if entry.Kind == spool.StateUpdate && json.Unmarshal(entry.Meta, &update) == nil && update.State != nil && update.Schema != nil {
		k.note(string(entry.Key), timesOf(update.State))
	}
}

package state

import (
	"maps"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/base/scratch"
	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/spool/ledger"
	"github.com/ingestd/ingestd/internal/topology"
)

// modelKey is what a key should be: each field's value and time.
type modelKey map[string][2]int64

// mergerRig plays a publisher and a partition of Kafka for a merger.
type mergerRig struct {
	t       *testing.T
	topic   *topology.Topic
	merger  *Merger
	limit   int
	entries []*spool.Entry
	next    uint64
	log     []*kgo.Record
	letters []*deadletter.Letter
	clock   time.Time
}

func newMergerRig(t *testing.T, history bool) *mergerRig {
	topic := topology.State.Defaults("m.d.s")
	topic.Partitions, topic.Key = 1, "id"
	if history {
		topic.TierAfter = time.Hour
	}
	for _, name := range []string{"a", "b", "c"} {
		topic.Fields = append(topic.Fields, topology.Field{Name: name, Type: topology.Int64})
	}
	keeper := &Keeper{table: newTable(&scratch.Space{}, make([]kafka.Partition, 1))}
	declared := topology.New()
	testenv.Must(t, declared.Add(topic))
	keeper.Scratch = &scratch.Space{}
	keeper.Topic, keeper.Book, keeper.Topology = topic.Name, &ledger.Book{}, func() *topology.Topology { return declared }
	rig := &mergerRig{t: t, topic: topic, merger: &Merger{Keeper: keeper}, limit: 1 << 20}
	rig.merger.startOver()
	return rig
}

func (r *mergerRig) append(kind spool.Kind, key string, meta []byte) *kgo.Record {
	entry := &spool.Entry{Kind: kind, Key: []byte(key), Meta: meta, Numbers: sequence.Range{From: r.next, To: r.next}}
	if kind != spool.StateRefresh {
		entry.Numbers.To++
	}
	r.next, entry.End = entry.Numbers.To, spool.Position(1000*(len(r.entries)+1))
	r.entries = append(r.entries, entry)
	return r.publish(entry)
}

func (r *mergerRig) update(key string, fields modelKey) *kgo.Record {
	update := record.Update{State: record.NewState(&r.topic.Schema, key)}
	for name, field := range fields {
		update.Set(&r.topic.Fields[r.topic.FieldIndex(name)], block.Bytes([]int64{field[0]}), field[1])
	}
	return r.append(spool.StateUpdate, key, update.Draft(r.topic, nil).Meta)
}

func (r *mergerRig) publish(entry *spool.Entry) *kgo.Record {
	fits := func(made *kgo.Record) bool { return kafka.Size(made) <= r.limit }
	made, letter, err := r.merger.Merge(entry, record.Stamp{Source: "own", Numbers: entry.Numbers}, 0, fits)
	testenv.Must(r.t, err)
	if letter != nil {
		r.letters = append(r.letters, letter)
	}
	if made != nil {
		r.clock = r.clock.Add(time.Second)
		made = unpackKey(string(made.Key), keyRecords{latest: made}.pack()).latest // a copy, since the merger uses its buffers again
		made.Offset, made.Timestamp = int64(len(r.log)), r.clock
		r.log = append(r.log, made)
	}
	return made
}

// read brings the table to the log's end.
func (r *mergerRig) read() *table {
	t := r.merger.Keeper.table
	for _, each := range r.log[t.cursors[0].next:] {
		stamp, err := record.ReadStamp(each)
		testenv.Must(r.t, err)
		t.take(each, stamp)
	}
	t.cursors[0].next = int64(len(r.log))
	return t
}

// loseTail cuts the log, and sends every entry again, with or without a copy of the state from before.
func (r *mergerRig) loseTail(kept int, withCopy bool) (resent []*kgo.Record) {
	before := r.read().snapshot()
	r.log, r.merger.Keeper.table = r.log[:kept], newTable(&scratch.Space{}, make([]kafka.Partition, 1))
	if t := r.read(); withCopy {
		testenv.Must(r.t, t.restore(&before, false))
	}
	r.merger.startOver()
	for _, entry := range r.entries {
		r.publish(entry)
	}
	return r.log[kept:]
}

func fieldsOf(t *testing.T, r *kgo.Record) modelKey {
	if r == nil || r.Value == nil {
		return nil
	}
	state, err := record.DecodeState(r)
	testenv.Must(t, err)
	fields := modelKey{}
	for name, at := range state.Times {
		value, err := strconv.ParseInt(string(state.Values[name]), 10, 64)
		testenv.Must(t, err)
		fields[name] = [2]int64{value, at}
	}
	return fields
}

// rowOf returns the values of a record's row in the history, each with the row's time.
func rowOf(t *testing.T, r *kgo.Record) modelKey {
	stamp, _ := record.ReadStamp(r)
	b, err := record.Decode(r, &block.Decoder{}, &stamp)
	testenv.Must(t, err)
	if b.Block == nil {
		return nil
	}
	row := modelKey{}
	for _, column := range b.Columns {
		if !column.Null(0) {
			row[column.Name] = [2]int64{block.View[int64](column.Cell(0))[0], b.Time(0)}
		}
	}
	return row
}

// applyToModel returns a key after an update at one time, the row that the history should get, and whether all of the update is older.
func applyToModel(known, update modelKey, at int64) (next, row modelKey, stale bool) {
	next, row, stale = modelKey{}, modelKey{}, true
	maps.Copy(next, known)
	newest := true
	for _, field := range known {
		newest = newest && at >= field[1]
	}
	for name, field := range update {
		if at >= known[name][1] {
			next[name], stale = field, false
		}
	}
	if !newest {
		return next, update, stale
	}
	for name, field := range next {
		row[name] = [2]int64{field[0], at}
	}
	return next, row, stale
}

func TestEveryUpdateHasOneRecordAndTheStateNeverGoesBack(t *testing.T) {
	t.Parallel()
	testenv.Seeds(t, 60, func(t *testing.T, random *rand.Rand) {
		history := random.IntN(4) > 0
		rig, model, sent := newMergerRig(t, history), map[string]modelKey{}, map[uint64]modelKey{}
		expectState := func(what string, r *kgo.Record, key string) {
			if got := fieldsOf(t, r); !maps.Equal(got, model[key]) {
				t.Fatalf("%s: %s is %v, want %v", what, key, got, model[key])
			}
		}
		for step := range int64(40) {
			key := string(rune('x' + random.IntN(3)))
			switch choice := random.IntN(20); {
			case choice == 0:
				rig.read()
				rig.merger.startOver()
			case choice == 1:
				rig.read()
			case choice == 2:
				expectState("a refresh", rig.append(spool.StateRefresh, key, nil), key)
			case choice == 3:
				withCopy := random.IntN(3) > 0
				for _, r := range rig.loseTail(random.IntN(len(rig.log)+1), withCopy) {
					if withCopy {
						expectState("a resend", r, string(r.Key))
					}
				}
				for key := range rig.read().unpublished.Snapshot().From("") {
					expectState("a restored key", rig.append(spool.StateRefresh, key, nil), key)
				}
			case choice < 6:
				delete(model, key)
				expectState("a deletion", rig.append(spool.StateDelete, key, nil), key)
			default:
				update, at := modelKey{}, 1+step/3+random.Int64N(6)
				for _, i := range random.Perm(3)[:1+random.IntN(3)] {
					update[rig.topic.Fields[i].Name] = [2]int64{step, at}
				}
				next, row, stale := applyToModel(model[key], update, at)
				model[key], sent[rig.next], rig.letters = next, update, nil
				r := rig.update(key, update)
				expectState("an update", r, key)
				if got := rowOf(t, r); history && !maps.Equal(got, row) || !history && stale && got != nil {
					t.Fatalf("step %d: the row is %v, want %v", step, got, row)
				}
				if refused := len(rig.letters) > 0; refused != (stale && !history) {
					t.Fatalf("step %d: refused is %t, with stale %t and history %t", step, refused, stale, history)
				}
			}
		}
		numbers := sequence.Set{}
		for _, r := range rig.log {
			stamp, _ := record.ReadStamp(r)
			if update := sent[stamp.Numbers.From]; history && len(numbers.Missing("own", stamp.Numbers)) > 0 {
				for name, field := range update {
					if got := rowOf(t, r)[name]; got != field {
						t.Fatalf("the row of number %d has %s = %v, want %v", stamp.Numbers.From, name, got, field)
					}
				}
			}
			numbers.Add("own", stamp.Numbers)
		}
		if missing := numbers.Missing("own", sequence.Range{To: rig.next}); len(missing) > 0 {
			t.Fatalf("no record has the numbers %v", missing)
		}
		rig.merger.Keeper.table = newTable(&scratch.Space{}, make([]kafka.Partition, 1))
		for _, key := range []string{"x", "y", "z"} {
			expectState("a new reader of the log", rig.read().current(key), key)
		}
	})
}

func TestAnUpdateThatIsTooLargeIsADeadLetterAndStillHasItsRecord(t *testing.T) {
	rig := newMergerRig(t, true)
	rig.limit = kafka.Size(withRoomForNoRow(rig.update("k", modelKey{"a": {1, 5}})))
	r := rig.update("k", modelKey{"b": {2, 6}})
	stamp, _ := record.ReadStamp(r)
	if len(rig.letters) != 1 || rig.letters[0].Reason != deadletter.TooLarge {
		t.Errorf("the letters are %+v", rig.letters)
	}
	if got := fieldsOf(t, r); !maps.Equal(got, modelKey{"a": {1, 5}}) || rowOf(t, r) != nil || stamp.Numbers.From != 1 || kafka.Size(r) > rig.limit {
		t.Errorf("the record has %v under %v, with the history %q", got, stamp, record.History(r))
	}
}

func TestOnlyTheFirstDeletionOfAKeyIsOne(t *testing.T) {
	rig := newMergerRig(t, true)
	rig.update("k", modelKey{"a": {1, 5}})
	for i, kind := range []spool.Kind{spool.StateDelete, spool.StateRefresh, spool.StateDelete} {
		if r := rig.append(kind, "k", nil); r.Value != nil || (record.History(r) == record.NoRow) != (i > 0) {
			t.Errorf("record %d has the value %q and the history %q", i, r.Value, record.History(r))
		}
	}
}

func TestAnUpdateThatKafkaLostBehindALaterOneChangesNothing(t *testing.T) {
	rig := newMergerRig(t, true)
	rig.update("k", modelKey{"a": {1, 5}})
	rig.update("k", modelKey{"a": {2, 7}})
	rig.append(spool.StateDelete, "k", nil)
	rig.log = []*kgo.Record{rig.log[0], rig.update("k", modelKey{"a": {3, 7}})}
	resent := rig.loseTail(2, false)
	if len(resent) != 2 || !maps.Equal(rowOf(t, resent[0]), modelKey{"a": {2, 7}}) || rowOf(t, resent[1]) != nil {
		t.Fatalf("%d records were sent again, or with the wrong rows", len(resent))
	}
	for _, r := range append(resent, rig.read().current("k")) {
		if got := fieldsOf(t, r); !maps.Equal(got, modelKey{"a": {3, 7}}) {
			t.Errorf("the state went back to %v", got)
		}
	}
}

func TestAStaleUpdateThatAVersion1RecordCoversIsNotSentAgain(t *testing.T) {
	rig := newMergerRig(t, true)
	rig.update("k", modelKey{"a": {1, 5}})
	rig.update("k", modelKey{"a": {2, 4}})
	last := rig.update("k", modelKey{"a": {3, 6}})
	last.Headers = append(last.Headers, kgo.RecordHeader{Key: "ingestd-covers", Value: []byte("1")})
	rig.log = []*kgo.Record{rig.log[0], last}
	if resent := rig.loseTail(2, false); len(resent) > 0 {
		t.Errorf("%d records were sent again", len(resent))
	}
}

func TestAKeyInTwoPartitionsHasItsNewerStateWhateverTheTimestamps(t *testing.T) {
	rig := newMergerRig(t, true)
	older, newer := rig.update("k", modelKey{"a": {1, 5}}), rig.update("k", modelKey{"a": {2, 6}})
	older.Partition, older.Timestamp = 1, newer.Timestamp.Add(time.Hour) // as after a copy to another cluster
	for _, order := range [][]*kgo.Record{{older, newer}, {newer, older}} {
		table := newTable(&scratch.Space{}, make([]kafka.Partition, 2))
		for _, r := range order {
			stamp, _ := record.ReadStamp(r)
			table.take(r, stamp)
		}
		if got := fieldsOf(t, table.current("k")); !maps.Equal(got, modelKey{"a": {2, 6}}) {
			t.Errorf("got %v", got)
		}
	}
}

func TestRestoredStateIsMergedWithThatOfAWriterWhoLackedIt(t *testing.T) {
	before := newMergerRig(t, true)
	before.update("k", modelKey{"a": {1, 5}, "b": {1, 5}})
	saved := before.read().snapshot()
	for _, deletedSince := range []bool{false, true} {
		rig, want := newMergerRig(t, true), modelKey{"a": {1, 5}, "b": {1, 5}, "c": {2, 3}}
		rig.next, rig.clock = before.next, before.clock
		if deletedSince {
			rig.append(spool.StateDelete, "k", nil)
			want = modelKey{"a": {2, 3}, "c": {2, 3}}
		}
		rig.update("k", modelKey{"a": {2, 3}, "c": {2, 3}})
		table := rig.read()
		testenv.Must(t, table.restore(&saved, false))
		if got := fieldsOf(t, table.current("k")); !maps.Equal(got, want) {
			t.Errorf("deleted since: %t: got %v, want %v", deletedSince, got, want)
		}
	}
}

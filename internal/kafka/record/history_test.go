package record

import (
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/base/formatversion"
	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/blocktest"
	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/topology"
)

var plug = &topology.Schema{Key: "id", Fields: []topology.Field{{Name: "a", Type: topology.Int64}, {Name: "b", Type: topology.Int64}}}

func stateOf(field int, value, at int64) *State {
	state := NewState(plug, "k")
	state.Set(&plug.Fields[field], block.Bytes([]int64{value}), at)
	return state
}

func TestARecordsRowIsItsStateUnlessItCarriesAnother(t *testing.T) {
	stamp := Stamp{Source: "s", Numbers: sequence.Range{From: 4, To: 5}}
	current, older := stateOf(0, 1, 100), stateOf(1, 2, 50)
	for _, c := range []struct {
		name, history, format string
		deleted               bool
		row                   *State
	}{
		{"the state", "", "1", false, current},
		{"an older update", older.AsHistory(), "2", false, older},
		{"no row", NoRow, "2", false, nil},
		{"a deletion", "", "1", true, nil},
		{"an update of a key that was deleted since", older.AsHistory(), "2", true, older},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := current.Record(stamp)
			if c.deleted {
				r.Value = nil
			}
			SetHistory(r, c.history)
			read, err := ReadStamp(r)
			testenv.Must(t, err)
			b, err := Decode(r, &block.Decoder{}, &read)
			testenv.Must(t, err)
			if read != stamp || Header(r, formatHeader) != c.format || (b.Block == nil) != (c.row == nil) {
				t.Fatalf("got the stamp %v, the format %s and the block %v", read, Header(r, formatHeader), b)
			} else if b.Block == nil {
				return
			}
			want, _ := c.row.Block()
			if !slices.Equal(blocktest.Rows(b.Unpack()), blocktest.Rows(want)) || b.Time(0) != c.row.Time() {
				t.Errorf("got %q, want %q", blocktest.Rows(b.Unpack()), blocktest.Rows(want))
			}
		})
	}
}

func TestAHistoryHeaderThatIsNoUpdateIsRefused(t *testing.T) {
	for _, row := range []string{"{", "{}", `{"schema":{"key":"id","fields":[{"name":"a","type":"int64"}]},"times":{"a":1},"values":{"a":"x"}}`} {
		r := stateOf(0, 1, 100).Record(Stamp{Source: "s"})
		SetHistory(r, row)
		if b, err := Decode(r, &block.Decoder{}, &Stamp{}); err == nil {
			t.Errorf("%s was read as %v", row, b)
		}
	}
}

func TestStampsOfEveryVersion(t *testing.T) {
	with := func(name, value string) *kgo.Record {
		r := stateOf(0, 1, 1).Record(Stamp{Source: "s", Numbers: sequence.Range{From: 4, To: 5}})
		r.Headers = slices.Insert(r.Headers, 0, kgo.RecordHeader{Key: name, Value: []byte(value)})
		return r
	}
	if stamp, err := ReadStamp(with(coversHeader, "3")); err != nil || stamp.Covered() != (sequence.Range{From: 1, To: 5}) {
		t.Errorf("a record of version 1 covers %v, %v", stamp.Covered(), err)
	}
	if _, err := ReadStamp(with(formatHeader, "3")); !errors.Is(err, formatversion.ErrNewer) {
		t.Errorf("a newer record gave %v", err)
	}
	if _, err := ReadStamp(with(seqHeader, "first")); !errors.Is(err, ErrForeign) {
		t.Errorf("a record without a number gave %v", err)
	}
}

func TestAnEntryIsDescribedAsItsDraftWas(t *testing.T) {
	topic := &topology.Topic{Schema: *plug, Partitions: 1}
	update := stateOf(0, 1, 100)
	draft := (&Update{State: update}).Draft(topic, nil)
	var drafted block.Extent
	draft.Describe(&drafted)
	b, _ := update.Block()
	for _, c := range []struct {
		entry   spool.Entry
		want    block.Extent
		claimed bool
	}{
		{spool.Entry{Kind: spool.StateUpdate, Meta: draft.Meta}, drafted, true},
		{spool.Entry{Kind: spool.Block, Value: b.AppendArrow(nil)}, drafted, true},
		{spool.Entry{Kind: spool.StateDelete}, block.Extent{Keys: block.Names{List: []string{"k"}}}, true},
		{spool.Entry{Kind: spool.StateUpdate, Meta: []byte("{")}, block.Everything(), true},
		{spool.Entry{Kind: spool.StateRefresh}, block.Extent{}, false},
	} {
		var got block.Extent
		c.entry.Key = []byte("k")
		if claimed := DescribeEntry(&c.entry, &got); claimed != c.claimed || !reflect.DeepEqual(got, c.want) {
			t.Errorf("kind %d: claimed is %t, with %+v", c.entry.Kind, claimed, got)
		}
	}
	if !drafted.Keys.Has("k") || drafted.Times != block.SpanOf(100, 100) {
		t.Errorf("the draft lies at %+v", drafted)
	}
}

func TestADocumentKeepsItsOwnHeadersBehindTheStamp(t *testing.T) {
	var own map[string]string
	testenv.Must(t, json.Unmarshal(JSONDraft("k", 0, []byte("{}"), map[string]string{ProposalHeader: "p1"}).Meta, &own))
	stamp := Stamp{Source: "s", Numbers: sequence.Range{To: 1}}
	r := &kgo.Record{Headers: stamp.HeadersWith(own)}
	if read, _ := ReadStamp(r); read != stamp || Header(r, ProposalHeader) != "p1" || Header(r, ContentTypeHeader) != JSON {
		t.Errorf("got the headers %q", r.Headers)
	}
}

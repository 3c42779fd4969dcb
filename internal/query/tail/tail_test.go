package tail

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/topology"
)

func stamp(number uint64) record.Stamp {
	return record.Stamp{Source: "s", Numbers: sequence.Range{From: number, To: number + 1}}
}

func topicOf(class topology.Class) *topology.Topic {
	topic := class.Defaults("m.d.s")
	topic.Schema = topology.Schema{Key: "id", Fields: []topology.Field{{Name: "a", Type: topology.Int64}}}
	return topic
}

func stateOf(topic *topology.Topic, value, at int64) *record.State {
	state := record.NewState(&topic.Schema, "k")
	state.Set(&topic.Fields[0], block.Bytes([]int64{value}), at)
	return state
}

// printed returns one member of each line that some records are shown as.
func printed(t *testing.T, topic *topology.Topic, members []string, records ...*kgo.Record) (lines []string) {
	var out bytes.Buffer
	printer := NewPrinter(&out)
	for _, r := range records {
		r.Topic = topic.Name
		testenv.Must(t, printer.Print(topic, r))
	}
	for line := range bytes.Lines(out.Bytes()) {
		var object map[string]json.RawMessage
		testenv.Must(t, json.Unmarshal(line, &object))
		if string(object["topic"]) != `"m.d.s"` {
			t.Errorf("%s names no topic", line)
		}
		var shown []string
		for _, name := range members {
			if value := object[name]; value != nil {
				shown = append(shown, name+"="+string(value))
			}
		}
		lines = append(lines, strings.Join(shown, " "))
	}
	return lines
}

func expect(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestStateIsShownAsItsRowsAndItsDeletions(t *testing.T) {
	topic := topicOf(topology.State)
	current := stateOf(topic, 1, 100)
	with := func(r *kgo.Record, row string) *kgo.Record {
		record.SetHistory(r, row)
		return r
	}
	tombstone := func(s record.Stamp) *kgo.Record {
		return &kgo.Record{Key: []byte("k"), Headers: s.Headers(record.JSON)}
	}
	expect(t, printed(t, topic, []string{"a", "deleted"},
		current.Record(stamp(0)),
		with(current.Record(stamp(1)), stateOf(topic, 2, 50).AsHistory()),
		with(current.Record(stamp(2)), record.NoRow),
		with(current.Record(record.Stamp{Source: "restorer"}), record.NoRow),
		current.Record(stamp(0)),
		tombstone(stamp(3)),
		tombstone(stamp(3)),
		with(tombstone(stamp(4)), record.NoRow),
		with(tombstone(stamp(5)), stateOf(topic, 3, 60).AsHistory()),
	), "a=1", "a=2", "deleted=true", "a=3")
}

func TestOnlyTheNewSamplesOfAResendAreShown(t *testing.T) {
	topic := topicOf(topology.Measurement)
	samples := func(from, to uint64) *kgo.Record {
		b := block.New(&topic.Schema, block.Series{Key: "k"})
		for n := int64(from); n < int64(to); n++ {
			b.Rows, b.Times = b.Rows+1, append(b.Times, n)
			b.Columns[0].AppendCell(block.Bytes([]int64{n}))
		}
		numbers := record.Stamp{Source: "s", Numbers: sequence.Range{From: from, To: to}}
		return &kgo.Record{Key: []byte("k"), Value: b.AppendArrow(nil), Headers: numbers.Headers(record.Arrow)}
	}
	expect(t, printed(t, topic, []string{"a"}, samples(1, 3), samples(0, 4)), "a=1", "a=2", "a=0", "a=3")
}

func TestAnyOtherRecordIsShownAsADocument(t *testing.T) {
	document := func() *kgo.Record {
		return &kgo.Record{Value: []byte(`{"x":1}`), Headers: stamp(0).Headers(record.JSON)}
	}
	expect(t, printed(t, topicOf(topology.Proposal), []string{"value"}, document(), document()), `value={"x":1}`)
	expect(t, printed(t, topicOf(topology.State), []string{"key", "value"}, &kgo.Record{Key: []byte("k"), Value: []byte("no JSON")}), `key="k" value="no JSON"`)
}

func TestAnEventIsShownOnce(t *testing.T) {
	event := func() *kgo.Record {
		attributes := map[string]string{"ce_specversion": "1.0", "ce_id": "e1", "ce_source": "/lab", "ce_type": "m.d.s", "content-type": record.JSON}
		return &kgo.Record{Value: []byte(`{"x":1}`), Headers: stamp(0).HeadersWith(attributes)}
	}
	expect(t, printed(t, topicOf(topology.Event), []string{"id", "data"}, event(), event()), `id="e1" data={"x":1}`)
}

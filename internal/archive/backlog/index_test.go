package backlog_test

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/archive/backlog"
	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/blocktest"
	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/kafka/brokertest"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/topology"
)

const (
	topic = "m.d.counts"
	// Four records make a stretch. The record at a place has samples for a fifth of the second of that number.
	rows, second = 150_000, 1_000_000_000
)

func recordAt(place int, source string, number int) *kgo.Record {
	stamp := record.Stamp{Source: source, Numbers: sequence.Range{From: uint64(number * rows), To: uint64((number + 1) * rows)}}
	b := &block.Block{Schema: blocktest.Counts, Rows: rows, StartNS: int64(place) * second, RateHz: 1e6}
	b.Columns = []block.Column{{Field: b.Schema.Fields[0], Data: make([]byte, 2*rows)}}
	return &kgo.Record{Key: []byte("k"), Value: b.AppendArrow(nil), Headers: stamp.Headers(record.Arrow)}
}

// scan returns the seconds that it was given samples of, and where it ended. Without an index it takes every record.
func scan(t *testing.T, broker *brokertest.Broker, index *backlog.Index, window block.Span) (seconds []int64, end coldfile.Progress) {
	cursor, err := backlog.Resume(t.Context(), broker.Cluster, &broker.Topic(topic)[0], topology.Measurement.Defaults(topic), coldfile.Progress{})
	testenv.Must(t, err)
	visitor := backlog.Visitor{Unusable: func(int64, *deadletter.Letter) error { return nil }, Samples: func(parts []block.Chunk) error {
		seconds = append(seconds, parts[0].StartNS/second)
		return nil
	}}
	if index == nil {
		testenv.Must(t, cursor.Scan(t.Context(), visitor))
	} else {
		testenv.Must(t, cursor.ScanNeeded(t.Context(), index, func(e *block.Extent) bool { return e.Times.Within(window).Set }, visitor))
	}
	return seconds, cursor.Progress
}

func TestASecondScanFetchesOnlyWhatItNeeds(t *testing.T) {
	broker, index := brokertest.Start(t), backlog.NewIndex(nil)
	broker.AddTopic(topic, 1)
	for place := range 14 {
		broker.Produce(topic, recordAt(place, "a", place))
	}
	window := block.SpanOf(5*second, 5*second)
	if seconds, _ := scan(t, broker, index, window); len(seconds) != 14 {
		t.Fatalf("the first scan found the seconds %v", seconds)
	}
	if seconds, _ := scan(t, broker, index, window); fmt.Sprint(seconds) != "[4 5 6 7 12 13]" {
		t.Errorf("the second scan fetched the seconds %v", seconds)
	}

	other := brokertest.Start(t) // as if the topic had been made anew
	other.AddTopic(topic, 1)
	for place := range 14 {
		other.Produce(topic, recordAt(5, "b", place))
	}
	if seconds, _ := scan(t, other, index, window); len(seconds) != 14 {
		t.Errorf("of another log, a scan fetched only the seconds %v", seconds)
	}
}

func TestAScanWithAnIndexFindsTheSameSamplesAndGaps(t *testing.T) {
	testenv.Seeds(t, 8, func(t *testing.T, random *rand.Rand) {
		broker, index, next := brokertest.Start(t), backlog.NewIndex(nil), map[string]int{}
		broker.AddTopic(topic, 1)
		for place := range 40 {
			source := fmt.Sprint(random.IntN(2))
			r := recordAt(place, source, next[source])
			switch next[source]++; random.IntN(20) {
			case 0:
				next[source]++ // a record is lost
			case 1:
				next[source] = max(next[source]-2, 0) // two are sent again
			case 2:
				r.Value = r.Value[:100]
			case 3:
				r.Headers = nil
			}
			if broker.Produce(topic, r); place%8 != 7 {
				continue
			}
			from := random.Int64N(int64(place))
			window := block.SpanOf(from*second, (from+random.Int64N(4))*second)
			outside := func(at int64) bool { return at*second < window.First || at*second > window.Last }
			want, wantEnd := scan(t, broker, nil, window)
			for range 2 {
				got, end := scan(t, broker, index, window)
				if !slices.Equal(slices.DeleteFunc(got, outside), slices.DeleteFunc(slices.Clone(want), outside)) || !reflect.DeepEqual(end, wantEnd) {
					t.Fatalf("with the index, a scan found %v and ended at %+v; without it, %v and %+v", got, end, want, wantEnd)
				}
			}
		}
	})
}

package move_test

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/brokertest"
	"github.com/ingestd/ingestd/internal/kafka/move"
	"github.com/ingestd/ingestd/internal/topology"
)

const coils, audit = "m.diag.coils", "m.audit"

func newMove(t *testing.T) (m *move.Move, from, to *brokertest.Broker) {
	t.Parallel()
	from, to = brokertest.Start(t), brokertest.Start(t)
	from.AddTopic(coils, 2)
	from.AddTopic(audit, 1)
	topics := []*topology.Topic{topology.Measurement.Defaults(coils), topology.Audit.Defaults(audit), topology.State.Defaults("m.diag.absent")}
	return &move.Move{From: from.Cluster, To: to.Cluster, Topics: topics}, from, to
}

func expectRun(t *testing.T, m *move.Move, want ...move.Copied) {
	t.Helper()
	copied, err := m.Run(t.Context())
	testenv.Must(t, err)
	if !slices.Equal(copied, want) {
		t.Fatalf("copied %v, want %v", copied, want)
	}
}

func TestRecordsKeepTheirPartitionsKeysAndHeaders(t *testing.T) {
	m, from, to := newMove(t)
	sent := []*kgo.Record{
		{Partition: 1, Key: []byte("k"), Value: []byte("v"), Headers: []kgo.RecordHeader{{Key: "b", Value: []byte("1")}, {Key: "a", Value: []byte("2")}}},
		{Partition: 1, Key: []byte("deleted")},
		{Partition: 1, Value: []byte{}},
	}
	from.Produce(coils, sent...)
	from.AddTopic("other", 1)
	expectRun(t, m, move.Copied{Topic: coils, Records: 3}, move.Copied{Topic: audit})

	partitions, got := to.Topic(coils), 0
	_, err := to.Scan(t.Context(), &partitions[1], 0, func(r *kgo.Record) error {
		if want := sent[got]; !reflect.DeepEqual([]any{r.Key, r.Value, fmt.Sprint(r.Headers)}, []any{want.Key, want.Value, fmt.Sprint(want.Headers)}) {
			t.Errorf("record %d is %+v, want %+v", got, r, want)
		}
		got++
		return nil
	})
	if err != nil || got != 3 || len(partitions) != 2 {
		t.Errorf("%d records in %d partitions: %v", got, len(partitions), err)
	}
	if configs, _ := to.Configs(t.Context(), nil, audit); configs[audit]["retention.ms"] != "-1" {
		t.Errorf("the audit topic would expire: %v", configs[audit])
	}
	if left, err := m.LeftBehind(t.Context()); err != nil || !slices.Equal(left, []string{"other"}) {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

func TestACopyThatBrokeOffGoesOnWithoutRepeats(t *testing.T) {
	m, from, to := newMove(t)
	var values []string
	for i := range 12 {
		values = append(values, strconv.Itoa(i)+strings.Repeat("x", 400<<10))
	}
	from.Produce(audit, brokertest.Records(0, values...)...)
	requests := 0
	to.Fake.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		if requests++; requests <= 5 {
			return nil, nil, false
		}
		response := request.ResponseKind().(*kmsg.ProduceResponse)
		topic := request.(*kmsg.ProduceRequest).Topics[0]
		refusal := kmsg.ProduceResponseTopicPartition{ErrorCode: kerr.TopicAuthorizationFailed.Code}
		response.Topics = []kmsg.ProduceResponseTopic{{Topic: topic.Topic, TopicID: topic.TopicID, Partitions: []kmsg.ProduceResponseTopicPartition{refusal}}}
		return response, nil, true
	})
	if _, err := m.Run(t.Context()); !errors.Is(err, kerr.TopicAuthorizationFailed) {
		t.Fatalf("the first run ended with %v", err)
	}
	expectRun(t, m, move.Copied{Topic: coils}, move.Copied{Topic: audit, Records: 7, Present: 5})
	expectRun(t, m, move.Copied{Topic: coils}, move.Copied{Topic: audit, Present: 12})
	if !slices.Equal(to.Values(audit, 0), values) {
		t.Error("the destination does not have each record once, in order")
	}
}

func TestACopyGoesOnAfterTheSourceDroppedItsOldest(t *testing.T) {
	m, from, to := newMove(t)
	from.Produce(coils, brokertest.Records(0, "a", "b", "c")...)
	from.DropBefore(coils, 0, 1)
	expectRun(t, m, move.Copied{Topic: coils, Records: 2}, move.Copied{Topic: audit})
	from.Produce(coils, brokertest.Records(0, "d", "e")...)
	from.DropBefore(coils, 0, 2)
	expectRun(t, m, move.Copied{Topic: coils, Records: 2, Present: 1}, move.Copied{Topic: audit})
	if got := to.Values(coils, 0); !slices.Equal(got, []string{"b", "c", "d", "e"}) {
		t.Errorf("the destination has %v", got)
	}
	for offset, want := range map[int64]int64{0: 1, 3: 2, 5: 4} {
		if got, err := m.Offset(t.Context(), &from.Topic(coils)[0], &to.Topic(coils)[0], offset); err != nil || got != want {
			t.Errorf("offset %d became %d, want %d: %v", offset, got, want, err)
		}
	}
}

func TestADestinationWithOtherRecordsGetsNothing(t *testing.T) {
	t.Parallel()
	for name, there := range map[string][]*kgo.Record{
		"another first":        brokertest.Records(0, "x"),
		"another second":       brokertest.Records(0, "b", "x"),
		"one left out":         brokertest.Records(0, "c"),
		"one more":             brokertest.Records(0, "b", "c", "d"),
		"in another partition": brokertest.Records(1, "b"),
		"another header":       {{Key: []byte("b"), Value: []byte("b"), Headers: []kgo.RecordHeader{{Key: "h"}}}},
	} {
		t.Run(name, func(t *testing.T) {
			m, from, to := newMove(t)
			from.Produce(coils, brokertest.Records(0, "a")...)
			from.Produce(audit, brokertest.Records(0, "a", "b", "c")...)
			from.DropBefore(audit, 0, 1)
			to.AddTopic(audit, 2)
			to.Produce(audit, there...)
			if _, err := m.Run(t.Context()); !errors.Is(err, move.ErrOtherRecords) || !strings.Contains(err.Error(), audit) {
				t.Errorf("the copy ended with %v", err)
			}
			if _, err := to.Partitions(t.Context(), coils); !errors.Is(err, kafka.ErrNoTopic) {
				t.Errorf("a topic was created before the refusal: %v", err)
			}
		})
	}
}

func TestADestinationWithFewerPartitionsIsRefused(t *testing.T) {
	m, _, to := newMove(t)
	to.AddTopic(coils, 1)
	if _, err := m.Run(t.Context()); err == nil || !strings.Contains(err.Error(), "2 partitions at the source and only 1") {
		t.Errorf("the copy ended with %v", err)
	}
}

func TestASourceThatIsStillWrittenToFailsTheCopy(t *testing.T) {
	m, from, to := newMove(t)
	to.Fake.ControlKey(kmsg.CreateTopics.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		to.Fake.DropControl()
		from.Produce(coils, brokertest.Records(0, "late")...)
		return nil, nil, false
	})
	if _, err := m.Run(t.Context()); err == nil || !strings.Contains(err.Error(), "new records during the copy") {
		t.Errorf("the copy ended with %v", err)
	}
}

func TestASharedTopicKeepsTheRecordsOfOtherMachines(t *testing.T) {
	const events = "events.cryostat.cooled"
	m, from, to := newMove(t)
	m.Topics = []*topology.Topic{topology.Event.Defaults(events)}
	from.AddTopic(events, 1)
	to.AddTopic(events, 1)
	from.Produce(events, brokertest.Records(0, "a", "b", "c")...)
	to.Produce(events, brokertest.Records(0, "x", "a", "y")...) // a copy was broken off after the first
	expectRun(t, m, move.Copied{Topic: events, Records: 2, Present: 1})
	to.Produce(events, brokertest.Records(0, "z")...)
	expectRun(t, m, move.Copied{Topic: events, Present: 3})
	for offset, want := range []int64{1, 3, 4, 6} {
		if got, err := m.Offset(t.Context(), &from.Topic(events)[0], &to.Topic(events)[0], int64(offset)); err != nil || got != want {
			t.Errorf("offset %d became %d, want %d: %v", offset, got, want, err)
		}
	}
}

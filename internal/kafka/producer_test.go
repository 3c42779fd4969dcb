package kafka_test

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/brokertest"
)

func TestAStockClientReadsWhatEachCodecWrote(t *testing.T) {
	t.Parallel()
	for _, codec := range []string{"zstd", "lz4", "snappy", "none"} {
		t.Run(codec, func(t *testing.T) {
			t.Parallel()
			addresses := brokertest.Start(t).Fake.ListenAddrs()
			b := brokertest.Connect(t, kafka.Options{Brokers: addresses, Compression: codec})
			b.AddTopic("t", 1)
			var sent []string // more than one batch holds
			for i := range 40 {
				sent = append(sent, strings.Repeat(strconv.Itoa(i), 10_000))
			}
			b.Produce("t", brokertest.Records(0, sent...)...)
			stock, err := kgo.NewClient(kgo.SeedBrokers(addresses...), kgo.ConsumeTopics("t"))
			testenv.Must(t, err)
			defer stock.Close()
			var got []string
			for len(got) < len(sent) {
				fetches := stock.PollFetches(t.Context())
				testenv.Must(t, fetches.Err())
				fetches.EachRecord(func(r *kgo.Record) { got = append(got, string(r.Value)) })
			}
			expect(t, "the stock client has the values", slices.Equal(got, sent), true)
			expect(t, "a scan has the values", slices.Equal(b.Values("t", 0), sent), true)
		})
	}
	if err := kafka.ValidateCompression("zsdt"); err == nil {
		t.Error("an unknown codec passed")
	}
}

// newRound returns a producer to the topic t, and a sealed round of two records.
func newRound(t *testing.T) (*brokertest.Broker, *kafka.Producer, *kafka.Round) {
	t.Parallel()
	b := brokertest.Start(t, kfake.NumBrokers(2))
	b.AddTopic("t", 1)
	producer, err := b.NewProducer(t.Context(), b.Topic("t"), 1000)
	testenv.Must(t, err)
	t.Cleanup(producer.Close)
	round := producer.NewRound()
	for _, r := range brokertest.Records(0, "a", "b") {
		round.Add(r)
	}
	producer.Seal(round)
	return b, producer, round
}

func TestARoundThatIsSentAgainIsStoredOnce(t *testing.T) {
	b, producer, round := newRound(t)
	testenv.Must(t, producer.Send(t.Context(), round))
	testenv.Must(t, producer.Send(t.Context(), round))
	expect(t, "values", b.Values("t", 0), []string{"a", "b"})
	expect(t, "offsets", slices.Collect(round.Stored()), []kafka.Offsets{{Partition: 0, First: 0, Last: 1}})
	expect(t, "a record above the limit fits", producer.Fits(&kgo.Record{Value: make([]byte, 1000)}), false)
}

func TestOnlySendFollowsANewLeader(t *testing.T) {
	b, producer, round := newRound(t)
	testenv.Must(t, b.Fake.MoveTopicPartition("t", 0, 1-b.Fake.LeaderFor("t", 0)))
	if err := producer.SendOnce(t.Context(), round); !errors.Is(err, kerr.NotLeaderForPartition) || kafka.NotStored(err) {
		t.Errorf("SendOnce gave %v", err)
	}
	testenv.Must(t, producer.Send(t.Context(), round))
	expect(t, "values", b.Values("t", 0), []string{"a", "b"})
}

func TestARoundIsNotSentToATopicThatWasCreatedAnew(t *testing.T) {
	b, producer, round := newRound(t)
	_, err := b.Admin.DeleteTopic(t.Context(), "t")
	testenv.Must(t, err)
	b.AddTopic("t", 1)
	if err := producer.Send(t.Context(), round); err == nil || !strings.Contains(err.Error(), "created anew") {
		t.Errorf("Send gave %v", err)
	}
	expect(t, "values", b.Values("t", 0), nil)
}

package kafka_test

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/brokertest"
)

func TestManyTopicsAreCreatedAndListedInRequestsThatKafkaTakes(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	var largest atomic.Int64
	b.Fake.ControlKey(int16(kmsg.CreateTopics), func(request kmsg.Request) (kmsg.Response, error, bool) {
		records := 0
		for _, topic := range request.(*kmsg.CreateTopicsRequest).Topics {
			records += 1 + int(topic.NumPartitions) + len(topic.Configs)
		}
		largest.Store(max(largest.Load(), int64(records)))
		return nil, nil, false
	})
	var topics []kafka.NewTopic
	var names []string
	for n := range 1500 {
		names = append(names, fmt.Sprint("t", n))
		topics = append(topics, kafka.NewTopic{Name: names[n], Partitions: 5 + n%3, Replication: 1, Config: map[string]string{"retention.ms": "1000000"}})
	}
	for _, err := range b.Create(t.Context(), topics) {
		testenv.Must(t, err)
	}
	expect(t, "no request has the 10,000 records that Kafka refuses", largest.Load() < 10_000, true)
	b.Produce("t1234", brokertest.Records(2, "a", "b")...)
	listings := b.List(t.Context(), append(names, "missing"))
	for n, topic := range topics {
		testenv.Must(t, listings[n].Err)
		expect(t, "the partitions of "+topic.Name, len(listings[n].Partitions), topic.Partitions)
	}
	expect(t, "the end of the partition with records", listings[1234].Partitions[2].End, 2)
	expect(t, "the last topic is missing", errors.Is(listings[len(topics)].Err, kafka.ErrNoTopic), true)
}

func TestProducersThatShareAClientKeepTheirOwnSequences(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	b.AddTopic("t", 1)
	producers := make([]*kafka.Producer, 80)
	for n := range producers {
		var err error
		producers[n], err = b.NewPooledProducer(t.Context(), b.Topic("t"), 1000)
		testenv.Must(t, err)
	}
	var sent []string
	for turn := range 2 {
		for n, producer := range producers {
			sent = append(sent, fmt.Sprint(turn, " ", n))
			round := producer.NewRound()
			round.Add(brokertest.Records(0, sent[len(sent)-1])[0])
			producer.Seal(round)
			testenv.Must(t, producer.Send(t.Context(), round))
			if turn == 1 { // which must not close the client of another
				producer.Close()
			}
		}
	}
	expect(t, "each record is there once", slices.Equal(b.Values("t", 0), sent), true)
}

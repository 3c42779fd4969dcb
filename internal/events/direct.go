package events

import (
	"context"
	"crypto/rand"
	"errors"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/cloudevent"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/topology"
)

// Direct sends ingestd's own events straight to Kafka. It is for a CLI command, which has no spool, and for events that are
// useless when late. It is not safe for concurrent use.
type Direct struct {
	Cluster *kafka.Cluster

	producer *kafka.Producer
	topic    string
	stamp    record.Stamp
}

// Publish returns once Kafka has the news.
func (d *Direct) Publish(ctx context.Context, topic *topology.Topic, news ...News) error {
	if d.producer == nil || d.topic != topic.Name {
		if err := d.connect(ctx, topic.Name); err != nil {
			return err
		}
	}
	round := d.producer.NewRound()
	for _, each := range news {
		key, data, headers := cloudevent.Record(each.Event(topic))
		d.stamp.Numbers = sequence.Range{From: d.stamp.Numbers.To, To: d.stamp.Numbers.To + 1}
		round.Add(&kgo.Record{Key: []byte(key), Value: data, Headers: d.stamp.HeadersWith(headers)})
	}
	d.producer.Seal(round)
	if err := d.producer.Send(ctx, round); err != nil {
		return errors.Join(err, d.Close())
	}
	return nil
}

func (d *Direct) connect(ctx context.Context, topic string) error {
	partitions, err := d.Cluster.Partitions(ctx, topic)
	if err = errors.Join(err, d.Close()); err != nil {
		return err
	}
	producer, err := d.Cluster.NewProducer(ctx, partitions, kafka.DefaultBatchLimit)
	if err != nil {
		return err
	}
	var source spool.Source
	_, _ = rand.Read(source[:]) // never fails
	d.producer, d.topic, d.stamp = producer, topic, record.Stamp{Source: source.String()}
	return nil
}

// Close frees the connections.
func (d *Direct) Close() error {
	if d.producer != nil {
		d.producer.Close()
		d.producer = nil
	}
	return nil
}

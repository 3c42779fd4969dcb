package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// MaxRoundRecords bounds the records of one Send.
	MaxRoundRecords = 1 << 16
	roundTimeout    = 20 * time.Second
	// What a batch adds to one record's key, value and headers, with room for a codec that expands noise.
	batchOverhead = 256
)

// keyHash keeps no state for records that have a key.
var keyHash = kgo.StickyKeyPartitioner(nil).ForTopic("")

// PartitionOf returns the partition that a Java client would choose for a key.
func PartitionOf(key string, partitions int) int32 {
	return int32(keyHash.Partition(&kgo.Record{Key: append([]byte{}, key...)}, partitions))
}

// Producer writes to one topic in rounds. Nothing of a round is sent before all
// of it is queued, so a refused batch takes all later ones of its partition with
// it: what arrives is always a prefix.
type Producer struct {
	client    *kgo.Client
	batchSize int
}

// NewProducer returns a producer whose batches fit a topic's limit.
func (c *Cluster) NewProducer(topic string, batchLimit int) (*Producer, error) {
	codec, err := compression(c.options.Compression)
	if err != nil {
		return nil, err
	}
	const smallestBatch = 512 // franz-go's
	batchSize := max(batchLimit-batchLimit/64, smallestBatch)
	client, err := c.options.newClient(codec,
		kgo.DefaultProduceTopic(topic),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ManualFlushing(),
		kgo.MaxBufferedRecords(MaxRoundRecords),
		kgo.ProducerBatchMaxBytes(int32(batchSize)),
		kgo.StopProducerOnDataLossDetected(),
	)
	return &Producer{client, batchSize}, err
}

// Size is the bytes that a record takes in a batch, at most.
func Size(record *kgo.Record) int {
	const lengthsPerHeader = 6
	size := len(record.Key) + len(record.Value)
	for _, header := range record.Headers {
		size += len(header.Key) + len(header.Value) + lengthsPerHeader
	}
	return size
}

// Fits reports whether the topic would take the record.
func (p *Producer) Fits(record *kgo.Record) bool {
	return Size(record)+batchOverhead <= p.batchSize
}

// Send produces one or more records, which name their partitions, and sets their offsets.
// After an error, the producer must be closed and the records' memory left alone.
func (p *Producer) Send(ctx context.Context, records []*kgo.Record) error {
	ctx, cancel := context.WithTimeoutCause(ctx, roundTimeout, errUnconfirmed)
	defer cancel()
	// Flush returns nil after a refusal, and even before every refusal is reported, so each record is awaited.
	outcome := make(chan error, 1)
	var settled atomic.Int64
	settle := func(_ *kgo.Record, err error) {
		if err != nil || settled.Add(1) == int64(len(records)) {
			select {
			case outcome <- err:
			default:
			}
		}
	}
	for _, record := range records {
		p.client.Produce(ctx, record, settle)
	}
	_ = p.client.Flush(ctx) // its only error is the context's
	select {
	case err := <-outcome:
		if err == nil {
			return nil
		} else if ctx.Err() == nil {
			return fmt.Errorf("refused by Kafka: %w", err)
		}
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

var errUnconfirmed = errors.New("no confirmation from Kafka within " + roundTimeout.String())

// Close abandons whatever is in flight.
func (p *Producer) Close() { p.client.Close() }

package kafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ingestd/ingestd/internal/wire/squeeze"
)

const fetchSize = 1 << 20

// arena decompresses the batches of one fetch into memory that the next can use again.
type arena struct{ data []byte }

var anyCodec = kgo.DefaultDecompressor()

func (a *arena) Decompress(src []byte, kind kgo.CompressionCodecType) (records []byte, err error) {
	if kind != kgo.CodecZstd {
		return anyCodec.Decompress(src, kind)
	}
	start := len(a.data)
	if a.data, err = squeeze.AppendExpanded(a.data, src); err != nil {
		return nil, err
	}
	return a.data[start:], nil
}

// ErrStop is how a visitor ends a scan early and without error.
var ErrStop = errors.New("stop scanning")

// Scan visits a partition's records from an offset up to its End, and returns the offset to go on from.
// It fetches by hand because a consumer hides what the callers must know: where a
// partition ends, and that an offset is gone. A record's bytes last until visit returns.
func (c *Cluster) Scan(ctx context.Context, partition *Partition, from int64, visit func(*kgo.Record) error) (int64, error) {
	var memory arena
	for from < partition.End {
		memory.data = memory.data[:0]
		records, next, err := c.fetch(ctx, partition, from, fetchSize, &memory)
		if err != nil {
			return from, err
		}
		for _, record := range records {
			if record.Offset >= partition.End {
				break
			}
			if err := visit(record); errors.Is(err, ErrStop) {
				return record.Offset, nil
			} else if err != nil {
				return record.Offset, err
			}
		}
		from = min(next, partition.End)
	}
	return from, nil
}

// First returns the first record at or after an offset, or nil if the partition has none before its End.
func (c *Cluster) First(ctx context.Context, partition *Partition, from int64) (*kgo.Record, error) {
	for from < partition.End {
		records, next, err := c.fetch(ctx, partition, from, 1, new(arena)) // brokers send one batch whatever its size
		if err != nil {
			return nil, err
		}
		if len(records) > 0 {
			return records[0], nil
		}
		from = next
	}
	return nil, nil
}

func (c *Cluster) fetch(ctx context.Context, partition *Partition, from int64, size int32, memory *arena) ([]*kgo.Record, int64, error) {
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = partition.Index, from, size
	request := kmsg.NewPtrFetchRequest()
	request.SessionEpoch = -1
	request.Topics = []kmsg.FetchRequestTopic{
		{Topic: partition.Topic, TopicID: partition.topicID, Partitions: []kmsg.FetchRequestTopicPartition{wanted}},
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	response, err := request.RequestWith(ctx, retrying{c.client.Broker(int(partition.leader))})
	located := func(cause error) error {
		return fmt.Errorf("fetch partition %d at offset %d: %w", partition.Index, from, cause)
	}
	if err != nil {
		return nil, from, located(err)
	}
	if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
		return nil, from, located(err)
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return nil, from, located(errNoProgress)
	}
	options := kgo.ProcessFetchPartitionOpts{Offset: from, Topic: partition.Topic, Partition: partition.Index}
	fetched, next := kgo.ProcessFetchPartition(options, &response.Topics[0].Partitions[0], memory, nil)
	switch {
	case fetched.Err != nil:
		return nil, from, located(fetched.Err)
	case next <= from:
		return nil, from, located(errNoProgress)
	}
	return fetched.Records, next, nil
}

var errNoProgress = errors.New("the broker sent no records")

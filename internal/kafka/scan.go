package kafka

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ingestd/ingestd/internal/wire/zstdframe"
)

const fetchSize = 1 << 20

// arena decompresses a batch into memory that the next batch can use again.
type arena struct{ data []byte }

var anyCodec = kgo.DefaultDecompressor()

func (a *arena) Decompress(src []byte, kind kgo.CompressionCodecType) (records []byte, err error) {
	if kind != kgo.CodecZstd {
		return anyCodec.Decompress(src, kind)
	}
	start := len(a.data)
	if a.data, err = zstdframe.AppendExpanded(a.data, src); err != nil {
		return nil, err
	}
	return a.data[start:], nil
}

// ErrStop is how a visitor ends a scan early and without error.
var ErrStop = errors.New("stop scanning")

// Scan visits a partition's committed records from an offset up to its End, and returns the offset to go on from.
// It fetches by hand because a consumer hides what the callers must know: where a
// partition ends, and that an offset is gone. A record's bytes last until visit returns.
func (c *Cluster) Scan(ctx context.Context, partition *Partition, from int64, visit func(*kgo.Record) error) (int64, error) {
	return c.scan(ctx, partition, from, fetching{size: fetchSize, committed: true}, visit)
}

// ScanAll is Scan for each of some partitions in turn, from its Start. ErrStop ends the scan of all.
func (c *Cluster) ScanAll(ctx context.Context, partitions []Partition, visit func(*kgo.Record) error) error {
	for i := range partitions {
		if next, err := c.Scan(ctx, &partitions[i], partitions[i].Start, visit); err != nil || next < partitions[i].End {
			return err
		}
	}
	return nil
}

// SkipTo moves the Start of each of some partitions to its first record from a time on.
func (c *Cluster) SkipTo(ctx context.Context, partitions []Partition, from time.Time) error {
	if from.Unix() <= 0 {
		return nil
	}
	offsets, err := c.OffsetsAt(ctx, partitions, from)
	for i := 0; err == nil && i < len(partitions); i++ {
		partitions[i].Start = max(partitions[i].Start, offsets[i])
	}
	return err
}

func (c *Cluster) scan(ctx context.Context, partition *Partition, from int64, how fetching, visit func(*kgo.Record) error) (int64, error) {
	var memory arena
	for from < partition.End {
		answer, err := c.fetchSettled(ctx, partition, from, how)
		asked := from
		// One batch at a time, since a fetch of short blocks expands to a hundred times its size.
		for left := answer.RecordBatches; err == nil && len(left) > 0 && from < partition.End; {
			if answer.RecordBatches, left = cutBatch(left); how.endsAt != nil && how.endsAt(answer.RecordBatches) {
				return from, nil
			}
			memory.data = memory.data[:0]
			options := kgo.ProcessFetchPartitionOpts{Offset: from, Topic: partition.Topic, Partition: partition.Index}
			if how.committed {
				options.IsolationLevel = kgo.ReadCommitted()
			}
			fetched, next := kgo.ProcessFetchPartition(options, &answer, &memory, nil)
			if err = fetched.Err; err != nil {
				break
			}
			forgetEndedTransaction(&answer)
			for _, record := range fetched.Records {
				if record.Offset >= partition.End {
					break
				}
				if err := visit(record); errors.Is(err, ErrStop) {
					return record.Offset, nil
				} else if err != nil {
					return record.Offset, err
				}
			}
			from = min(max(from, next), partition.End)
		}
		if err != nil || from == asked {
			return from, fmt.Errorf("fetch partition %d at offset %d: %w", partition.Index, from, cmp.Or(err, errNoProgress))
		}
	}
	return from, nil
}

// cutBatch splits the first batch off a fetch. The last batch of a fetch may be cut short.
func cutBatch(batches []byte) (first, rest []byte) {
	if len(batches) < batchLengthEnd {
		return batches, nil
	}
	end := min(batchLengthEnd+int(binary.BigEndian.Uint32(batches[batchLengthEnd-4:])), len(batches))
	return batches[:end], batches[end:]
}

// forgetEndedTransaction takes a transaction off a fetch's list of aborted ones once the batch is its end. Its producer's next may be committed.
func forgetEndedTransaction(answer *kmsg.FetchResponseTopicPartition) {
	const isMarker = 1 << 5
	var batch kmsg.RecordBatch
	if len(answer.AbortedTransactions) == 0 || batch.ReadFrom(answer.RecordBatches) != nil || batch.Attributes&isMarker == 0 {
		return
	}
	answer.AbortedTransactions = slices.DeleteFunc(answer.AbortedTransactions, func(t kmsg.FetchResponseTopicPartitionAbortedTransaction) bool {
		return t.ProducerID == batch.ProducerID && t.FirstOffset <= batch.FirstOffset
	})
}

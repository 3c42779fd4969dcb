package move

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/kafka"
)

// roundSize is about how many bytes are sent at a time.
const roundSize = 4 << 20

// progress is how far a partition has been copied.
type progress struct {
	// next is the source's first offset that the destination lacks, and records counts those before it.
	next, records int64
}

// comparePartition reads both partitions side by side, up to the destination's end.
func (c *topicCopy) comparePartition(ctx context.Context, source, destination *kafka.Partition) (done progress, err error) {
	nextOriginal, stop := iter.Pull2(records(ctx, c.From, source))
	defer stop()
	original, err, _ := nextOriginal()
	unmatched := false
	for copied, readErr := range records(ctx, c.To, destination) {
		switch {
		case err != nil:
			return done, err
		case readErr != nil:
			return done, readErr
		case original != nil && same(original, copied):
			done.records++
			unmatched = false
			original, err, _ = nextOriginal()
		case c.shared():
		case done.records == 0 && source.Start > 0: // the source may have dropped it since an earlier copy
			unmatched = true
		default:
			return done, ErrOtherRecords
		}
	}
	if unmatched {
		return done, ErrOtherRecords
	}
	done.next = source.End
	if original != nil {
		done.next = original.Offset
	}
	return done, err
}

// records yields all of a partition's records, or ends with an error. Each lasts until the next is asked for.
func records(ctx context.Context, cluster *kafka.Cluster, partition *kafka.Partition) iter.Seq2[*kgo.Record, error] {
	return func(yield func(*kgo.Record, error) bool) {
		_, err := cluster.Scan(ctx, partition, partition.Start, func(r *kgo.Record) error {
			if !yield(r, nil) {
				return kafka.ErrStop
			}
			return nil
		})
		if err != nil {
			yield(nil, err)
		}
	}
}

// same also tells an empty value from none, which deletes its key.
func same(a, b *kgo.Record) bool {
	sameHeader := func(a, b kgo.RecordHeader) bool { return a.Key == b.Key && bytes.Equal(a.Value, b.Value) }
	return bytes.Equal(a.Key, b.Key) && bytes.Equal(a.Value, b.Value) && (a.Value == nil) == (b.Value == nil) &&
		slices.EqualFunc(a.Headers, b.Headers, sameHeader)
}

// copyPartition sends the records from an offset on, and counts them. They get the time of the copy
// as their timestamp, since the destination would at once expire old ones that still wait for tiering.
func (c *topicCopy) copyPartition(ctx context.Context, source *kafka.Partition, from int64) (count int64, err error) {
	from = max(from, source.Start)
	if from >= source.End {
		return 0, nil
	}
	producer, err := c.To.NewProducer(ctx, c.destination, c.To.BatchLimit(ctx, c.topic.Name, kafka.DefaultBatchLimit))
	if err != nil {
		return 0, err
	}
	defer producer.Close()
	round := producer.NewRound()
	send := func() error {
		producer.Seal(round)
		if err := producer.Send(ctx, round); err != nil {
			return err
		}
		round.Release()
		round = producer.NewRound()
		return nil
	}
	_, err = c.From.Scan(ctx, source, from, func(r *kgo.Record) error {
		round.Add(r)
		count++
		if round.Size() < roundSize {
			return nil
		}
		return send()
	})
	if err != nil {
		return count, err
	}
	return count, send()
}

// Offset returns where the destination of a finished copy has the first record from one of the source's offsets on.
func (m *Move) Offset(ctx context.Context, source, destination *kafka.Partition, offset int64) (int64, error) {
	var wanted *kgo.Record // not of an aborted transaction, since those are not copied
	_, err := m.From.Scan(ctx, source, max(offset, source.Start), func(r *kgo.Record) error {
		wanted = r
		return kafka.ErrStop
	})
	if err != nil || wanted == nil {
		return destination.End, err
	}
	for copied, err := range records(ctx, m.To, destination) {
		if err != nil {
			return 0, err
		} else if same(wanted, copied) {
			return copied.Offset, nil
		}
	}
	return 0, fmt.Errorf("the destination lacks the record at offset %d of partition %d: copy again", wanted.Offset, source.Index)
}

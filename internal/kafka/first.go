package kafka

import (
	"bytes"
	"context"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

// First returns the first record at or after an offset, or nil if the partition has none before its End. The caller must not change it.
// It is for telling a log's age and identity, so the record may be of any transaction.
func (c *Cluster) First(ctx context.Context, partition *Partition, from int64) (first *kgo.Record, err error) {
	const oneBatch = 1 // a broker always sends at least one whole batch
	place := placeInBatch{topic: partition.Topic, partition: partition.Index, from: from}
	isKnown := func(batch []byte) bool {
		copy(place.header[:], batch)
		if known := c.firsts.get(&place); known != nil && known.Offset < partition.End {
			first = known
		}
		return first != nil
	}
	_, err = c.scan(ctx, partition, from, fetching{size: oneBatch, endsAt: isKnown}, func(record *kgo.Record) error {
		first = record
		c.firsts.put(&place, record)
		return ErrStop
	})
	return first, err
}

// firstRecords has some that First has found. Every read asks whether the same few records are still there, and to decode
// a batch of thousands for that would take much of a short read's time. The broker is still asked each time.
type firstRecords struct {
	mu      sync.Mutex
	records map[placeInBatch]*kgo.Record
}

// placeInBatch knows a batch by its header, which has its offsets, its producer, its times and the checksum of its records.
type placeInBatch struct {
	topic     string
	partition int32
	from      int64
	header    [batchHeaderSize]byte
}

func (f *firstRecords) get(place *placeInBatch) *kgo.Record {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.records[*place]
}

// put keeps a copy of a small record, since the record itself shares the memory of its whole batch.
func (f *firstRecords) put(place *placeInBatch, record *kgo.Record) {
	const most, largest = 512, 2 << 10
	if Size(record) > largest {
		return
	}
	own := *record
	own.Key, own.Value, own.Headers = bytes.Clone(own.Key), bytes.Clone(own.Value), slices.Clone(own.Headers)
	for i := range own.Headers {
		own.Headers[i].Value = bytes.Clone(own.Headers[i].Value)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.records == nil || len(f.records) == most {
		f.records = map[placeInBatch]*kgo.Record{}
	}
	f.records[*place] = &own
}

// Package state keeps each key's whole latest state: it reads that from a topic, and merges updates into it.
package state

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/record"
)

// Table is the last record of each key of a topic, as far as the topic has been read.
type Table struct {
	Cluster *kafka.Cluster
	Topic   string
	// Unusable, if set, gets the records that hold no state of ours.
	Unusable func(ctx context.Context, partition int32, place record.Place, letter *deadletter.Letter) error

	reading chan struct{} // a lock that can be given up on
	once    sync.Once

	mu       sync.Mutex
	contents *contents // nil until the topic has been read to its end
}

type contents struct {
	topicID string
	cursors []cursor
	latest  map[string]*kgo.Record
	// next is the number after the highest that each source has in each partition.
	next    map[stream]uint64
	changes int
}

type cursor struct {
	next int64
	last *record.Place
}

type stream struct {
	source    string
	partition int32
}

// CatchUp reads the topic to its end. It starts over if Kafka's log is no longer the one that it read.
func (t *Table) CatchUp(ctx context.Context) error {
	t.once.Do(func() { t.reading = make(chan struct{}, 1) })
	select {
	case t.reading <- struct{}{}:
		defer func() { <-t.reading }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	partitions, err := t.Cluster.Partitions(ctx, t.Topic)
	if err != nil {
		return err
	}
	c, err := t.continued(ctx, partitions)
	if err != nil {
		return err
	}
	for i := range partitions {
		partition, at := &partitions[i], &c.cursors[i]
		at.next, err = t.Cluster.Scan(ctx, partition, max(at.next, partition.Start), func(r *kgo.Record) error {
			place := record.PlaceOf(partition, r)
			if err := t.take(ctx, c, place, r); err != nil {
				return err
			}
			at.last = &place
			return nil
		})
		if err != nil {
			return err
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.contents = c
	return nil
}

// continued returns the contents so far if they can be built on, and else empty ones.
func (t *Table) continued(ctx context.Context, partitions []kafka.Partition) (c *contents, err error) {
	c = t.contents // only CatchUp changes it
	usable := c != nil && c.topicID == partitions[0].TopicID() && len(c.cursors) == len(partitions)
	for i := 0; usable && i < len(partitions); i++ {
		// Records deleted before they were read may have been tombstones.
		at := c.cursors[i]
		if usable = at.next >= partitions[i].Start; usable && at.last != nil {
			if usable, err = at.last.Holds(ctx, t.Cluster, &partitions[i]); err != nil {
				return nil, err
			}
		}
	}
	if usable {
		return c, nil
	}
	fresh := &contents{
		topicID: partitions[0].TopicID(), cursors: make([]cursor, len(partitions)),
		latest: map[string]*kgo.Record{}, next: map[stream]uint64{},
	}
	if c != nil {
		fresh.changes = c.changes + 1
	}
	return fresh, nil
}

func (t *Table) take(ctx context.Context, c *contents, place record.Place, r *kgo.Record) error {
	stamp, err := record.ReadStamp(r)
	var letter *deadletter.Letter
	switch {
	case errors.Is(err, record.ErrNewer):
		return err
	case r.Value == nil: // whoever wrote a tombstone, compaction will honour it
	case err != nil:
		letter = deadletter.OfRecord(r, deadletter.Foreign, err)
	case !record.LooksLikeState(r):
		letter = deadletter.OfRecord(r, deadletter.Undecodable, errors.New("it is no state record"))
	}
	if letter != nil {
		if t.Unusable == nil {
			return nil
		}
		return t.Unusable(ctx, r.Partition, place, letter)
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	from := stream{stamp.Source, r.Partition}
	c.next[from] = max(c.next[from], stamp.Numbers.To)
	c.changes++
	if known := c.latest[string(r.Key)]; known != nil && supersedes(known, r, stamp) {
		return nil
	}
	if r.Value == nil {
		delete(c.latest, string(r.Key))
	} else {
		c.latest[string(r.Key)] = detach(r)
	}
	return nil
}

// supersedes reports whether a record read earlier is the newer: a request that
// was given up on can still land, and a changed partition count moves keys.
func supersedes(known, r *kgo.Record, stamp record.Stamp) bool {
	if known.Partition != r.Partition {
		return known.Timestamp.After(r.Timestamp)
	}
	knownStamp, _ := record.ReadStamp(known)
	return knownStamp.Source == stamp.Source && knownStamp.Numbers.From > stamp.Numbers.From
}

// detach copies a record, which would otherwise keep its whole batch in memory.
func detach(r *kgo.Record) *kgo.Record {
	kept := &kgo.Record{Key: bytes.Clone(r.Key), Value: bytes.Clone(r.Value), Partition: r.Partition, Offset: r.Offset, Timestamp: r.Timestamp}
	for _, header := range r.Headers {
		kept.Headers = append(kept.Headers, kgo.RecordHeader{Key: strings.Clone(header.Key), Value: bytes.Clone(header.Value)})
	}
	return kept
}

// Loaded reports whether the topic has ever been read to its end, and a number that grows as the table changes.
func (t *Table) Loaded() (changes int, loaded bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.contents == nil {
		return 0, false
	}
	return t.contents.changes, true
}

// Get returns a key's last record, or nil. The caller must not change it.
func (t *Table) Get(key string) *kgo.Record {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.contents == nil {
		return nil
	}
	return t.contents.latest[key]
}

// Records returns the last record of every key, by key. The caller must not change them.
func (t *Table) Records() []*kgo.Record {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.contents == nil {
		return nil
	}
	return slices.SortedFunc(maps.Values(t.contents.latest), func(a, b *kgo.Record) int { return bytes.Compare(a.Key, b.Key) })
}

func (t *Table) nextNumbers() map[stream]uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.contents.next)
}

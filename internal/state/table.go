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

	"github.com/ingestd/ingestd/internal/base/formatversion"
	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/spool"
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
	topicID   string
	cursors   []cursor
	latest    map[string]*kgo.Record // tombstones too
	overtaken map[string]int32
	seen      []sequence.Set // by partition
	changes   int
}

type cursor struct {
	next int64
	last *record.Place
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
		latest: map[string]*kgo.Record{}, overtaken: map[string]int32{},
	}
	for range partitions {
		fresh.seen = append(fresh.seen, sequence.Set{})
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
	case errors.Is(err, formatversion.ErrNewer):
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
	key, seen := string(r.Key), c.seen[r.Partition]
	repeat := stamp.Numbers.Len() > 0 && seen.Contains(stamp.Source, stamp.Numbers)
	seen.Add(stamp.Source, stamp.Covered())
	c.changes++
	if known := c.latest[key]; known != nil {
		knownStamp, _ := record.ReadStamp(known)
		sameSource := knownStamp.Source == stamp.Source
		switch {
		case known.Partition != r.Partition: // a changed partition count moved the key
			if known.Timestamp.After(r.Timestamp) {
				return nil
			}
		case sameSource && stamp.Numbers.From < knownStamp.Numbers.From, !sameSource && repeat:
			// A resend, or a request that was given up on, can land after newer records.
			if knownStamp.Source != "" {
				c.overtaken[key] = r.Partition
			}
			return nil
		}
	}
	delete(c.overtaken, key)
	c.latest[key] = detach(r)
	return nil
}

// Refreshes returns an entry for each key whose last record in Kafka is a late repeat of an
// older one. Unless its state is published again, compaction would keep the wrong record.
func (t *Table) Refreshes() (drafts []spool.Draft) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.contents == nil {
		return nil
	}
	for key, partition := range t.contents.overtaken {
		drafts = append(drafts, spool.Draft{Kind: spool.StateRefresh, Partition: partition, Key: key})
	}
	return drafts
}

// detach copies a record out of the memory of its fetch.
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
	if r := t.last(key); r != nil && r.Value != nil {
		return r
	}
	return nil
}

func (t *Table) last(key string) *kgo.Record {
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
	records := slices.SortedFunc(maps.Values(t.contents.latest), func(a, b *kgo.Record) int { return bytes.Compare(a.Key, b.Key) })
	return slices.DeleteFunc(records, func(r *kgo.Record) bool { return r.Value == nil })
}

// seenNumbers returns a copy of the numbers that each partition has records for.
func (t *Table) seenNumbers() (seen []sequence.Set) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, numbers := range t.contents.seen {
		seen = append(seen, numbers.Clone())
	}
	return seen
}

package events

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/base/jsonfile"
	"github.com/ingestd/ingestd/internal/base/sleep"
	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/cloudevent"
	"github.com/ingestd/ingestd/internal/kafka/record"
)

const pollEvery, saveEvery = 250 * time.Millisecond, time.Second

// consumer delivers one topic to one subscription, so that no topic holds up another.
type consumer struct {
	// busyUntil is its subscription's.
	busyUntil *atomic.Int64
	*Dispatcher
	subscription *Subscription
	topic        string
	bookmarks    jsonfile.Folder
	progress     progress
	savedAt      time.Time
	unsaved      bool
	// ended is set if the config no longer has the subscription, or not for this topic.
	ended  bool
	recent record.Recent
}

type progress struct {
	// Since is when the topic was added to the subscription. Earlier events are not delivered.
	Since      time.Time           `json:"since"`
	Partitions map[int32]*position `json:"partitions"`
	// Endpoint is a hash of the subscription's URL, by which it is known under a new name.
	Endpoint string `json:"endpoint,omitempty"`
}

type position struct {
	TopicID string        `json:"topic_id"`
	Next    int64         `json:"next"`
	Last    *record.Place `json:"last,omitempty"`
	Seen    sequence.Set  `json:"seen"`
	Proofs  record.Proofs `json:"proofs,omitempty"`
	// RereadTo is the end that a log had when it turned out to be another than was read. Up to there, Seen tells what was delivered.
	RereadTo int64 `json:"reread_to,omitempty"`
}

func (c *consumer) open() error {
	c.progress = progress{Since: time.Now(), Partitions: map[int32]*position{}}
	if err := c.bookmarks.Load(c.topic, &c.progress); err != nil {
		return err
	}
	c.progress.Endpoint = c.subscription.endpointHash()
	return c.save()
}

func (c *consumer) save() error {
	err := c.bookmarks.Save(c.topic, &c.progress)
	c.savedAt, c.unsaved = time.Now(), err != nil
	return err
}

func (c *consumer) report(err error) {
	c.Health.Report(fmt.Sprintf("subscription %s to %s", c.subscription.Name, c.topic), err)
}

func (c *consumer) run(ctx context.Context) {
	defer c.report(nil)
	for sleep.For(ctx, pollEvery) {
		if !c.KafkaReady() {
			continue
		}
		err := c.poll(ctx)
		if c.unsaved {
			err = errors.Join(err, c.save())
		}
		if ctx.Err() == nil && !errors.Is(err, kafka.ErrNoTopic) {
			c.report(err)
		}
	}
}

func (c *consumer) poll(ctx context.Context) error {
	partitions, failure := c.Cluster.Reachable(ctx, c.topic)
	for i := range partitions { // one that fails holds up no other
		failure = cmp.Or(failure, c.pollPartition(ctx, &partitions[i]))
	}
	return failure
}

func (c *consumer) pollPartition(ctx context.Context, partition *kafka.Partition) error {
	if err := cmp.Or(partition.Away, ctx.Err()); err != nil {
		return err
	}
	at, err := c.resume(ctx, partition)
	if err == nil {
		at.Next, err = c.Cluster.Scan(ctx, partition, at.Next, func(r *kgo.Record) error { return c.handle(ctx, partition, at, r) })
	}
	return err
}

// resume starts over if Kafka's log is no longer the one that was read. The sequence numbers that were seen then keep out repeats.
func (c *consumer) resume(ctx context.Context, partition *kafka.Partition) (*position, error) {
	at := c.progress.Partitions[partition.Index]
	sameLog := at != nil && at.TopicID == partition.TopicID() && at.Next <= partition.End
	if sameLog && at.Last != nil && at.Next < partition.End {
		var err error
		if sameLog, err = at.Last.Holds(ctx, c.Cluster, partition); err != nil {
			return nil, err
		}
	}
	if !sameLog {
		next, err := c.Cluster.OffsetAt(ctx, partition, c.progress.Since)
		if err != nil {
			return nil, err
		}
		before := cmp.Or(at, &position{})
		at = &position{TopicID: partition.TopicID(), Next: next, Seen: before.Seen.Clone(), Proofs: before.Proofs}
		if len(at.Seen) > 0 {
			at.RereadTo = partition.End
		}
		c.progress.Partitions[partition.Index], c.unsaved = at, true
	}
	if at.Proofs == nil {
		at.Proofs = record.Proofs{}
	}
	if expired := partition.Start - at.Next; expired > 0 {
		c.count(c.subscription, "expired", expired)
		slog.Error("events expired from Kafka before they were delivered: mend the endpoint, or raise the topic's retention", "subscription", c.subscription.Name, "topic", c.topic, "count", expired)
		at.Next, c.unsaved = partition.Start, true
	}
	return at, nil
}

func (c *consumer) handle(ctx context.Context, partition *kafka.Partition, at *position, r *kgo.Record) error {
	stamp, foreign := record.ReadStamp(r) // an event from another producer has no stamp, and is delivered all the same
	fresh, _ := at.Proofs.Fresh(at.Seen, stamp)
	unknown, clash := c.recent.Fresh(r, stamp)
	repeat := stamp.Numbers.Len() > 0 && (len(unknown) == 0 || r.Offset < at.RereadTo && len(fresh) == 0)
	if clash || errors.Is(foreign, record.ErrFalseStamp) {
		c.Health.Report(record.FalseStamps(c.topic, r.Partition, r.Offset))
	}
	if !repeat {
		if err := c.deliver(ctx, r); err != nil {
			return err
		}
	}
	if c.recent.Add(r, stamp); len(fresh) > 0 {
		at.Proofs.Add(stamp)
	}
	at.Seen.Add(stamp.Source, stamp.Numbers)
	at.Next, at.Last, c.unsaved = r.Offset+1, new(record.PlaceOf(partition, r)), true
	if time.Since(c.savedAt) < saveEvery {
		return nil
	}
	return c.save()
}

// deliver fails only if the event is neither delivered nor a dead letter.
func (c *consumer) deliver(ctx context.Context, r *kgo.Record) error {
	s := c.subscription
	e, err := cloudevent.FromRecord(r)
	if err != nil {
		return c.setAside(ctx, deadletter.OfRecord(r, deadletter.Undecodable, err))
	}
	if c.ended {
		return c.giveUp(ctx, r, e, "subscription %s was still owed it when the config ended that", s.Name)
	}
	err = s.retry(ctx, func() error { return s.post(ctx, e) }, c.busyUntil, func(err error) {
		c.count(s, "failed_attempt", 1)
		c.report(err)
	})
	switch {
	case err == nil:
		c.count(s, "delivered", 1)
		c.report(nil)
		return nil
	case ctx.Err() != nil:
		return err
	}
	return c.giveUp(ctx, r, e, "subscription %s, after %d attempts: %v", s.Name, s.Attempts, err)
}

func (c *consumer) giveUp(ctx context.Context, r *kgo.Record, e *cloudevent.Event, why string, args ...any) error {
	return c.setAside(ctx, &deadletter.Letter{
		Topic: c.topic, Key: string(r.Key), Value: cloudevent.Text(e),
		Refusal: *deadletter.Refuse(deadletter.Undeliverable, why, args...),
		Origin:  record.Origin{Feed: feedName, Target: c.subscription.Name, Arrival: time.Now().UnixNano(), Format: record.DeliveryFormat},
	})
}

func (c *consumer) setAside(ctx context.Context, letter *deadletter.Letter) error {
	bag := c.Letters.NewBag()
	bag.Insist = true // the subscription moves on, so the dead letter is the only way to deliver the event later
	bag.Add(letter)
	c.count(c.subscription, "dead_letter", 1)
	return bag.Sync(ctx)
}

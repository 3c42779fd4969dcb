package events

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/ingestd/ingestd/internal/base/jsonfile"
	"github.com/ingestd/ingestd/internal/base/metrics"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/move"
	"github.com/ingestd/ingestd/internal/spool/ledger"
)

// eachBookmark visits the saved progress of each subscription in each of its topics.
func eachBookmark(bookmarks jsonfile.Folder, visit func(subscription, topic string, folder jsonfile.Folder, saved *progress) error) error {
	root := filepath.Join(string(bookmarks), "subscriptions")
	subscriptions, err := os.ReadDir(root)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, subscription := range subscriptions {
		folder := jsonfile.Folder(filepath.Join(root, subscription.Name()))
		topics, err := folder.Names()
		if err != nil {
			return err
		}
		for _, topic := range topics {
			saved := &progress{Partitions: map[int32]*position{}}
			if err = folder.Load(topic, saved); err == nil {
				err = visit(subscription.Name(), topic, folder, saved)
			}
			if err != nil {
				return fmt.Errorf("the subscription %s to %s: %w", subscription.Name(), topic, err)
			}
		}
	}
	return nil
}

// MoveBookmarks points each subscription at the same event in the destination of a finished copy.
// No subscription may be running. A bookmark that was moved before stays as it is.
func MoveBookmarks(ctx context.Context, bookmarks jsonfile.Folder, copied *move.Move) error {
	return eachBookmark(bookmarks, func(subscription, topic string, folder jsonfile.Folder, saved *progress) error {
		if !copied.Has(topic) {
			return nil
		}
		source, err := copied.From.Partitions(ctx, topic)
		if errors.Is(err, kafka.ErrNoTopic) {
			return nil
		} else if err != nil {
			return err
		}
		atSource := &Dispatcher{Cluster: copied.From, Metrics: metrics.New()}
		c := &consumer{Dispatcher: atSource, subscription: &Subscription{Name: subscription}, topic: topic, progress: *saved}
		destination, err := copied.To.Partitions(ctx, topic)
		for i := 0; err == nil && i < len(source); i++ {
			err = c.move(ctx, copied, &source[i], &destination[i])
		}
		if err != nil {
			return err
		}
		return folder.Save(topic, &c.progress)
	})
}

func (c *consumer) move(ctx context.Context, copied *move.Move, source, destination *kafka.Partition) error {
	if at := c.progress.Partitions[source.Index]; at != nil && at.TopicID == destination.TopicID() {
		return nil
	}
	at, err := c.resume(ctx, source)
	if err != nil {
		return err
	}
	next, err := copied.Offset(ctx, source, destination, at.Next)
	c.progress.Partitions[source.Index] = &position{TopicID: destination.TopicID(), Next: next, Seen: at.Seen, Proofs: at.Proofs}
	return err
}

// Backlog counts the events of one topic that Kafka held for a subscription, and that it has not been sent.
type Backlog struct {
	Subscription, Topic string
	Events              int64
}

// Backlogs returns each subscription's undelivered events. It uses the offsets that the ledger last saw, so it also works
// when Kafka is out of reach.
func (d *Dispatcher) Backlogs(books *ledger.Ledger) (backlogs []Backlog, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	err = eachBookmark(d.Bookmarks, func(subscription, topic string, _ jsonfile.Folder, saved *progress) error {
		if r := d.running[subscription]; r == nil || !slices.Contains(r.Topics, topic) {
			return nil
		}
		backlog := Backlog{Subscription: subscription, Topic: topic}
		for index, seen := range books.Book(topic).Offsets() {
			next := seen.Start
			if at := saved.Partitions[index]; at != nil && at.TopicID == seen.TopicID {
				next = at.Next
			}
			backlog.Events += max(seen.End-next, 0)
		}
		if backlog.Events > 0 {
			backlogs = append(backlogs, backlog)
		}
		return nil
	})
	return backlogs, err
}

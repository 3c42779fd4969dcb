package events

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"

	"github.com/ingestd/ingestd/internal/base/jsonfile"
	"github.com/ingestd/ingestd/internal/base/sleep"
	"github.com/ingestd/ingestd/internal/kafka"
)

func (s *Subscription) endpointHash() string {
	sum := sha256.Sum256([]byte(s.URL)) // which may have a password
	return hex.EncodeToString(sum[:8])
}

// settleEnded deals with the place in each topic that no subscription goes on from. A new subscription to
// the same URL takes it over, as after a renaming. Otherwise the events that it is still owed become dead letters.
func (d *Dispatcher) settleEnded(subscriptions []Subscription) *running {
	ctx, cancel := context.WithCancel(context.Background())
	r := &running{cancel: cancel}
	d.Health.Report("former subscriptions", eachBookmark(d.Bookmarks, func(name, topic string, folder jsonfile.Folder, saved *progress) error {
		if slices.ContainsFunc(subscriptions, func(s Subscription) bool { return s.Name == name && slices.Contains(s.Topics, topic) }) {
			return nil
		}
		for _, s := range subscriptions {
			if s.endpointHash() != saved.Endpoint || !slices.Contains(s.Topics, topic) {
				continue
			}
			if begun, err := d.bookmarksOf(s.Name).Names(); err != nil {
				return err
			} else if !slices.Contains(begun, topic) {
				if err := d.bookmarksOf(s.Name).Save(topic, saved); err != nil {
					return err
				}
				return folder.Remove(topic)
			}
		}
		c := &consumer{Dispatcher: d, subscription: &Subscription{Name: name}, topic: topic, bookmarks: folder, progress: *saved, ended: true}
		r.consumers.Go(func() { c.drain(ctx) })
		return nil
	}))
	return r
}

// drain reads a topic to its end once, and then forgets its place there.
func (c *consumer) drain(ctx context.Context) {
	defer c.report(nil)
	for sleep.For(ctx, pollEvery) {
		if !c.KafkaReady() || !c.Settle(ctx, c.topic) {
			continue
		}
		err := c.poll(ctx)
		if err == nil || kafka.Absent(err) {
			if err = c.bookmarks.Remove(c.topic); err == nil {
				return
			}
		} else if c.unsaved {
			err = errors.Join(err, c.save())
		}
		c.report(err)
	}
}

package eventfeed

import (
	"context"
	"time"

	"github.com/ingestd/ingestd/internal/ingest"
)

// Replay reads the events of dead letters into one batch, so that they are written with the rest of a replay's step.
type Replay struct {
	feed *Feed
	// fresh has the topic of each event that is in the batch.
	fresh map[identity]string
}

// NewReplay returns a reader for one batch.
func (f *Feed) NewReplay() *Replay { return &Replay{f, map[identity]string{}} }

// ReadBody adds the events of a letter to the batch, but for those that were stored before.
func (r *Replay) ReadBody(_ context.Context, batch *ingest.Batch, body []byte, arrival time.Time) error {
	accepted := parse(batch, body, arrival)
	if err := batch.Forbidden(); err != nil {
		return err
	}
	r.feed.mu.Lock()
	defer r.feed.mu.Unlock()
	for _, each := range accepted {
		id := each.identity()
		if r.feed.recent.known[id] || r.fresh[id] != "" {
			r.feed.Intake.Metrics.RepeatedEvents.WithLabelValues(each.topic.Name).Inc()
			continue
		}
		r.fresh[id] = each.topic.Name
		batch.AddRecord(each.topic, each.draft())
	}
	return nil
}

// Written tells the feed that the batch is in the spool, so that it knows a repeat of its events.
func (r *Replay) Written() {
	r.feed.mu.Lock()
	defer r.feed.mu.Unlock()
	for id, topic := range r.fresh {
		r.feed.recent.add(id)
		r.feed.Intake.Metrics.Events.WithLabelValues(topic).Inc()
	}
}

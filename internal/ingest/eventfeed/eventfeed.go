// Package eventfeed takes in CloudEvents, each once.
package eventfeed

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/cloudevent"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/topology"
)

// MaxBatch is how many events one request may have.
const MaxBatch = 10_000

// Feed is safe for concurrent use.
type Feed struct {
	Intake *ingest.Intake

	mu     sync.Mutex
	recent window
}

// Recall learns the events that the spool still has, so that a sender's retry after a restart is known for one.
func (f *Feed) Recall() error {
	rules := f.Intake.Rules()
	for _, topic := range rules.Topology.Topics() {
		if topic.Class != topology.Event {
			continue
		}
		log := f.Intake.Spool.Log(topic.Name)
		for reader := log.NewReader(log.Oldest()); reader.Position() < log.Synced(); f.recent.trim(f.Intake) {
			entries, err := reader.Next()
			if err != nil {
				return err
			}
			for i := range entries {
				var headers map[string]string
				_ = json.Unmarshal(entries[i].Meta, &headers) // publishing reports an entry that has none
				f.recent.add(identityOf(topic.Name, headers[cloudevent.SourceHeader], headers[cloudevent.IDHeader]))
			}
		}
	}
	return nil
}

// ReadBody durably stores one event in the structured form, or an array of them. The others become the batch's dead letters.
func (f *Feed) ReadBody(ctx context.Context, batch *ingest.Batch, body []byte, arrival time.Time) error {
	accepted := parse(batch, body, arrival)
	if err := batch.Forbidden(); err != nil {
		return err
	}
	return f.store(ctx, accepted, f.Intake.Spool.Append)
}

// parse returns the events of a body that have a topic, and makes dead letters of the others.
func parse(batch *ingest.Batch, body []byte, arrival time.Time) (accepted []routed) {
	batch.Arrive(arrival)
	texts, first := []json.RawMessage{body}, 0
	if bytes.HasPrefix(bytes.TrimSpace(body), []byte("[")) {
		texts, first = nil, 1
		if err := json.Unmarshal(body, &texts); err != nil {
			batch.Refuse(nil, "", body, deadletter.Refuse(deadletter.Syntax, "not JSON: %v", err))
			return nil
		} else if len(texts) > MaxBatch {
			batch.Refuse(nil, "", body, deadletter.Refuse(deadletter.TooLarge, "a batch has at most %d events", MaxBatch))
			return nil
		}
	}
	for i, text := range texts {
		batch.Item = first + i
		topic, e, refusal := route(batch, text)
		if refusal != nil {
			batch.Refuse(topic, "", text, refusal)
			continue
		}
		if e.Time().IsZero() {
			e.SetTime(arrival)
		}
		accepted = append(accepted, routed{topic, e})
	}
	return accepted
}

type routed struct {
	topic *topology.Topic
	event *cloudevent.Event
}

func (r routed) identity() identity { return identityOf(r.topic.Name, r.event.Source(), r.event.ID()) }

func (r routed) draft() *spool.Draft {
	key, data, headers := cloudevent.Record(r.event)
	return record.JSONDraft(key, kafka.PartitionOf(key, r.topic.Partitions), data, headers)
}

func route(batch *ingest.Batch, text []byte) (*topology.Topic, *cloudevent.Event, *deadletter.Refusal) {
	e, err := cloudevent.Parse(text)
	if err != nil && e.Type() == "" {
		return nil, nil, deadletter.Refuse(deadletter.Syntax, "not a CloudEvent: %v", err)
	}
	topic, refusal := batch.EventTopic(e.Type())
	switch {
	case refusal != nil:
		return nil, nil, refusal
	case errors.Is(err, cloudevent.ErrTooLarge):
		return topic, nil, deadletter.Refuse(deadletter.TooLarge, "%v", err)
	case err != nil:
		return topic, nil, deadletter.Refuse(deadletter.Syntax, "not a valid event: %v", err)
	case e.Type() != topic.Name:
		e.SetExtension(cloudevent.OriginalType, e.Type())
		e.SetType(topic.Name)
	}
	if err := topic.Body.Check(e.Data()); err != nil {
		return topic, nil, deadletter.Refuse(deadletter.WrongType, "%v", err)
	}
	return topic, e, nil
}

// Announce durably stores one of ingestd's own events. What it tells of has happened, so it may pass the spool's limit.
func (f *Feed) Announce(ctx context.Context, topic *topology.Topic, events ...*cloudevent.Event) error {
	all := make([]routed, len(events))
	for i, e := range events {
		all[i] = routed{topic, e}
	}
	return f.store(ctx, all, f.Intake.Spool.Overdraw)
}

func (f *Feed) store(ctx context.Context, events []routed, appendTo func(...*spool.Batch) error) error {
	logs, err := f.write(events, appendTo)
	if err != nil {
		return err
	}
	for log := range logs {
		if err := log.WaitSynced(ctx, log.Written()); err != nil {
			return err
		}
	}
	return nil
}

// write also returns the logs of the repeated events, since those may not be durable yet either.
func (f *Feed) write(events []routed, appendTo func(...*spool.Batch) error) (map[*spool.Log]*spool.Batch, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.recent.trim(f.Intake)
	batches, fresh := map[*spool.Log]*spool.Batch{}, map[identity]*spool.Log{}
	for _, each := range events {
		id, log := each.identity(), f.Intake.Spool.Log(each.topic.Name)
		if batches[log] == nil {
			batches[log] = &spool.Batch{Log: log}
		}
		if f.recent.known[id] || fresh[id] != nil {
			f.Intake.Metrics.RepeatedEvents.WithLabelValues(each.topic.Name).Inc()
			continue
		}
		if err := batches[log].Add(each.draft()); err != nil {
			return nil, err
		}
		fresh[id] = log
	}
	err := appendTo(slices.Collect(maps.Values(batches))...)
	for id, log := range fresh {
		if batches[log].Size() == 0 { // it was written, even if another was not
			f.recent.add(id)
			f.Intake.Metrics.Events.WithLabelValues(log.Topic()).Inc()
		}
	}
	return batches, err
}

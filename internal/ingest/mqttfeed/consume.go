package mqttfeed

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/ingest/jsonfeed"
	"github.com/ingestd/ingestd/internal/ingest/linefeed"
	"github.com/ingestd/ingestd/internal/ingest/timing"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/topology"
)

const (
	// gatherTime lets messages share a sync. It is short, since some brokers send only twenty before they wait.
	gatherTime = 5 * time.Millisecond
	// The window bounds messages of QoS 1. This and the budget bound those of QoS 0.
	inboxBytes, messageOverhead = 32 << 20, 256
	mostOrigins                 = 50_000
)

// inbox never holds up the client, which would then miss the broker's answers to its pings.
type inbox struct {
	mu       sync.Mutex
	messages []message
	size     int
	arrived  chan struct{}
	// hold covers the messages here, and those taken last, which are being stored.
	hold  *memory.Hold
	taken int
}

type message struct {
	topic   string
	payload []byte
	// assured is set for a QoS above 0, which the broker sends again until it is acknowledged.
	assured, retained bool
	acknowledge       func()
	arrival           time.Time
}

func (in *inbox) full() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.size > inboxBytes
}

func (in *inbox) put(received message, limit int) bool {
	if received.arrival = time.Now(); len(received.payload) > limit {
		received.payload = bytes.Clone(received.payload[:limit+1])
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if needed := int64(in.taken + in.size + messageOverhead + len(received.payload)); received.assured {
		in.hold.Resize(needed)
	} else if in.size > inboxBytes || !in.hold.Claim(needed) {
		return false
	}
	in.messages, in.size = append(in.messages, received), in.size+messageOverhead+len(received.payload)
	select {
	case in.arrived <- struct{}{}:
	default:
	}
	return true
}

func (in *inbox) take() (messages []message) {
	in.mu.Lock()
	defer in.mu.Unlock()
	messages, in.messages, in.taken, in.size = in.messages, nil, in.size, 0
	in.hold.Resize(int64(in.taken))
	return messages
}

// consume stores messages for as long as the session is connected.
func (f *Feed) consume(ctx, connected context.Context, s *session) (err error) {
	f.batch = f.intake.NewBatch(record.Origin{Feed: f.name})
	f.latest = f.batch.NewLatest()
	// Should it not be saved, a gap only begins too early.
	defer func() { _ = f.saveContinuity(0) }()
	for tick := time.Tick(50 * time.Millisecond); err == nil && connected.Err() == nil; {
		select {
		case <-s.inbox.arrived:
			time.Sleep(gatherTime)
		case <-tick:
		case <-connected.Done():
		case flushed := <-f.flushes:
			err = f.store(ctx, connected, s)
			f.batch.Flush(ctx, time.Time{})
			close(flushed)
			continue
		}
		if err = f.store(ctx, connected, s); err == nil {
			f.latest.Save(ctx)
			_ = f.saveContinuity(5 * time.Second)
			f.health.Report("shots of feed "+f.name, f.shots.Problem(ctx))
		}
	}
	if err != nil { // some messages were not stored, so the bookmark must not name them
		f.batch.Flush(ctx, time.Time{})
		return err
	}
	f.latest.Close(ctx)
	return nil
}

func (f *Feed) store(ctx, connected context.Context, s *session) error {
	// What cannot be acknowledged any more will come again.
	cutOff := connected.Err() != nil && ctx.Err() == nil
	var owed []func()
	for _, m := range s.inbox.take() {
		if m.assured && cutOff {
			continue
		} else if err := f.add(ctx, m); err != nil {
			return err
		} else if m.assured {
			owed = append(owed, m.acknowledge)
		}
		if f.heard(m.arrival); f.batch.Ripe() {
			f.batch.Flush(ctx, time.Time{})
		}
	}
	if len(owed) == 0 {
		f.batch.Flush(ctx, time.Now())
		return nil
	} else if err := f.batch.Sync(ctx); err != nil {
		return err
	}
	for _, acknowledge := range owed {
		acknowledge()
	}
	return nil
}

func (f *Feed) add(ctx context.Context, m message) error {
	f.intake.Metrics.FeedBytes.WithLabelValues(f.name).Add(float64(len(m.topic) + len(m.payload)))
	if slices.Contains(f.shotSources, m.topic) {
		f.shots.Hear(ctx, timing.Update{From: m.topic, Text: string(m.payload), Arrival: m.arrival.UnixNano(), Old: m.retained})
		return nil
	}
	f.batch.Origin = f.originOf(m.topic)
	route, refused := m.topic+" "+f.batch.Origin.Target+" "+f.batch.Origin.Field+" "+f.batch.Origin.Tags, f.batch.Refused
	if f.latest.Of(route).Note(m.payload) && m.retained {
		return nil
	}
	defer func() {
		if f.batch.Refused > refused && f.batch.Origin.Format == record.ValueFormat { // of another, a part may be stored
			f.latest.Drop(route)
		}
	}()
	f.batch.Arrive(m.arrival)
	switch body, limit := bytes.TrimPrefix(m.payload, []byte("\uFEFF")), f.batch.Limits().LineSize; {
	case f.batch.Origin.Format == "":
		f.batch.Refuse(nil, m.topic, body, deadletter.Refuse(deadletter.UndeclaredTopic, "the MQTT topic %.256q matches no subscription, or is longer than %d bytes", m.topic, topology.MaxTextBytes))
	case len(m.payload) > limit:
		topic, _ := f.batch.Topic(f.batch.Origin.Target)
		refusal := deadletter.Refuse(deadletter.TooLarge, "the message is longer than %d bytes, which is limits.line_size, and only its start is kept", limit)
		f.batch.RefusePart(topic, m.topic, body, refusal, 1) // as a part it is never replayed, which could store a number that was cut
	case f.batch.Origin.Format == record.LineProtocolFormat:
		return linefeed.ReadBody(ctx, f.batch, body, m.arrival)
	default:
		return jsonfeed.ReadBody(ctx, f.batch, body, m.arrival)
	}
	return nil
}

// originOf has no format if the topic is none of the feed's.
func (f *Feed) originOf(topic string) record.Origin {
	origin, known := f.origins[topic]
	if known {
		return origin
	}
	for i := 0; !known && i < len(f.Subscriptions) && len(topic) <= topology.MaxTextBytes; i++ {
		origin, known = f.Subscriptions[i].origin(topic)
	}
	origin.Feed = f.name
	if known && len(f.origins) < mostOrigins {
		f.origins[topic] = origin
	}
	return origin
}

// Flush writes the messages that have come so far to the spool.
func (f *Feed) Flush(ctx context.Context) error {
	const onTheirWay = 50 * time.Millisecond
	time.Sleep(onTheirWay)
	flushed := make(chan struct{})
	select {
	case f.flushes <- flushed:
	case <-time.After(redialEvery): // it has no session, or no room
		return nil
	}
	select {
	case <-flushed:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

package eventfeed_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/ingest/eventfeed"
	"github.com/ingestd/ingestd/internal/ingest/ingesttest"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/topology"
)

const topics = `
topics:
  com.lab.door.opened: {class: event}
  m.d.a: {class: measurement, key: k, fields: {v: {type: int64}}}
`

func event(eventType string, id int) string {
	return fmt.Sprintf(`{"specversion":"1.0","type":%q,"source":"d","id":"%d","subject":"door","data":%[2]d}`, eventType, id)
}

func opened(id int) string { return event("com.lab.door.opened", id) }

// post returns the reason of each refusal.
func post(t *testing.T, feed *eventfeed.Feed, events ...string) (reasons []string) {
	batch := feed.Intake.NewBatch(record.Origin{Format: record.CloudEventFormat})
	testenv.Must(t, feed.ReadBody(t.Context(), batch, []byte("["+strings.Join(events, ",")+"]"), time.Now()))
	for _, refusal := range batch.Refusals {
		reasons = append(reasons, fmt.Sprint(refusal.Item, " ", refusal.Reason))
	}
	return reasons
}

func TestAnEventIsStoredOnceAlsoAcrossARestart(t *testing.T) {
	t.Parallel()
	intake := ingesttest.Live(t, ingesttest.Config(t, topics))
	feed := &eventfeed.Feed{Intake: intake}
	post(t, feed, opened(1), opened(1), opened(2))
	post(t, feed, opened(2), opened(3))
	restarted := &eventfeed.Feed{Intake: intake}
	testenv.Must(t, restarted.Recall())
	post(t, restarted, opened(3), opened(4))
	ingesttest.Equal(t, ingesttest.Read(t, intake.Spool).Samples, "door 1", "door 2", "door 3", "door 4")
}

func TestEventsThatFitNoTopicAreRefusedAndTheRestStored(t *testing.T) {
	t.Parallel()
	feed := &eventfeed.Feed{Intake: ingesttest.Live(t, ingesttest.Config(t, topics))}
	refused := post(t, feed, event("com.lab.door.opend", 1), event("m.d.a", 2), `{"type":"com.lab.door.opened"}`, `7`, opened(5))
	ingesttest.Equal(t, refused, "1 undeclared_topic", "2 not_writable", "3 syntax", "4 syntax")
	ingesttest.Equal(t, post(t, feed, opened(6), "{"), "0 syntax")
	ingesttest.Equal(t, ingesttest.Read(t, feed.Intake.Spool).Samples, "door 5")
}

func TestOneForbiddenEventStopsItsWholeRequest(t *testing.T) {
	t.Parallel()
	feed := &eventfeed.Feed{Intake: ingesttest.Live(t, ingesttest.Config(t, topics))}
	batch, closed := feed.Intake.NewBatch(record.Origin{}), errors.New("closed")
	batch.Permit = func(topic *topology.Topic) error { return map[string]error{"m.d.a": closed}[topic.Name] }
	if err := feed.ReadBody(t.Context(), batch, []byte("["+opened(1)+","+event("m.d.a", 2)+"]"), time.Now()); !errors.Is(err, closed) {
		t.Errorf("the error is %v", err)
	}
	ingesttest.Equal(t, ingesttest.Read(t, feed.Intake.Spool).Samples)
}

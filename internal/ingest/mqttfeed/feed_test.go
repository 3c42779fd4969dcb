package mqttfeed_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/ingestd/ingestd/internal/ingest/ingesttest"
	"github.com/ingestd/ingestd/internal/spool"
)

const topics = `
limits: {line_size: 1KiB}
topics:
  m.d.a: {class: measurement, key: k, labels: [loop], linger: 1h, fields: {value: {type: float64}}}
feeds:
  f: {type: mqtt, broker: %q, subscriptions: [%s]}
`

const numbers = `{filter: "number/{loop}/{k}", payload: number, topic: m.d.a}`

func awaitAcknowledged(t *testing.T, broker *ingesttest.MQTTBroker, count int) {
	t.Helper()
	ingesttest.Eventually(t, "the messages are acknowledged", func() bool { return broker.Acknowledged() == count })
}

func TestAMessageIsAcknowledgedOnlyOnceItIsStored(t *testing.T) {
	t.Parallel()
	broker := ingesttest.NewMQTTBroker(t)
	c := ingesttest.Config(t, fmt.Sprintf(topics, broker.URL, numbers+`,
    {filter: "json/{signal}", payload: json, topic: "m.d.{signal}", key: fixed}, {filter: "lines/#", payload: line_protocol}`))
	intake := ingesttest.Live(t, c)
	ingesttest.Run(t, c, intake)
	for i, message := range [][2]string{
		{"number/east/T1", "+021.5"}, {"json/a", `{"k":"own","loop":"west","value":2}`}, {"lines/any", "m.d.a,k=T3,loop=north value=3"},
		{"json/b", `{"value":4}`}, {"elsewhere", "5"},
	} {
		broker.Publish(t, packets.Publish{Topic: message[0], Payload: []byte(message[1]), QoS: 1})
		awaitAcknowledged(t, broker, i+1)
	}
	found := ingesttest.Read(t, intake.Spool)
	ingesttest.Equal(t, found.Samples, "T1 east 21.5", "fixed west 2", "T3 north 3")
	ingesttest.Equal(t, found.Letters, `undeclared_topic {"value":4}`, "undeclared_topic 5")
}

func TestTheStartOfAnOverlongMessageIsNeverReplayed(t *testing.T) {
	t.Parallel()
	broker := ingesttest.NewMQTTBroker(t)
	c := ingesttest.Config(t, fmt.Sprintf(topics, broker.URL, numbers))
	intake := ingesttest.Live(t, c)
	ingesttest.Run(t, c, intake)
	broker.Publish(t, packets.Publish{Topic: "number/east/T1", Payload: bytes.Repeat([]byte("1"), 2000), QoS: 1})
	awaitAcknowledged(t, broker, 1)
	var headers []string
	ingesttest.Drain(t, intake.Spool, func(_ string, entry *spool.Entry) { headers = append(headers, string(entry.Meta)) })
	if len(headers) != 1 || !strings.Contains(headers[0], `"part":"1","reason":"too_large"`) {
		t.Errorf("the spool has %q", headers)
	}
}

func TestARestartStoresNoRetainedMessageTwiceAndEndsOldFilters(t *testing.T) {
	t.Parallel()
	broker := ingesttest.NewMQTTBroker(t)
	c := ingesttest.Config(t, fmt.Sprintf(topics, broker.URL, numbers+`, {filter: "old/#", payload: line_protocol}`))
	intake := ingesttest.Live(t, c)
	feed := ingesttest.Run(t, c, intake)
	retained := packets.Publish{Topic: "number/east/T1", Payload: []byte("1"), QoS: 1, Retain: true}
	broker.Publish(t, retained)
	awaitAcknowledged(t, broker, 1)
	feed.Stop()
	broker.HangUp()

	ingesttest.Run(t, ingesttest.Config(t, fmt.Sprintf(topics, broker.URL, numbers)), intake)
	broker.Publish(t, retained)
	retained.Payload = []byte("2")
	broker.Publish(t, retained)
	awaitAcknowledged(t, broker, 3)
	ingesttest.Equal(t, ingesttest.Read(t, intake.Spool).Samples, "T1 east 1", "T1 east 2")
	ingesttest.Equal(t, broker.Filters(), "number/+/+")
}

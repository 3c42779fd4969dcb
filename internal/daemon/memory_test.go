package daemon_test

import (
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ingestd/ingestd/internal/daemon/daemontest"
)

func TestTopicsThatKafkaRefusesGiveUpTheirMemoryToOthers(t *testing.T) {
	t.Parallel()
	const stalled = 4
	config := "limits: {memory: 128MiB}\ntopics:\n  m.d.good: {class: measurement, key: k, partitions: 1, fields: {value: {type: int64}}}\n"
	for n := range stalled {
		config += fmt.Sprintf("  m.d.s%d: {class: measurement, key: k, partitions: 1, fields: {value: {type: string}}}\n", n)
	}
	r := daemontest.Start(t, config)
	var refusing atomic.Bool
	var refusals atomic.Int64
	refusing.Store(true)
	r.Broker.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		r.Broker.KeepControl()
		topic := request.(*kmsg.ProduceRequest).Topics[0]
		if len(topic.Partitions[0].Records) < 30<<10 || !refusing.Load() { // only the stalled topics have large batches
			return nil, nil, false
		}
		refusals.Add(1)
		response := request.ResponseKind().(*kmsg.ProduceResponse)
		response.Topics = []kmsg.ProduceResponseTopic{
			{Topic: topic.Topic, TopicID: topic.TopicID, Partitions: []kmsg.ProduceResponseTopicPartition{{ErrorCode: kerr.NotEnoughReplicas.Code}}},
		}
		return response, nil, true
	})
	noise := make([]byte, 32<<10)
	for n := range stalled {
		var lines []byte
		for at := range 40 {
			_, _ = rand.Read(noise) // it never fails
			lines = fmt.Appendf(lines, "m.d.s%d,k=a value=\"%x\" %d\n", n, noise, at)
		}
		r.Write(string(lines))
	}
	r.Eventually("Kafka has refused some rounds", func() bool { return refusals.Load() > 10 })
	// If each sample had to wait for the stalled rounds to time out, they would not all come within the rig's patience.
	for n := range 10 {
		r.Write(daemontest.Lines("m.d.good", n, n+1))
		r.Eventually("the sample is in Kafka", func() bool { return r.Metric(`ingestd_samples_published_total{topic="m.d.good"}`) > float64(n) })
		if r.Problem("no confirmation from Kafka") != "" && r.Metric(`ingestd_memory_waiting{use="publishing"}`) > 0 {
			t.Fatal("a refused round kept its memory until it timed out, while others waited")
		}
	}
	refusing.Store(false)
	r.Flush()
	for n := range stalled {
		if got := len(r.Column(fmt.Sprint("m.d.s", n), "time")); got != 40 {
			t.Errorf("topic %d has %d samples", n, got)
		}
	}
}

func TestAFlushFailsWhileAFeedCannotReadItsInput(t *testing.T) {
	t.Parallel()
	r := daemontest.Start(t, "limits: {memory: 128MiB}\n"+daemontest.Config)
	var idle []net.Conn
	for range 700 {
		idle = append(idle, r.Dial("lines"))
	}
	r.Eventually("a flush says that connections wait for memory", func() bool {
		return strings.Contains(r.Try(http.MethodPost, "/v1/flush", "").Body, "the feed lines still has input")
	})
	for _, conn := range idle {
		conn.Close()
	}
	r.Eventually("a flush succeeds", func() bool { return r.Try(http.MethodPost, "/v1/flush", "").Status == http.StatusNoContent })
}

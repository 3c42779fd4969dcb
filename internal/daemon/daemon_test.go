package daemon

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/config"
	"github.com/ingestd/ingestd/internal/kafka/record"
)

// These tests run a whole daemon in the test's process, where the race detector
// and the leak check can see it, and where the broker can be told to misbehave.
func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const testConfig = `
http: {listen: "127.0.0.1:0"}
kafka: {brokers: [%s]}
spool: {max_size: 256MiB, grace: 1s}
batch: {linger: 2ms}
topics:
  m.d.coils: {class: measurement, key: k, aliases: [coils], partitions: 1, tier_after: 1s, fields: {value: {type: int64}}}
  m.d.counts: {class: measurement, key: k, counts: {type: int16}}
  m.d.plug: {class: state, key: k, aliases: [plug], partitions: 1, tier_after: 1h, fields: {value: {type: int64}}}
feeds:
  lines: {type: line_protocol, listen: "tcp://127.0.0.1:0"}
  adc: {type: frames, listen: "tcp://127.0.0.1:0", topic: m.d.counts, sample: int16le, rate: 44100, channels: [{key: a}, {key: b}]}
`

type rig struct {
	*Daemon
	t      *testing.T
	broker *kfake.Cluster
	client http.Client
}

func newBroker(t *testing.T) *kfake.Cluster {
	broker, err := kfake.NewCluster(kfake.NumBrokers(1))
	testenv.Must(t, err)
	t.Cleanup(broker.Close)
	return broker
}

func newRig(t *testing.T) *rig { return startRig(t, newBroker(t), testConfig) }

// startRig takes a config with a %s for the broker's address.
func startRig(t *testing.T, broker *kfake.Cluster, text string) *rig {
	file := filepath.Join(t.TempDir(), "c.yaml")
	testenv.Must(t, os.WriteFile(file, fmt.Appendf(nil, text, broker.ListenAddrs()[0]), 0o600))
	c, err := config.Load(file)
	testenv.Must(t, err)
	d, err := Start(t.Context(), c)
	testenv.Must(t, err)
	r := &rig{Daemon: d, t: t, broker: broker, client: http.Client{Transport: &http.Transport{}}}
	t.Cleanup(func() {
		r.client.CloseIdleConnections()
		testenv.Must(t, d.Stop())
	})
	return r
}

func (r *rig) call(method, path, body string) string {
	request, _ := http.NewRequestWithContext(r.t.Context(), method, r.URL()+path, strings.NewReader(body))
	response, err := r.client.Do(request)
	if err != nil {
		r.t.Error(err)
		return ""
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode/100 != 2 {
		r.t.Errorf("%s %s: %s %s %v", method, path, response.Status, answer, err)
	}
	return string(answer)
}

func (r *rig) stream(feed string, parts func(part int) []byte) {
	conn, err := new(net.Dialer).DialContext(r.t.Context(), "tcp", r.FeedAddress(feed))
	if err != nil {
		r.t.Error(err)
		return
	}
	defer conn.Close()
	for part := range 100 {
		if _, err := conn.Write(parts(part)); err != nil {
			r.t.Error(err)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func lines(topic string, from, to int) string {
	var all strings.Builder
	for n := from; n < to; n++ {
		fmt.Fprintf(&all, "%s,k=a value=%d %d\n", topic, n, n)
	}
	return all.String()
}

func (r *rig) expectValues(topic string, count int) {
	r.t.Helper()
	rows := strings.Split(strings.TrimSpace(r.call("GET", "/v1/samples/"+topic, "")), "\n")[1:]
	if len(rows) != count {
		r.t.Fatalf("%s has %d samples, want %d", topic, len(rows), count)
	}
	for n, row := range rows {
		if strings.Split(row, ",")[3] != strconv.Itoa(n) {
			r.t.Fatalf("sample %d of %s is %s", n, topic, row)
		}
	}
}

func TestEverythingAtOnce(t *testing.T) {
	r := newRig(t)
	var users sync.WaitGroup
	users.Go(func() {
		r.stream("lines", func(part int) []byte { return []byte(lines("coils", 10*part, 10*part+10) + "bad\n") })
	})
	for range 2 {
		users.Go(func() { r.stream("adc", func(int) []byte { return make([]byte, 402) }) })
	}
	users.Go(func() {
		for n := range 100 {
			r.call("POST", "/write", lines("plug", n, n+1))
		}
	})
	users.Go(func() {
		for n := range 5 {
			r.call("PUT", fmt.Sprint("/v1/shots/m/", n), `{"start": "now"}`)
			r.Reload(t.Context())
			r.call("POST", "/v1/flush", "")
		}
	})
	users.Go(func() {
		for range 5 {
			for _, path := range []string{"/v1/samples/coils", "/v1/state/plug", "/v1/status", "/metrics", "/v1/dlq/unrouted", "/v1/shots/m"} {
				r.call("GET", path, "")
			}
		}
	})
	users.Wait()
	r.call("POST", "/v1/flush", "")
	r.expectValues("coils", 1000)
	r.expectValues("plug", 100)
	if rows := strings.Count(r.call("GET", "/v1/samples/m.d.counts", ""), "\n") - 1; rows != 2*100*402/2 {
		t.Errorf("%d counts came back", rows)
	}
}

// refuse has the broker turn down some produce requests, counted from 1, and take the others.
func (r *rig) refuse(refused ...int64) (requests *atomic.Int64) {
	requests = new(atomic.Int64)
	r.broker.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		r.broker.KeepControl()
		if !slices.Contains(refused, requests.Add(1)) {
			return nil, nil, false
		}
		response := request.ResponseKind().(*kmsg.ProduceResponse)
		for _, topic := range request.(*kmsg.ProduceRequest).Topics {
			answer := kmsg.ProduceResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID}
			for _, partition := range topic.Partitions {
				answer.Partitions = append(answer.Partitions,
					kmsg.ProduceResponseTopicPartition{Partition: partition.Partition, ErrorCode: kerr.InvalidRecord.Code})
			}
			response.Topics = append(response.Topics, answer)
		}
		return response, nil, true
	})
	return requests
}

func TestABatchRefusedInTheMiddleIsSentAgainInOrder(t *testing.T) {
	for topic, count := range map[string]int{"coils": 250_000, "plug": 12_000} {
		t.Run(topic, func(t *testing.T) {
			r := newRig(t)
			requests := r.refuse(2, 4)
			r.call("POST", "/write", lines(topic, 0, count))
			r.call("POST", "/v1/flush", "")
			r.expectValues(topic, count)

			partitions, err := r.cluster.Partitions(t.Context(), "m.d."+topic)
			testenv.Must(t, err)
			next := uint64(0)
			_, err = r.cluster.Scan(t.Context(), &partitions[0], 0, func(found *kgo.Record) error {
				stamp, err := record.ReadStamp(found)
				if stamp.Numbers.From > next {
					t.Errorf("sample %d reached Kafka before sample %d", stamp.Numbers.From, next)
				}
				next = max(next, stamp.Numbers.To)
				return err
			})
			testenv.Must(t, err)
			if letters := r.call("GET", "/v1/dlq/"+topic, ""); requests.Load() < 5 || !strings.Contains(letters, `"reasons":[]`) {
				t.Errorf("after %d requests, the dead letters are %s", requests.Load(), letters)
			}
		})
	}
}

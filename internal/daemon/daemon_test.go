package daemon_test

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/daemon/daemontest"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/record"
)

// These tests run a whole daemon in the test's process, where the race detector
// and the leak check can see it, and where the broker can be told to misbehave.
func TestMain(m *testing.M) {
	daemontest.RunManyAtOnce()
	goleak.VerifyTestMain(m)
}

const withDigitizer = daemontest.Config + `
  adc: {type: frames, listen: "tcp://127.0.0.1:0", topic: m.d.counts, sample: int16le, rate: 44100, channels: [{key: a}, {key: b}]}
`

func stream(t *testing.T, conn net.Conn, parts func(part int) []byte) {
	defer conn.Close()
	for part := range 100 {
		if _, err := conn.Write(parts(part)); err != nil {
			t.Error(err)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func TestEverythingAtOnce(t *testing.T) {
	t.Parallel()
	r := daemontest.Start(t, strings.Replace(withDigitizer, "partitions: 2", "partitions: 1, tier_after: 1s", 1))
	var users sync.WaitGroup
	users.Go(func() {
		stream(t, r.Dial("lines"), func(part int) []byte { return []byte(daemontest.Lines("coils", 10*part, 10*part+10) + "bad\n") })
	})
	for range 2 {
		users.Go(func() { stream(t, r.Dial("adc"), func(int) []byte { return make([]byte, 402) }) })
	}
	users.Go(func() {
		for n := range 100 {
			r.Call("POST", "/write", daemontest.Lines("plug", n, n+1))
		}
	})
	users.Go(func() {
		for n := range 5 {
			r.Call("PUT", fmt.Sprint("/v1/shots/m/", n), `{"start": "now"}`)
			r.Reload(t.Context())
			r.Call("POST", "/v1/flush", "")
		}
	})
	users.Go(func() {
		for range 5 {
			for _, path := range []string{"/v1/samples/coils", "/v1/state/plug", "/v1/status", "/metrics", "/v1/dlq/unrouted", "/v1/shots/m"} {
				r.Call("GET", path, "")
			}
		}
	})
	users.Wait()
	r.Call("POST", "/v1/flush", "")
	r.ExpectValues("coils", 0, 1000)
	r.ExpectValues("plug", 0, 100)
	if rows := strings.Count(r.Call("GET", "/v1/samples/m.d.counts", ""), "\n") - 1; rows != 2*100*402/2 {
		t.Errorf("%d counts came back", rows)
	}
}

// refuse has the broker turn down some produce requests, counted from 1, and take the others.
func refuse(r *daemontest.Rig, refused ...int64) (requests *atomic.Int64) {
	requests = new(atomic.Int64)
	r.Broker.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		r.Broker.KeepControl()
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
	t.Parallel()
	for topic, count := range map[string]int{"coils": 250_000, "plug": 12_000} {
		t.Run(topic, func(t *testing.T) {
			r := daemontest.Start(t, strings.Replace(withDigitizer, "partitions: 2", "partitions: 1, tier_after: 1s", 1))
			requests := refuse(r, 2, 4)
			r.Call("POST", "/write", daemontest.Lines(topic, 0, count))
			r.Call("POST", "/v1/flush", "")
			r.ExpectValues(topic, 0, count)

			cluster, err := kafka.Connect(kafka.Options{Brokers: r.Brokers()})
			testenv.Must(t, err)
			defer cluster.Close()
			partitions, err := cluster.Partitions(t.Context(), "m.d."+topic)
			testenv.Must(t, err)
			next := uint64(0)
			_, err = cluster.Scan(t.Context(), &partitions[0], 0, func(found *kgo.Record) error {
				stamp, err := record.ReadStamp(found)
				if stamp.Numbers.From > next {
					t.Errorf("sample %d reached Kafka before sample %d", stamp.Numbers.From, next)
				}
				next = max(next, stamp.Numbers.To)
				return err
			})
			testenv.Must(t, err)
			if letters := r.Call("GET", "/v1/dlq/"+topic, ""); requests.Load() < 5 || !strings.Contains(letters, `"reasons":[]`) {
				t.Errorf("after %d requests, the dead letters are %s", requests.Load(), letters)
			}
		})
	}
}

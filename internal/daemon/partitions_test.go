package daemon_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/daemon/daemontest"
	"github.com/ingestd/ingestd/internal/kafka"
)

const twoPartitions = "spool: {max_size: 256MiB}\ntopics: {m.d.coils: {class: measurement, key: k, aliases: [coils], partitions: 2, fields: {value: {type: int64}}}}\n"

func keyInPartition(partition int32) string {
	for i := 0; ; i++ {
		if key := fmt.Sprint("k", i); kafka.PartitionOf(key, 2) == partition {
			return key
		}
	}
}

func takePartitionAway(b *daemontest.Broker, topic string, partition int32) *kfake.FaultHandle {
	return b.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.ListOffsets, kmsg.Produce, kmsg.Fetch}, Topic: topic, Partitions: []int32{partition}, Err: kerr.LeaderNotAvailable, Count: -1})
}

func TestAFlushTiersThePartitionsThatAreThere(t *testing.T) {
	t.Parallel()
	r := daemontest.Start(t, twoPartitions)
	r.Flush()
	away := takePartitionAway(r.Broker, "m.d.coils", 1)
	r.Write(fmt.Sprintf("coils,k=%s value=1 1\ncoils,k=%s value=2 1", keyInPartition(1), keyInPartition(0)))
	if answer := r.Try("POST", "/v1/flush", ""); !strings.Contains(answer.Body, "a part of the topic waits") {
		t.Errorf("the flush gives %d %s", answer.Status, answer.Body)
	}
	if tiered := r.Metric(`ingestd_samples_tiered_total{topic="m.d.coils"}`); tiered != 1 {
		t.Errorf("%v samples are tiered", tiered)
	}
	away.Remove()
	r.AwaitPublished()
	if got := r.Column("coils", "value"); len(got) != 2 {
		t.Errorf("the samples are %v", got)
	}
}

func TestAPartitionThatWasNeverSeenFailsAReadWhileKafkaIsAway(t *testing.T) {
	t.Parallel()
	writer := daemontest.Start(t, "services: [ingest]\n"+twoPartitions)
	writer.Write("coils,k=" + keyInPartition(1) + " value=1 1")
	writer.AwaitPublished()
	writer.Stop()
	takePartitionAway(writer.Broker, "m.d.coils", 1)
	r := daemontest.StartOn(t, writer.Broker, twoPartitions)
	for range 2 {
		if answer := r.Try("GET", "/v1/samples/coils", ""); answer.Status != http.StatusServiceUnavailable {
			t.Errorf("the read gives %d %s", answer.Status, answer.Body)
		}
		r.Broker.Stop()
	}
}

func TestAPartitionThatIsAwayHoldsUpNoOtherOfASubscription(t *testing.T) {
	t.Parallel()
	var delivered atomic.Int64
	endpoint := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { delivered.Add(1) }))
	defer endpoint.Close()
	r := daemontest.Start(t, fmt.Sprintf("topics: {a.e: {class: event, partitions: 2}}\nsubscriptions: {hook: {pattern: 'a.*', url: %q}}\n", endpoint.URL))
	for count := int64(1); count <= 2; count++ {
		r.Call("POST", "/v1/events", "", "ce-specversion", "1.0", "ce-source", "t", "ce-id", fmt.Sprint(count), "ce-type", "a.e", "ce-subject", keyInPartition(1))
		r.Eventually("the event is delivered", func() bool { return delivered.Load() == count })
		takePartitionAway(r.Broker, "a.e", 0)
	}
}

func TestTheEndOfATransactionIsTieredPast(t *testing.T) {
	t.Parallel()
	r := daemontest.Start(t, twoPartitions)
	r.Flush()
	other, err := kgo.NewClient(kgo.SeedBrokers(r.Broker.Address()), kgo.TransactionalID("other"), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	testenv.Must(t, err)
	defer other.Close()
	testenv.Must(t, other.BeginTransaction())
	testenv.Must(t, other.ProduceSync(t.Context(), &kgo.Record{Topic: "m.d.coils", Value: []byte("{}")}).FirstErr())
	if answer := r.Try("GET", "/v1/samples/coils", ""); !strings.Contains(answer.Body, "transaction open") {
		t.Errorf("the read gives %d %s", answer.Status, answer.Body)
	}
	testenv.Must(t, other.EndTransaction(t.Context(), kgo.TryAbort))
	r.Eventually("no record waits", func() bool {
		r.Flush()
		return r.Metric(`ingestd_tiering_lag_records{topic="m.d.coils"}`) == 0
	})
	if listed := r.Command("dlq", "list", "coils"); strings.Contains(listed.Stdout, "foreign") {
		t.Errorf("the aborted record is a dead letter: %s", listed.Stdout)
	}
}

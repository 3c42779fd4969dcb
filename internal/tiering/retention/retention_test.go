package retention_test

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/daemon/daemontest"
	"github.com/ingestd/ingestd/internal/kafka"
)

// A sweep comes to the topics in this order, so a cut of the last shows that it has seen the others.
const config = `
spool: {max_size: 256MiB, grace: 1s}
batch: {linger: 2ms}
topics:
  m.d.coils: {class: measurement, key: k, aliases: [coils], partitions: 1, fields: {value: {type: int64}}}
  m.d.now: {class: state, key: k, aliases: [now], partitions: 1, fields: {value: {type: int64}}}
  m.d.plug: {class: state, key: k, aliases: [plug], partitions: 1, tier_after: 1h, fields: {value: {type: int64}}}
  m.d.short: {class: measurement, key: k, aliases: [short], partitions: 1, retention: 3s, tier_after: 1s, fields: {value: {type: int64}}}
`

// manyUpdates is more than a state partition may have beyond its keys.
const manyUpdates = 5100

func newRig(t *testing.T) *daemontest.Rig {
	t.Parallel()
	return daemontest.New(t, daemontest.NewEmbeddedBroker(t), config)
}

// kept returns how many records Kafka has of a topic.
func kept(r *daemontest.Rig, topic string) int64 {
	cluster, err := kafka.Connect(kafka.Options{Brokers: []string{r.Broker.Address()}})
	testenv.Must(r.T, err)
	defer cluster.Close()
	partitions, err := cluster.Partitions(r.T.Context(), topic)
	testenv.Must(r.T, err)
	return partitions[0].End - partitions[0].Start
}

// writeRecords writes the samples from one number up to another, each as a record of its own.
func writeRecords(r *daemontest.Rig, topic string, from, to int) {
	for n := from; n < to; n++ {
		r.Write(daemontest.Lines(topic, n, n+1))
	}
	r.AwaitPublished()
}

// awaitSweep returns once a sweep has seen all that was written before.
func awaitSweep(r *daemontest.Rig) {
	writeRecords(r, "short", 0, 3)
	r.Eventually("the expiry of tiered records", func() bool { return kept(r, "m.d.short") == 1 })
}

func TestTieredRecordsGoAfterTheirRetention(t *testing.T) {
	r := newRig(t)
	r.Start()
	writeRecords(r, "coils", 0, 3)
	r.Flush()
	awaitSweep(r)
	if records := kept(r, "m.d.coils"); records != 3 {
		t.Errorf("%d records are left of 3 whose retention has not ended", records)
	}
	r.ExpectValues("short", 0, 3)
	r.AwaitWell()
}

// withSmallBroker limits the broker to the size of about thirty short records.
func withSmallBroker(r *daemontest.Rig, more string) {
	text, err := os.ReadFile(r.Path("ingestd.yaml"))
	testenv.Must(r.T, err)
	small := strings.Replace(string(text), "kafka: {", "kafka: {embedded: {max_size: 16KiB}, ", 1)
	testenv.Must(r.T, os.WriteFile(r.Path("ingestd.yaml"), []byte(small+more), 0o600))
}

func TestABrokerThatFillsIsTieredEarlyAndCut(t *testing.T) {
	r := newRig(t)
	withSmallBroker(r, "")
	r.Start()
	for n := range 200 {
		writeRecords(r, "coils", n, n+1)
	}
	r.Eventually("a short log", func() bool { return kept(r, "m.d.coils") < 50 })
	r.ExpectValues("coils", 0, 200)
	r.AwaitWell()
}

func TestABrokerThatIsTooLargeLosesNothingThatIsNotTiered(t *testing.T) {
	r := newRig(t)
	withSmallBroker(r, "services: [ingest, serve]\n")
	r.Start()
	for n := range 200 {
		writeRecords(r, "coils", n, n+1)
	}
	r.AwaitProblem("kafka.embedded.max_size")
	if records := kept(r, "m.d.coils"); records != 200 {
		t.Errorf("%d records are left, want the 200 that are not tiered", records)
	}
	r.ExpectValues("coils", 0, 200)
}

func TestOldStateGoesOnceItsHistoryIsTieredAndEveryKeyStays(t *testing.T) {
	r := newRig(t)
	r.Start()
	r.Write("plug,k=quiet value=-1 1\n" + daemontest.Lines("plug", 0, manyUpdates))
	r.AwaitPublished()
	awaitSweep(r)
	if records := kept(r, "m.d.plug"); records <= manyUpdates {
		t.Errorf("only %d records are left, and none is tiered", records)
	}
	r.Flush()
	r.Eventually("a short log", func() bool { return kept(r, "m.d.plug") < 10 })
	r.Restart()
	r.Flush()
	r.ExpectValues("plug?key=a", 0, manyUpdates)
	r.ExpectValues("plug?key=quiet", -1, 0)
	if state := r.Call(http.MethodGet, "/v1/state/plug/quiet", ""); !strings.Contains(state, `"value":-1`) {
		t.Errorf("the quiet key has the state %s", state)
	}
	r.AwaitWell()
}

func TestATombstoneStaysUntilItsDeletionIsSaved(t *testing.T) {
	r := newRig(t)
	r.Start()
	r.Write("now,k=gone value=1 1")
	r.Flush()
	r.Restart()
	r.Call(http.MethodDelete, "/v1/state/now/gone", "")
	r.Write(daemontest.Lines("now", 0, manyUpdates))
	r.AwaitPublished()
	r.Eventually("a short log", func() bool { return kept(r, "m.d.now") < 10 })

	r.Broker.Stop() // so that the daemon saves nothing when it stops
	r.AwaitProblem("kafka")
	r.Stop()
	r.ForgetSpool()
	r.Broker.Start()
	r.Start()
	r.Refused(http.MethodGet, "/v1/state/now/gone", "", http.StatusNotFound, "has no key")
	if state := r.Call(http.MethodGet, "/v1/state/now/a", ""); !strings.Contains(state, `"value":5099`) {
		t.Errorf("the busy key has the state %s", state)
	}
	r.Flush()
	r.AwaitWell()
}

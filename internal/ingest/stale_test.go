package ingest_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/ingest/ingesttest"
	"github.com/ingestd/ingestd/internal/ingest/linefeed"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/topology"
)

const stateTopics = `
topics:
  m.d.now: {class: state, key: k, aliases: [now], fields: {a: {type: int64}, b: {type: int64}}}
  m.d.kept: {class: state, key: k, aliases: [kept], tier_after: 1h, fields: {a: {type: int64}}}
`

// post writes lines as one request, and returns the number and the reason of each line that was refused.
func post(t *testing.T, intake *ingest.Intake, lines ...string) (refused []string) {
	t.Helper()
	batch := intake.NewBatch(record.Origin{Format: record.LineProtocolFormat})
	testenv.Must(t, linefeed.ReadBody(t.Context(), batch, []byte(strings.Join(lines, "\n")), time.Now()))
	testenv.Must(t, batch.Commit(t.Context()))
	for _, refusal := range batch.Refusals {
		refused = append(refused, fmt.Sprint(refusal.Item, " ", refusal.Reason))
	}
	return refused
}

func TestAnUpdateThatCouldNeverBeReadIsRefused(t *testing.T) {
	t.Parallel()
	intake := ingesttest.Live(t, ingesttest.Config(t, stateTopics))
	ingesttest.Equal(t, post(t, intake, "now,k=x a=1 100", "now,k=x a=2 99", "now,k=y a=3 50"), "2 stale")
	// A tie, a field with no value yet, and one newer field among older ones are all read back.
	ingesttest.Equal(t, post(t, intake, "now,k=x a=4 99", "now,k=x a=5 100", "now,k=x b=6 10", "now,k=x a=7,b=7 20", "now,k=x a=8,b=8 19"), "1 stale", "5 stale")
	found := ingesttest.Read(t, intake.Spool)
	ingesttest.Equal(t, found.Samples, "x 1", "y 3", "x 5", "x 6", "x 7 7")
	ingesttest.Equal(t, found.Letters, "stale now,k=x a=2 99", "stale now,k=x a=4 99", "stale now,k=x a=8,b=8 19")
}

func TestATopicWithHistoryTakesOlderUpdates(t *testing.T) {
	t.Parallel()
	intake := ingesttest.Live(t, ingesttest.Config(t, stateTopics))
	ingesttest.Equal(t, post(t, intake, "kept,k=x a=1 100", "kept,k=x a=2 99"))
	ingesttest.Equal(t, post(t, intake, "kept,k=x a=3 98"))
	ingesttest.Equal(t, ingesttest.Read(t, intake.Spool).Samples, "x 1", "x 2", "x 3")
}

func TestTheStateTableCountsUntilTheKeyIsDeleted(t *testing.T) {
	t.Parallel()
	c := ingesttest.Config(t, stateTopics)
	intake, topic := ingesttest.Live(t, c), c.Rules.Topology.Lookup("now")
	earlier := topology.Schema{Key: "k", Fields: []topology.Field{topic.Fields[0], {Name: "b", Type: topology.String}}}
	intake.CurrentState = func(*topology.Topic, string) (*record.State, bool) {
		return &record.State{Schema: &earlier, Times: map[string]int64{"a": 100, "b": 100}}, true
	}
	ingesttest.Equal(t, post(t, intake, "now,k=x a=1 99", "now,k=x b=2 1"), "1 stale") // b has another type now, and starts afresh
	ingesttest.Equal(t, post(t, intake, "now,k=x a=3 99"), "1 stale")
	testenv.Must(t, intake.DeleteKey(t.Context(), topic, "x"))
	ingesttest.Equal(t, post(t, intake, "now,k=x a=4 5", "now,k=x a=5 4"), "2 stale")
}

func TestAnUpdateThatWasNotWrittenMakesNoOtherStale(t *testing.T) {
	t.Parallel()
	intake := ingesttest.Live(t, ingesttest.Config(t, stateTopics))
	abandoned := intake.NewBatch(record.Origin{})
	testenv.Must(t, linefeed.ReadBody(t.Context(), abandoned, []byte("now,k=x a=1 100"), time.Now()))
	ingesttest.Equal(t, post(t, intake, "now,k=x a=2 50"))
}

func TestUpdatesThatWaitInTheSpoolCountAfterARestart(t *testing.T) {
	t.Parallel()
	c := ingesttest.Config(t, stateTopics)
	first := ingesttest.Live(t, c)
	post(t, first, "now,k=x a=1 100", "now,k=y a=1 100")
	testenv.Must(t, first.DeleteKey(t.Context(), c.Rules.Topology.Lookup("now"), "y"))

	second := &ingest.Intake{Rules: first.Rules, Spool: first.Spool, Letters: first.Letters, Timeline: first.Timeline, Metrics: first.Metrics}
	testenv.Must(t, second.RecallUpdates())
	ingesttest.Equal(t, post(t, second, "now,k=x a=2 99", "now,k=y a=2 99"), "1 stale")
}

package state_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/archive/loss"
	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/daemon/daemontest"
	"github.com/ingestd/ingestd/internal/kafka"
)

// The topic plug keeps its history, and now has only the current state.
const config = `
spool: {max_size: 256MiB, grace: 1s}
batch: {linger: 2ms}
topics:
  m.d.plug: {class: state, key: k, aliases: [plug], partitions: 1, tier_after: 1h, fields: {a: {type: int64}, b: {type: int64}}}
  m.d.now: {class: state, key: k, aliases: [now], partitions: 1, fields: {a: {type: int64}, b: {type: int64}}}
`

// rig is a whole daemon, with helpers for state.
type rig struct{ *daemontest.Rig }

func start(t *testing.T) rig {
	t.Parallel()
	return rig{daemontest.Start(t, config)}
}

// onBothTopics runs a test for a topic with history and for one without.
func onBothTopics(t *testing.T, test func(r rig, topic string)) {
	t.Parallel()
	for _, topic := range []string{"plug", "now"} {
		t.Run(topic, func(t *testing.T) { test(start(t), topic) })
	}
}

// update writes lines of line protocol that lack their start, such as "x a=1 5" for the key x.
func (r rig) update(topic string, lines ...string) {
	r.T.Helper()
	r.Write(topic + ",k=" + strings.Join(lines, "\n"+topic+",k="))
}

func (r rig) remove(topic, key string) {
	r.T.Helper()
	r.Call(http.MethodDelete, "/v1/state/"+topic+"/"+key, "")
}

// summary words the JSON of some states in short, such as "x a=1 b=2; y a=3".
func summary(states ...map[string]any) string {
	var keys []string
	for _, state := range states {
		text := fmt.Sprint(state["k"])
		for _, field := range []string{"a", "b"} {
			if value, known := state[field]; known {
				text += fmt.Sprintf(" %s=%v", field, value)
			}
		}
		keys = append(keys, text)
	}
	return strings.Join(keys, "; ")
}

// expectState reads the state of a topic, with a path such as "plug?allow_partial=true".
func (r rig) expectState(path, want string) {
	r.T.Helper()
	var states []map[string]any
	r.Get("/v1/state/"+path, &states)
	if got := summary(states...); got != want {
		r.T.Fatalf("the state of %s is %q, want %q", path, got, want)
	}
}

// awaitState is expectState for a daemon that may still be finding its way after a fault. No answer may be wrong meanwhile.
func (r rig) awaitState(path, want string) {
	r.T.Helper()
	r.awaitAnswer(path)
	r.expectState(path, want)
}

// awaitAnswer waits until a read of state is no longer refused.
func (r rig) awaitAnswer(path string) {
	r.T.Helper()
	r.Eventually("the state of "+path, func() bool { return r.Try(http.MethodGet, "/v1/state/"+path, "").Status == http.StatusOK })
}

// awaitRefusal waits until a read of state fails with some text. It may not succeed meanwhile.
func (r rig) awaitRefusal(path, text string) {
	r.T.Helper()
	r.Eventually("a refusal with "+text, func() bool {
		answer := r.Try(http.MethodGet, "/v1/state/"+path, "")
		if !strings.Contains(answer.Body, "allow") || answer.Status < http.StatusBadRequest {
			r.T.Fatalf("the state of %s gave %d %s, want it to be incomplete", path, answer.Status, answer.Body)
		}
		return strings.Contains(answer.Body, text)
	})
}

func (r rig) expectHistory(column, want string) {
	r.T.Helper()
	if got := strings.Join(r.Column("plug", column), ","); got != want {
		r.T.Fatalf("the history of plug has %s = %s, want %s", column, got, want)
	}
}

func (r rig) gaps() (gaps []loss.Gap) {
	r.T.Helper()
	r.Get("/v1/gaps", &gaps)
	return gaps
}

// expectWhole checks that nothing is missing once all is tiered and saved.
func (r rig) expectWhole() {
	r.T.Helper()
	r.Flush()
	if gaps := r.gaps(); len(gaps) > 0 {
		r.T.Fatalf("there are gaps: %+v", gaps)
	}
	r.AwaitWell()
}

// records returns all that Kafka has of a topic, or nothing if it lacks the topic.
func (r rig) records(topic string) (records []*kgo.Record) {
	r.T.Helper()
	cluster, err := kafka.Connect(kafka.Options{Brokers: []string{r.Broker.Address()}})
	testenv.Must(r.T, err)
	defer cluster.Close()
	partitions, err := cluster.Partitions(r.T.Context(), topic)
	if kafka.Absent(err) {
		return nil
	}
	testenv.Must(r.T, err)
	for i := range partitions {
		_, err := cluster.Scan(r.T.Context(), &partitions[i], partitions[i].Start, func(found *kgo.Record) error {
			kept := &kgo.Record{Topic: topic, Key: slices.Clone(found.Key), Value: slices.Clone(found.Value)}
			for _, header := range found.Headers {
				kept.Headers = append(kept.Headers, kgo.RecordHeader{Key: strings.Clone(header.Key), Value: slices.Clone(header.Value)})
			}
			records = append(records, kept)
			return nil
		})
		testenv.Must(r.T, err)
	}
	return records
}

// awaitConsumed waits until a Kafka consumer that keeps each key's last record has some state.
func (r rig) awaitConsumed(topic, want string) {
	r.T.Helper()
	r.Eventually("a consumer of "+topic+" to have "+want, func() bool {
		var states []map[string]any
		for _, found := range r.records(topic) {
			states = slices.DeleteFunc(states, func(state map[string]any) bool { return state["k"] == string(found.Key) })
			if state := map[string]any{}; json.Unmarshal(found.Value, &state) == nil {
				states = append(states, state)
			}
		}
		slices.SortFunc(states, func(a, b map[string]any) int { return strings.Compare(fmt.Sprint(a["k"]), fmt.Sprint(b["k"])) })
		return summary(states...) == want
	})
}

// produce writes records as another program would.
func (r rig) produce(records ...*kgo.Record) {
	r.T.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(r.Broker.Address()), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	testenv.Must(r.T, err)
	defer client.Close()
	testenv.Must(r.T, client.ProduceSync(r.T.Context(), records...).FirstErr())
}

// save flushes, and restarts the daemon so that no save is still under way when the next update comes.
func (r rig) save() {
	r.T.Helper()
	r.Flush()
	r.Restart()
}

// stopUnsaved stops the daemon while Kafka is away, so that it saves no state, and ends the spool's grace.
func (r rig) stopUnsaved() {
	r.T.Helper()
	r.AwaitPublished()
	r.Broker.Stop()
	r.AwaitProblem("kafka")
	r.Stop()
	r.ForgetSpool()
}

// newHost returns a daemon on an empty cluster that has nothing but a copy of this one's cold store. It has not started.
func (r rig) newHost() rig {
	r.T.Helper()
	host := daemontest.New(r.T, daemontest.NewBroker(r.T), config)
	testenv.Must(r.T, os.CopyFS(host.Path("data/cold"), os.DirFS(r.Path("data/cold"))))
	return rig{host}
}

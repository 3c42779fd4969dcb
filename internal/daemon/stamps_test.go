package daemon_test

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/daemon/daemontest"
	"github.com/ingestd/ingestd/internal/kafka/record"
)

// forgeries each give a copy of a source's first record a stamp that claims the numbers to come.
var forgeries = map[string]func(*kgo.Record){
	"many samples": func(r *kgo.Record) { setHeaders(r, "ingestd-seq", "1", "ingestd-samples", "999") },
	"covers":       func(r *kgo.Record) { setHeaders(r, "ingestd-seq", "1000", "ingestd-covers", "999") },
	"no proof":     func(r *kgo.Record) { setHeaders(r, "ingestd-seq", "1", "ingestd-proof", "") },
	"no proof, and covers": func(r *kgo.Record) {
		setHeaders(r, "ingestd-seq", "1000", "ingestd-covers", "999", "ingestd-proof", "")
	},
	"a proof of its own": func(r *kgo.Record) {
		stamp, _ := record.ReadStamp(r)
		stamp.Numbers.From, stamp.Numbers.To = 1, 2
		stamp.Proof.Secret++
		for _, header := range stamp.Headers(record.Header(r, record.ContentTypeHeader)) {
			setHeaders(r, header.Key, string(header.Value))
		}
	},
}

// setHeaders takes names and values in turn. An empty value removes its header.
func setHeaders(r *kgo.Record, pairs ...string) {
	for pair := range slices.Chunk(pairs, 2) {
		r.Headers = slices.DeleteFunc(slices.Clone(r.Headers), func(h kgo.RecordHeader) bool { return h.Key == pair[0] })
		if pair[1] != "" {
			r.Headers = append(r.Headers, kgo.RecordHeader{Key: pair[0], Value: []byte(pair[1])})
		}
	}
}

func TestAFalseStampHidesNoStateAndNoEventOfANewSubscription(t *testing.T) {
	const topics = "topics:\n  a.lost: {class: event, partitions: 1}\n" +
		"  m.d.plug: {class: state, key: k, aliases: [plug], partitions: 1, tier_after: 1h, fields: {value: {type: int64}}}\n" +
		"  m.d.bare: {class: state, key: k, aliases: [bare], partitions: 1, fields: {value: {type: int64}}}\n"
	for name, forge := range forgeries {
		t.Run(name, func(t *testing.T) {
			s := newSubscriber(t)
			s.Configure(topics)
			s.Restart()
			send := func(number int) {
				s.Write(daemontest.Lines("plug", number, number+1) + daemontest.Lines("bare", number, number+1))
				s.emit("a.lost", strconv.Itoa(number))
				s.AwaitPublished()
			}
			send(1)
			s.Flush()
			s.Configure(topics + "subscriptions: {hook: {pattern: a.lost, url: " + s.url + "}}")
			s.Reload(t.Context())
			for _, topic := range []string{"m.d.plug", "m.d.bare", "a.lost"} {
				forged := s.Broker.First(topic)
				forge(forged)
				s.Broker.Produce(forged)
			}
			s.AwaitProblem("stamps of m.d.bare")
			send(2)
			send(3)
			s.expect("1", "2", "3")
			for range 2 {
				if got := slices.Compact(s.Column("plug", "value")); !slices.Equal(got, []string{"1", "2", "3"}) {
					t.Errorf("the history is %q", got)
				}
				for _, topic := range []string{"plug", "bare"} {
					if state := s.Call(http.MethodGet, "/v1/state/"+topic+"/a", ""); !strings.Contains(state, `"value":3`) {
						t.Errorf("the state of %s is %s", topic, state)
					}
				}
				s.Flush()
				s.Restart()
			}
		})
	}
}

func TestAFalseStampHidesNoTrueRecord(t *testing.T) {
	const moreTopics = "  m.d.coils: {class: measurement, key: k, aliases: [coils], partitions: 1, fields: {value: {type: int64}}}\n" +
		"  m.proposals: {class: proposal, key: k, partitions: 1}\n  a.lost: {class: event, partitions: 1}\n"
	for name, forge := range forgeries {
		for _, when := range []string{"at once", "after a flush"} {
			t.Run(name+" "+when, func(t *testing.T) {
				s := newSubscriber(t)
				s.Configure("topics:\n" + moreTopics + "subscriptions: {hook: {pattern: 'a.*', url: " + s.url + "}}")
				s.Restart()
				send := func(number int, id string) {
					s.Write(daemontest.Lines("coils", number, number+1))
					s.Call(http.MethodPost, "/v1/proposals/m.proposals/7", `"`+id+`"`)
					s.emit("a.lost", id)
					s.AwaitPublished()
				}
				send(1, "first")
				for _, topic := range []string{"m.d.coils", "m.proposals", "a.lost"} {
					forged := s.Broker.First(topic)
					forge(forged)
					s.Broker.Produce(forged)
				}
				if when == "after a flush" {
					s.Flush()
				}
				send(2, "second")
				send(3, "third")

				for range 2 { // from Kafka, and then from Parquet
					if got := slices.Compact(s.Column("coils", "value")); !slices.Equal(got, []string{"1", "2", "3"}) {
						t.Errorf("the samples are %q", got)
					}
					s.Flush()
				}
				if listed := s.Call(http.MethodGet, "/v1/records/m.proposals", ""); !strings.Contains(listed, "second") || !strings.Contains(listed, "third") {
					t.Errorf("the proposals are %s", listed)
				}
				s.Eventually("the true events", func() bool {
					s.mu.Lock()
					defer s.mu.Unlock()
					return slices.Contains(s.taken, "third")
				})
				if s.AwaitProblem("stamps of m.d.coils"); !slices.Contains(s.taken, "second") {
					t.Errorf("the endpoint took %q", s.taken)
				}
			})
		}
	}
}

package daemon_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ingestd/ingestd/internal/daemon/daemontest"
)

const eventTopics = "topics: {a.stuck: {class: event, partitions: 1}, a.lost: {class: event, partitions: 1}}\n"

// subscriber is an endpoint that takes every event but those that it is told to refuse.
type subscriber struct {
	*daemontest.Rig
	url string

	mu      sync.Mutex
	refused string
	taken   []string
}

func newSubscriber(t *testing.T) *subscriber {
	t.Parallel()
	s := &subscriber{}
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if id := r.Header.Get("ce-id"); id == s.refused {
			w.WriteHeader(http.StatusServiceUnavailable)
		} else {
			s.taken = append(s.taken, id)
		}
	}))
	t.Cleanup(endpoint.Close)
	s.Rig, s.url = daemontest.Start(t, eventTopics), endpoint.URL
	return s
}

func (s *subscriber) subscribe(attempts int) {
	s.Configure(eventTopics + fmt.Sprintf("subscriptions: {hook: {pattern: 'a.*', url: %q, attempts: %d, backoff: 10ms}}", s.url, attempts))
	s.Reload(s.T.Context())
}

func (s *subscriber) refuse(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refused = id
}

func (s *subscriber) emit(topic, id string) {
	s.Call("POST", "/v1/events", "", "ce-specversion", "1.0", "ce-source", "tests", "ce-id", id, "ce-type", topic)
}

func (s *subscriber) expect(ids ...string) {
	s.T.Helper()
	var taken []string
	s.Eventually("deliveries", func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		taken = slices.Clone(s.taken)
		return len(taken) >= len(ids)
	})
	if !slices.Equal(taken, ids) {
		s.T.Fatalf("the endpoint took %q, want %q", taken, ids)
	}
}

func TestASubscriptionStartsAtItsDeclarationAndAStuckTopicHoldsUpNoOther(t *testing.T) {
	s := newSubscriber(t)
	s.emit("a.lost", "before")
	s.Flush()
	s.subscribe(1000)
	s.refuse("stuck")
	s.emit("a.stuck", "stuck")
	s.emit("a.stuck", "behind")
	s.AwaitProblem("subscription hook to a.stuck")
	s.emit("a.lost", "quick")
	s.expect("quick")

	s.refuse("")
	s.expect("quick", "stuck", "behind")
	s.AwaitWell()
}

func TestAReplayGivesAnUndeliveredEventOnlyToItsSubscription(t *testing.T) {
	s := newSubscriber(t)
	s.subscribe(2)
	s.refuse("1")
	s.emit("a.lost", "1")
	s.emit("a.lost", "2")
	s.expect("2")
	s.refuse("")
	s.Flush()
	s.Call("POST", "/v1/dlq/a.lost/replay", "")
	s.expect("2", "1")
	s.Flush()
	if stored := strings.Count(s.Call("GET", "/v1/records/a.lost", ""), "\n"); stored != 2 {
		t.Errorf("the topic has %d events after the replay, want 2", stored)
	}
}

func TestARenamedSubscriptionKeepsItsBacklog(t *testing.T) {
	s := newSubscriber(t)
	s.subscribe(1000)
	s.refuse("owed")
	s.emit("a.stuck", "owed")
	s.AwaitProblem("subscription hook to a.stuck")
	s.Configure(eventTopics + fmt.Sprintf("subscriptions: {renamed: {pattern: 'a.*', url: %q, attempts: 1000, backoff: 10ms}}", s.url))
	s.Reload(t.Context())
	s.refuse("")
	s.expect("owed")
	s.AwaitWell()
}

func TestWhatAnEndedSubscriptionIsOwedBecomesDeadLetters(t *testing.T) {
	for name, after := range map[string]string{
		"removed": "", "narrowed": "subscriptions: {hook: {pattern: a.lost, url: %q}}", "replaced": "subscriptions: {other: {pattern: 'a.*', url: '%s/other'}}",
	} {
		t.Run(name, func(t *testing.T) {
			s := newSubscriber(t)
			s.subscribe(1000)
			s.refuse("owed")
			s.emit("a.stuck", "taken")
			s.emit("a.stuck", "owed")
			s.emit("a.stuck", "behind")
			s.AwaitProblem("subscription hook to a.stuck")
			s.Stop()
			s.Configure(eventTopics + strings.NewReplacer("%q", s.url, "%s", s.url).Replace(after))
			s.Start()
			s.Eventually("the dead letters", func() bool {
				return strings.Contains(s.Call("GET", "/v1/dlq/a.stuck", ""), `"reason":"undeliverable","count":2,`)
			})
			s.expect("taken")
		})
	}
}

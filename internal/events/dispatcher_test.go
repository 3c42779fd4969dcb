package events

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/ingestd/ingestd/internal/base/disk"
	"github.com/ingestd/ingestd/internal/base/health"
	"github.com/ingestd/ingestd/internal/base/jsonfile"
	"github.com/ingestd/ingestd/internal/base/metrics"
	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/topology"
)

// site is a broker with one topic of own events, a dispatcher, and an endpoint that refuses the feeds named in broken.
type site struct {
	*testing.T
	dispatcher   *Dispatcher
	subscription Subscription
	topic        *topology.Topic
	direct       *Direct

	mu       sync.Mutex
	received []string
	broken   string
}

func newSite(t *testing.T) *site {
	t.Parallel()
	topics := topology.New()
	testenv.Must(t, topics.AddOwnEvents("com.lab"))
	s := &site{T: t, topic: topics.Own(topology.FeedLost)}
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, s.topic.Name))
	testenv.Must(t, err)
	t.Cleanup(broker.Close)
	cluster, err := kafka.Connect(kafka.Options{Brokers: broker.ListenAddrs(), Compression: "none"})
	testenv.Must(t, err)
	t.Cleanup(cluster.Close)
	endpoint := httptest.NewServer(s)
	t.Cleanup(endpoint.Close)

	logs, err := spool.Open(spool.Options{FS: disk.OS, Folder: t.TempDir(), MaxSize: 1 << 30, Observer: quiet{}})
	testenv.Must(t, err)
	var syncing sync.WaitGroup
	syncing.Go(func() { _ = logs.Log(topology.DeadLetterName(s.topic.Name)).KeepSynced(t.Context()) })
	m := metrics.New()
	s.direct = &Direct{Cluster: cluster}
	s.subscription = Subscription{Name: "s", Topics: []string{s.topic.Name}, URL: endpoint.URL, Token: "secret", Attempts: 3, Timeout: time.Minute, Backoff: time.Millisecond}
	s.dispatcher = &Dispatcher{
		Cluster: cluster, Bookmarks: jsonfile.Folder(t.TempDir()), Letters: &deadletter.Writer{Spool: logs, Metrics: m},
		Metrics: m, Health: &health.Board{}, KafkaReady: func() bool { return true }, Settle: func(context.Context, string) bool { return true },
	}
	t.Cleanup(func() {
		s.dispatcher.Stop()
		syncing.Wait()
		testenv.Must(t, errors.Join(s.direct.Close(), logs.Close()))
	})
	return s
}

type quiet struct{}

func (quiet) Synced(string, int)                 {}
func (quiet) Damaged(string, int64, bool, error) {}

func (s *site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	feed := r.Header.Get("Ce-Subject")
	s.received = append(s.received, feed)
	if feed == s.broken || r.Header.Get("Authorization") != "Bearer secret" {
		w.WriteHeader(http.StatusBadGateway)
	}
}

func (s *site) refuse(feed string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.broken = feed
}

func (s *site) lose(feeds ...string) {
	for _, feed := range feeds {
		testenv.Must(s, s.direct.Publish(s.Context(), s.topic, OfFeed(feed, io.EOF)))
	}
}

// expect waits for a count of deliveries, and checks every request that the endpoint has had.
func (s *site) expect(delivered float64, requests ...string) {
	s.Helper()
	giveUp := time.Now().Add(time.Minute)
	for metrics.By(s.dispatcher.Metrics.Deliveries, "outcome")["delivered"] < delivered && time.Now().Before(giveUp) {
		time.Sleep(5 * time.Millisecond)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Equal(s.received, requests) {
		s.Fatalf("the endpoint got %q, want %q", s.received, requests)
	}
}

func TestASubscriptionGoesOnWhereItStopped(t *testing.T) {
	s := newSite(t)
	s.dispatcher.Run([]Subscription{s.subscription})
	s.lose("a", "b")
	s.expect(2, "a", "b")
	s.dispatcher.Stop()
	s.lose("c")
	s.dispatcher.Run([]Subscription{s.subscription})
	s.lose("d")
	s.expect(4, "a", "b", "c", "d")
}

func TestAnEventThatCannotBeDeliveredIsSetAsideAndCanBeOfferedAgain(t *testing.T) {
	s := newSite(t)
	s.refuse("a")
	s.dispatcher.Run([]Subscription{s.subscription})
	s.lose("a", "b")
	s.expect(1, "a", "a", "a", "b")
	if letters := metrics.By(s.dispatcher.Metrics.DeadLetters, "reason"); letters["undeliverable"] != 1 {
		t.Errorf("the dead letters are %v", letters)
	}
	e := OfFeed("a", io.EOF).Event(s.topic)
	for subscription, want := range map[string]string{"s": "502 Bad Gateway", "other": "no subscription"} {
		if err := s.dispatcher.Redeliver(t.Context(), subscription, e); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: the error is %v, want %s", subscription, err, want)
		}
	}
	s.refuse("")
	testenv.Must(t, s.dispatcher.Redeliver(t.Context(), "s", e))
	s.expect(2, "a", "a", "a", "b", "a", "a")
}

func TestARedirectIsNoDelivery(t *testing.T) {
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/" {
			http.Redirect(w, r, "/moved", http.StatusFound)
		}
	}))
	defer endpoint.Close()
	s := Subscription{URL: endpoint.URL, Timeout: time.Minute}
	if err := s.post(t.Context(), OfReload("c.yaml").Event(&topology.Topic{Name: "t"})); err == nil || !strings.Contains(err.Error(), "302") {
		t.Errorf("the error is %v", err)
	}
}

func TestTheSameNewsOfAShotHasTheSameID(t *testing.T) {
	id := func(at int64) string {
		return OfShot(topology.ShotEnded, "m", shot.Shot{ID: "7"}, at).Event(&topology.Topic{Name: "t"}).ID()
	}
	if first, again, amended := id(1), id(1), id(2); first != again || first == amended {
		t.Errorf("the ids are %q, %q and %q", first, again, amended)
	}
}

func TestAWaitThatTheEndpointAsksForUsesNoAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var posts []time.Duration
		began, busyUntil := time.Now(), new(atomic.Int64)
		s := &Subscription{Attempts: 1, Backoff: time.Second}
		post := func() error {
			if posts = append(posts, time.Since(began)); len(posts) > 2 {
				return nil
			}
			wait, _ := retryAfter([]string{"120", time.Now().Add(time.Hour).UTC().Format(http.TimeFormat)}[len(posts)-1])
			return busyError(wait)
		}
		var topics sync.WaitGroup
		topics.Go(func() {
			time.Sleep(3 * time.Minute)
			_ = s.retry(t.Context(), func() error { return nil }, busyUntil, func(error) {})
			if waited := time.Since(began); waited != 62*time.Minute {
				t.Errorf("another topic posted after %s", waited)
			}
		})
		testenv.Must(t, s.retry(t.Context(), post, busyUntil, func(error) {}))
		if topics.Wait(); !slices.Equal(posts, []time.Duration{0, 2 * time.Minute, 62 * time.Minute}) {
			t.Errorf("it posted after %v", posts)
		}
	})
}

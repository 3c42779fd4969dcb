package events

import (
	"context"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ingestd/ingestd/internal/base/health"
	"github.com/ingestd/ingestd/internal/base/jsonfile"
	"github.com/ingestd/ingestd/internal/base/metrics"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/cloudevent"
	"github.com/ingestd/ingestd/internal/topology"
)

// feedName is the feed that a subscription's dead letters name.
const feedName = "subscription"

// Dispatcher runs the subscriptions. It is safe for concurrent use.
type Dispatcher struct {
	Cluster    *kafka.Cluster
	Bookmarks  jsonfile.Folder
	Letters    *deadletter.Writer
	Metrics    *metrics.Metrics
	Health     *health.Board
	KafkaReady func() bool
	// Settle gives what the daemon has spooled for a topic a moment to reach Kafka.
	Settle func(ctx context.Context, topic string) (settled bool)

	mu      sync.Mutex
	running map[string]*running
	// ended has the work of settling what former subscriptions were still owed.
	ended *running
}

type running struct {
	Subscription
	cancel    context.CancelFunc
	consumers sync.WaitGroup
	busyUntil atomic.Int64
}

// Run starts these subscriptions and ends all others. One that has not changed keeps running.
func (d *Dispatcher) Run(subscriptions []Subscription) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.ended.stop()
	kept := map[string]*running{}
	for name, old := range d.running {
		if slices.ContainsFunc(subscriptions, func(s Subscription) bool { return reflect.DeepEqual(s, old.Subscription) }) {
			kept[name] = old
			continue
		}
		old.stop()
		d.Health.Report("subscription "+name, nil)
	}
	d.ended = d.settleEnded(subscriptions)
	for _, s := range subscriptions {
		if kept[s.Name] == nil {
			kept[s.Name] = d.start(s)
		}
	}
	d.running = kept
}

// Stop returns once all subscriptions have stopped. They go on where they were at the next start.
func (d *Dispatcher) Stop() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, r := range d.running {
		r.stop()
	}
	d.ended.stop()
	d.running = nil
}

func (r *running) stop() {
	if r != nil {
		r.cancel()
		r.consumers.Wait()
	}
}

func (d *Dispatcher) bookmarksOf(subscription string) jsonfile.Folder {
	return jsonfile.Folder(filepath.Join(string(d.Bookmarks), "subscriptions", subscription))
}

func (d *Dispatcher) start(s Subscription) *running {
	ctx, cancel := context.WithCancel(context.Background())
	r := &running{Subscription: s, cancel: cancel}
	bookmarks := d.bookmarksOf(s.Name)
	for _, topic := range s.Topics {
		c := &consumer{Dispatcher: d, subscription: &r.Subscription, topic: topic, bookmarks: bookmarks, busyUntil: &r.busyUntil}
		if err := c.open(); err != nil {
			d.Health.Report("subscription "+s.Name, fmt.Errorf("%s is not delivered, because its bookmark cannot be read or saved; mend that and restart: %w", topic, err))
			continue
		}
		r.consumers.Go(func() { c.run(ctx) })
	}
	return r
}

func (d *Dispatcher) count(s *Subscription, outcome string, events int64) {
	d.Metrics.Deliveries.WithLabelValues(s.Name, outcome).Add(float64(events))
}

// Redeliver makes one more attempt at an event that a subscription gave up on.
func (d *Dispatcher) Redeliver(ctx context.Context, subscription string, e *cloudevent.Event) error {
	d.mu.Lock()
	r := d.running[subscription]
	d.mu.Unlock()
	if r == nil || !slices.Contains(r.Topics, topology.Clean(e.Type())) {
		return fmt.Errorf("this daemon has no subscription %.64q to that topic: replay on the daemon whose config declares it", subscription)
	} else if wait := time.Until(time.Unix(0, r.busyUntil.Load())); wait > 0 {
		return busyError(wait)
	}
	err := r.post(ctx, e)
	if err == nil {
		d.count(&r.Subscription, "delivered", 1)
	}
	return err
}

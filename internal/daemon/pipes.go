package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/base/sleep"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/publish"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/state"
	"github.com/ingestd/ingestd/internal/topology"
)

// A flush waits for as long as it makes progress, and gives up after this long without any.
const flushPatience = 30 * time.Second

// pipe is one topic's way from the spool to Kafka. It runs until the daemon stops, even if a reload drops the topic.
type pipe struct {
	log       *spool.Log
	publisher *publish.Publisher
	// Every pipe has a keeper, since the spool of a topic that is no longer declared may hold state.
	keeper     *state.Keeper
	holdsState bool
	shots      *state.Shots // of a machine's shots topic
	// ownEvents is set for a topic of the daemon's own events, which do not count as samples in the metrics.
	ownEvents bool
	// failedToLoad is the Unix time, in seconds, at which a sender last waited in vain for the current state to be read.
	failedToLoad atomic.Int64
}

func (d *Daemon) pipe(topic string) *pipe {
	found, _ := d.pipes.Load(topic)
	p, _ := found.(*pipe)
	return p
}

// openPipes starts the missing pipes, for the declared topics and for topics that only the spool still knows.
func (d *Daemon) openPipes(declared *topology.Topology) {
	for _, topic := range declared.Topics() {
		d.showCounters(topic)
		for _, former := range topic.Former {
			if topic.Class == topology.State { // the topic's keeper takes over the state of its former names
				d.openPipe(former)
			}
		}
		d.openPipe(topic)
	}
	for _, log := range d.spool.Logs() {
		d.openPipe(&topology.Topic{Name: log.Topic()})
	}
}

// showCounters makes a topic's counters appear in the metrics from the start, as 0.
func (d *Daemon) showCounters(topic *topology.Topic) {
	d.metrics.Rewinds.WithLabelValues(topic.Name)
	if topic.Fed() {
		d.metrics.Accepted.WithLabelValues(topic.Name)
		d.metrics.Published.WithLabelValues(topic.Name)
		d.metrics.Tiered.WithLabelValues(topic.Name)
	}
}

// topicCounter is a topic's series of a metric. It appears with its first count.
type topicCounter struct {
	metric *prometheus.CounterVec
	topic  string
}

func (c topicCounter) Add(count float64) { c.metric.WithLabelValues(c.topic).Add(count) }

type noCounter struct{}

func (noCounter) Add(float64) {}

func (d *Daemon) openPipe(topic *topology.Topic) {
	name := topic.Name
	if d.pipe(name) != nil {
		return
	}
	const pipeBytes = 12 << 10 // its goroutines, and what the other stages keep of a topic
	d.memory.Lasting(memory.Topics).Resize(pipeBytes)
	p := &pipe{log: d.spool.Log(name), holdsState: topic.Class == topology.State, ownEvents: topic.OwnEvents()}
	p.keeper = d.newKeeper(name, func(ctx context.Context) error { return p.publisher.Verify(ctx) })
	if topic.IsShots() {
		p.shots = &state.Shots{Keeper: p.keeper, Registry: d.shots, Topic: topic}
	}
	options := publish.Options{
		Log: p.log, Book: d.ledger.Book(name), Cluster: d.cluster, Merger: &state.Merger{Keeper: p.keeper},
		Sign: d.chains.signer.Sign, Letters: d.letters, Health: &d.health, Grace: d.startup.Spool.Grace, Memory: d.memory, Pace: &d.pace,
		TopicMissing: func(ctx context.Context, partitions int) { d.provisioner.CreateLeftover(ctx, name, partitions) },
		Published:    topicCounter{d.metrics.Published, name}, Rewinds: topicCounter{d.metrics.Rewinds, name},
	}
	if p.ownEvents {
		options.Published = noCounter{}
	}
	if topic.Class == topology.Measurement {
		options.Sent = d.janitor.Sent
	}
	p.publisher = publish.New(options)
	d.pipes.Store(name, p)
	d.stages.run(p.publisher.Run)
	d.stages.run(func(ctx context.Context) { d.health.Report("spool of "+name, p.log.KeepSynced(ctx)) })
	if p.holdsState || topic.Class == "" {
		d.keepState(p)
	}
}

type spoolObserver struct{ *Daemon }

func (o spoolObserver) Synced(topic string, samples int) {
	o.metrics.SpoolSyncs.WithLabelValues(topic).Inc()
	if p := o.pipe(topic); p != nil && !p.ownEvents && samples > 0 {
		o.metrics.Accepted.WithLabelValues(topic).Add(float64(samples))
		o.accepted.Add(int64(samples))
	}
}

func (o spoolObserver) Damaged(topic string, bytes int64, torn bool, detail error) {
	o.metrics.SpoolDamaged.WithLabelValues(topic).Add(float64(bytes))
	if torn {
		slog.Warn("the spool has a torn tail, as a crash leaves it", "topic", topic, "detail", detail)
	} else {
		o.ledger.Book(topic).Alarm()
		o.health.Report("damage in the spool of "+topic, fmt.Errorf("%w; all that is intact is delivered, and a restart clears this notice", detail))
	}
}

// briefly bounds a wait for Kafka that a read can do without. Kafka may be back before the provisioner knows.
func (d *Daemon) briefly(ctx context.Context) (context.Context, context.CancelFunc) {
	if d.provisioner.Up() {
		return context.WithTimeout(ctx, 2*time.Second)
	}
	return context.WithTimeout(ctx, 250*time.Millisecond)
}

// Settle gives a topic's latest writes a moment to be published.
func (d *Daemon) Settle(ctx context.Context, topic string) (settled bool) {
	ctx, cancel := d.briefly(ctx)
	defer cancel()
	p := d.pipe(topic)
	return p == nil || p.log.WaitConfirmed(ctx, p.log.Written()) == nil
}

// drainTopic waits until Kafka has all that a topic's log has now.
func (d *Daemon) drainTopic(ctx context.Context, topic string) error {
	p := d.pipe(topic)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		for last := spool.Position(-1); last < p.log.Confirmed(); {
			last = p.log.Confirmed()
			if !sleep.For(ctx, flushPatience) {
				return
			}
		}
		cancel(fmt.Errorf("nothing of %s has reached Kafka for %s, and the spool keeps it: see `ingestd status`", topic, flushPatience))
	}()
	return p.publisher.Drain(ctx)
}

// lastPublished returns the last record that Kafka confirmed in each partition, or nil for a log that has no samples to
// claim.
func (d *Daemon) lastPublished(log *spool.Log) map[int32]record.Place {
	if topic := d.topology().Lookup(log.Topic()); topic == nil || !topic.Fed() {
		return nil
	}
	return publish.LastPublished(log)
}

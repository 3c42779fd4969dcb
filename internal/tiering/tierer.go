// Package tiering moves samples from Kafka to Parquet, each once.
//
// It holds no file open between passes: a partition is left in Kafka until a
// file is due, and that file is then written in one go. The cold store alone
// records how far tiering has come.
package tiering

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/ingestd/ingestd/internal/coldstore"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/health"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/metrics"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/topology"
)

const (
	passEvery = time.Second
	// After a shot ends, its last samples get this long to reach the spool, and then this long to reach Kafka.
	shotSettling, shotDrain = time.Second, 30 * time.Second
)

// Options configures a tierer.
type Options struct {
	Cluster  *kafka.Cluster
	Store    *coldstore.Folder
	FileSize int64
	Topology func() *topology.Topology
	Timeline func(machine string) *shot.Timeline
	Letters  *deadletter.Writer
	Metrics  *metrics.Metrics
	Health   *health.Board
	// KafkaReady spares a pass that could only fail.
	KafkaReady func() bool
	// Drain waits until Kafka has what this daemon took in for a topic.
	Drain func(ctx context.Context, topic string) error
}

// Tierer tiers every topic that asks for it, a file at a time, which bounds its memory.
type Tierer struct {
	Options
	started time.Time
	turn    chan struct{} // held during a topic's pass; guards topics
	topics  map[string]*topicState
	drains  sync.WaitGroup
}

type topicState struct {
	partitions map[int32]*partition
	// shotEnd is the last end of a shot that was noticed. Once its samples are in Kafka, drained is closed.
	shotEnd int64
	drained chan struct{}
}

// New returns a tierer.
func New(options Options) *Tierer {
	return &Tierer{Options: options, started: time.Now(), turn: make(chan struct{}, 1), topics: map[string]*topicState{}}
}

// Run tiers what is due until ctx ends.
func (t *Tierer) Run(ctx context.Context) {
	defer t.drains.Wait()
	ticker := time.NewTicker(passEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		for _, topic := range t.Topology().Topics() {
			if topic.Tiered() && t.KafkaReady() {
				_ = t.pass(ctx, topic, false) // it has reported any error
			}
		}
	}
}

// Flush tiers all that Kafka has now, whatever its age.
func (t *Tierer) Flush(ctx context.Context) error {
	var errs []error
	for _, topic := range t.Topology().Topics() {
		if !topic.Tiered() {
			continue
		}
		if err := t.pass(ctx, topic, true); err != nil {
			errs = append(errs, fmt.Errorf("tiering %s: %w", topic.Name, err))
		}
	}
	return errors.Join(errs...)
}

func (t *Tierer) pass(ctx context.Context, topic *topology.Topic, flush bool) error {
	select {
	case t.turn <- struct{}{}:
		defer func() { <-t.turn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	state := t.topics[topic.Name]
	if state == nil {
		state = &topicState{partitions: map[int32]*partition{}, shotEnd: t.started.UnixNano()}
		t.topics[topic.Name] = state
	}
	shotOver := !flush && t.shotOver(ctx, topic, state)
	err := t.tierTopic(ctx, topic, state, flush || shotOver)
	if shotOver && err == nil {
		state.drained = nil
	}
	if ctx.Err() == nil && !errors.Is(err, kafka.ErrNoTopic) {
		t.Health.Report("tiering "+topic.Name, err)
	}
	return err
}

// shotOver reports whether a shot has ended whose samples are now in Kafka. It waits for them in the background.
func (t *Tierer) shotOver(ctx context.Context, topic *topology.Topic, state *topicState) bool {
	if end := t.lastShotEnd(topic); end > state.shotEnd && state.drained == nil {
		drained := make(chan struct{})
		state.shotEnd, state.drained = end, drained
		t.drains.Go(func() {
			defer close(drained)
			ctx, cancel := context.WithTimeout(ctx, shotDrain)
			defer cancel()
			_ = t.Drain(ctx, topic.Name) // what is still missing then is tiered by its age
		})
	}
	select {
	case <-state.drained:
		return true
	default:
		return false
	}
}

func (t *Tierer) lastShotEnd(topic *topology.Topic) int64 {
	return t.Timeline(topic.Machine()).LastEnd(time.Now().Add(-shotSettling).UnixNano())
}

func (t *Tierer) tierTopic(ctx context.Context, topic *topology.Topic, state *topicState, all bool) error {
	partitions, err := t.Cluster.Partitions(ctx, topic.Name)
	if err != nil {
		return err
	}
	var errs []error
	var lag lag
	for _, source := range partitions {
		p := state.partitions[source.Index]
		if p == nil {
			p = &partition{Tierer: t}
			state.partitions[source.Index] = p
		}
		p.topic, p.source = topic, source
		errs = append(errs, p.tier(ctx, all))
		lag.add(p.pending)
	}
	t.reportLag(topic, lag)
	return errors.Join(errs...)
}

// lag is the records of a topic that wait in Kafka, and the age of the oldest.
type lag struct {
	records int64
	age     time.Duration
}

func (l *lag) add(waiting pending) {
	if l.records += waiting.end - waiting.from; !waiting.oldest.IsZero() {
		l.age = max(l.age, time.Since(waiting.oldest))
	}
}

func (t *Tierer) reportLag(topic *topology.Topic, lag lag) {
	margin := topic.HistoryKept() - lag.age
	t.Metrics.TieringLag.WithLabelValues(topic.Name).Set(float64(lag.records))
	t.Metrics.TieringAge.WithLabelValues(topic.Name).Set(lag.age.Seconds())
	t.Metrics.TieringSlack.WithLabelValues(topic.Name).Set(margin.Seconds())
	var behind error
	if tolerance := min((topic.HistoryKept()-topic.TierAfter)/4, 10*time.Minute); lag.age > topic.TierAfter+max(tolerance, 2*passEvery) {
		behind = fmt.Errorf("records older than tier_after (%s) are not in Parquet, and Kafka may drop them once they are %s old",
			topology.FormatDuration(topic.TierAfter), topology.FormatDuration(topic.HistoryKept()))
	}
	t.Health.Report("tiering lag of "+topic.Name, behind)
}

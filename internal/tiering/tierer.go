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
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ingestd/ingestd/internal/archive"
	"github.com/ingestd/ingestd/internal/archive/loss"
	"github.com/ingestd/ingestd/internal/base/health"
	"github.com/ingestd/ingestd/internal/base/jsonfile"
	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/base/metrics"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/spool/ledger"
	"github.com/ingestd/ingestd/internal/topology"
)

// Options configures a tierer.
type Options struct {
	Cluster  *kafka.Cluster
	Archive  *archive.Archive
	Ledger   *ledger.Ledger
	FileSize int64
	Topology func() *topology.Topology
	Timeline func(machine string) *shot.Timeline
	Letters  *deadletter.Writer
	Metrics  *metrics.Metrics
	Health   *health.Board
	Memory   *memory.Budget
	// KafkaReady lets the tierer skip a pass that could only fail.
	KafkaReady func() bool
	// Publish waits until Kafka has all that this daemon's spool holds of a topic.
	Publish func(ctx context.Context, topic string) error
	// Drain waits until the spool has the samples of a machine that are in the feeds, and Kafka has those of the other daemons.
	Drain func(ctx context.Context, machine string) error
	// Settling is how long after a shot's end its last samples may come.
	Settling time.Duration
	// ShotsTiered gets, at least once, each shot whose samples are all in Parquet.
	ShotsTiered func(machine string, shots []shot.Shot) error
	Bookmarks   jsonfile.Folder
	// Group returns the prefix of the consumer group's name, or "" for no group.
	Group func() string
}

// Tierer tiers every topic that asks for it, one topic and a few files at a time.
type Tierer struct {
	Options
	started    time.Time
	turn       chan struct{} // held during a topic's pass; guards the maps
	topics     map[string]*topicState
	toldEnds   map[string]int64
	shotDrains map[string]*machineDrain
	drains     sync.WaitGroup
	member     atomic.Pointer[kafka.Member]
	// shared is the topology whose topics the member shares out.
	shared *topology.Topology
}

// New returns a tierer.
func New(options Options) *Tierer {
	return &Tierer{
		Options: options, started: time.Now(), turn: make(chan struct{}, 1),
		topics: map[string]*topicState{}, toldEnds: map[string]int64{}, shotDrains: map[string]*machineDrain{},
	}
}

// Run tiers what is due until ctx ends.
func (t *Tierer) Run(ctx context.Context) {
	defer t.drains.Wait()
	t.drains.Go(func() { t.keepAuditing(ctx) })
	defer func() { t.member.Load().Leave() }()
	ticker := time.NewTicker(roundEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if t.KafkaReady() {
			t.round(ctx)
		}
	}
}

// Topics returns every topic that the tierer looks after.
func (t *Tierer) Topics() []*topology.Topic { return loss.TieredTopics(t.Topology(), t.Ledger) }

func (t *Tierer) declared(topic *topology.Topic) bool {
	found := t.Topology().Lookup(topic.Name)
	return found != nil && found.Name == topic.Name
}

// renamed reports whether a topic is the former name of a declared topic. No more records come under that name, so its
// records are tiered at once.
func (t *Tierer) renamed(topic *topology.Topic) bool {
	return !t.declared(topic) && t.Topology().StoredAs(topic.Name) == topic
}

// Flush tiers all that Kafka has now, whatever its age. Dead letters go last, since tiering can make more of them.
func (t *Tierer) Flush(ctx context.Context) error {
	var errs []error
	for _, letters := range []bool{false, true} {
		topics := slices.DeleteFunc(t.Topology().Stored(), func(topic *topology.Topic) bool {
			return !topic.Tiered() || (topic.Class == topology.DeadLetter) != letters
		})
		for _, topic := range t.withoutUnused(ctx, topics) {
			if err := t.FlushTopic(ctx, topic); err != nil {
				errs = append(errs, fmt.Errorf("tiering %s: %w", topic.Name, err))
			}
			if away := t.Archive.Away(); away != nil && len(errs) > 0 { // every other topic would wait for it and say the same
				return errors.Join(errs...)
			}
		}
	}
	return errors.Join(errs...)
}

// TierEarly tiers all that Kafka has of a topic now. Unlike FlushTopic, it does not wait for publishing.
func (t *Tierer) TierEarly(ctx context.Context, topic *topology.Topic) error {
	return t.pass(ctx, visit{topic: topic, flush: true})
}

// withoutUnused leaves out the topics that have never had a record. The first stays, so that a store that is away is noticed.
func (t *Tierer) withoutUnused(ctx context.Context, topics []*topology.Topic) (used []*topology.Topic) {
	names, claimed := make([]string, len(topics)), make([]bool, len(topics))
	for i, topic := range topics {
		book := t.Ledger.Book(topic.Name)
		_, alarmed := book.Alarms()
		names[i], claimed[i] = topic.Name, alarmed || !book.Empty() || t.Publish(ctx, topic.Name) != nil
	}
	for i, listed := range t.Cluster.List(ctx, names) {
		if i == 0 || claimed[i] || listed.Err != nil || slices.ContainsFunc(listed.Partitions, func(p kafka.Partition) bool { return p.End > 0 }) {
			used = append(used, topics[i])
		}
	}
	return used
}

func (t *Tierer) takeTurn(ctx context.Context) (release func(), err error) {
	select {
	case t.turn <- struct{}{}:
		return func() { <-t.turn }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// Package ingest checks samples against their topics, gathers them into blocks and writes those to the spool.
// Each kind of feed is a sub-package that reads its format into a Batch.
package ingest

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ingestd/ingestd/internal/base/jsonfile"
	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/base/metrics"
	"github.com/ingestd/ingestd/internal/base/scratch"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/topology"
)

// Limits bounds what senders can ask of a daemon.
type Limits struct {
	LineSize, BodySize int
	// Series is how many a topic may have within about an hour.
	Series int
	// Connections is how many each listener may have open.
	Connections int
	// IdleTime is how long a feed's connection may stay silent.
	IdleTime time.Duration
}

// Rules is the part of the config that decides what is accepted. A reload replaces it whole.
type Rules struct {
	Topology *topology.Topology
	Limits   Limits
	// EventWindow is how long a repeated event is known for one.
	EventWindow time.Duration
	// Channels has each frames channel by its ChannelName, for counts that come another way and bring no scale.
	Channels map[string]block.Series
	// BufferCut is how far the buffers of feeds are cut to fit limits.memory: 0 for not at all, and 1 for as far as they can be.
	BufferCut float64
}

// BufferSize returns the size of a feed's buffer that should have the most bytes, and can do with the least.
func (r *Rules) BufferSize(least, most int) int { return most - int(r.BufferCut*float64(most-least)) }

// ChannelName tells apart the series of all topics.
func ChannelName(topic *topology.Topic, series *block.Series) string {
	return string((&block.Series{Key: series.Key, Labels: series.Labels}).AppendIdentity([]byte(topic.Name + " ")))
}

// Intake is what all feeds share. It is safe for concurrent use.
type Intake struct {
	Rules    func() *Rules
	Spool    *spool.Spool
	Letters  *deadletter.Writer
	Timeline func(machine string) *shot.Timeline
	Metrics  *metrics.Metrics
	Memory   *memory.Budget
	// Scratch has the same budget.
	Scratch *scratch.Space
	// Bookmarks has what feeds remember across a restart.
	Bookmarks jsonfile.Folder
	// CurrentState, if set, returns a key's state as Kafka has it, or nil for a key with none, and whether it can tell.
	CurrentState func(topic *topology.Topic, key string) (state *record.State, known bool)

	// Announce durably sets some moments of a shot, in the topic of its machine's shots.
	Announce func(ctx context.Context, shots *topology.Topic, id string, news shot.Announcement) error
	// Unsent, if set, durably records a gap of a topic, for samples that a feed's source has lost.
	Unsent func(feed string, topic *topology.Topic, where block.Extent) error

	lastRejection atomic.Pointer[rejection]
	lastLosses    sync.Map // by feed: the second in which one was logged
	seriesCounts  sync.Map // by topic name
	keyTimes      sync.Map // by topic name
}

type rejection struct {
	cause error
	at    time.Time
}

// Holdup returns why the spool turned samples away, if it did just now.
func (in *Intake) Holdup() error {
	const remembered = 3 * time.Second
	if last := in.lastRejection.Load(); last != nil && time.Since(last.at) < remembered {
		return last.cause
	}
	return nil
}

// Why samples never reached a feed, or found no room in it.
const (
	Gap        = "gap"
	KernelDrop = "kernel_drop"
	QueueFull  = "queue_full"
	// A server has dropped values from its own queue, or no longer has those of a cut connection. Each counts as one, since it does not say how many.
	ServerOverflow = "server_overflow"
	Unrecovered    = "unrecovered"
)

// Lose counts samples that were lost for one of those reasons, and logs that at most once a second.
func (in *Intake) Lose(feed, reason string, samples float64) {
	in.Metrics.Lost.WithLabelValues(feed, reason).Add(samples)
	now := time.Now().Unix()
	if last, _ := in.lastLosses.Swap(feed, now); last != now {
		slog.Warn("samples lost", "feed", feed, "samples", samples, "reason", reason)
	}
}

// NoteUnsent records a gap in each of some topics, of which a feed's source has lost samples. Names of no topic are passed over.
func (in *Intake) NoteUnsent(feed string, names []string, where block.Extent) (err error) {
	noted := map[*topology.Topic]bool{}
	for _, name := range names {
		if topic := in.Rules().Topology.Lookup(name); topic != nil && topic.Fed() && !noted[topic] && in.Unsent != nil {
			noted[topic], err = true, errors.Join(err, in.Unsent(feed, topic, where))
		}
	}
	slog.Error("the source of a feed has lost what it was to keep, which is now a gap: see `ingestd gaps`", "feed", feed,
		"from", block.FormatTime(where.Times.First), "to", block.FormatTime(where.Times.Last))
	return err
}

// DeleteKey durably removes a key of a state topic, after every update taken so far.
func (in *Intake) DeleteKey(ctx context.Context, topic *topology.Topic, key string) error {
	log, err := in.append(topic, &spool.Draft{
		Kind: spool.StateDelete, Partition: kafka.PartitionOf(key, topic.Partitions), Samples: 1, Key: key,
		Describe: func(extent *block.Extent) { extent.Keys.Add(key) }, // a deletion adds no row, so it has no time
	})
	if err != nil {
		return err
	}
	in.keyTimesOf(topic.Name).note(key, nil)
	return log.WaitSynced(ctx, log.Written())
}

// Store durably adds one entry to a topic's log.
func (in *Intake) Store(ctx context.Context, topic *topology.Topic, draft *spool.Draft) error {
	log, err := in.append(topic, draft)
	if err != nil {
		return err
	}
	return log.WaitSynced(ctx, log.Written())
}

func (in *Intake) append(topic *topology.Topic, draft *spool.Draft) (*spool.Log, error) {
	batch := &spool.Batch{Log: in.Spool.Log(topic.Name)}
	if err := batch.Add(draft); err != nil {
		return nil, err
	}
	return batch.Log, in.Spool.Append(batch)
}

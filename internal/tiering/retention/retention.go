// Package retention keeps the embedded broker's log small. That broker must never
// expire or compact by itself, and after a crash it reads its whole log into memory.
package retention

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/archive"
	"github.com/ingestd/ingestd/internal/archive/backlog"
	"github.com/ingestd/ingestd/internal/base/health"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/topology"
)

const (
	sweepEvery = 5 * time.Second
	// With thousands of topics, sweeps are further apart.
	sweepPerTopic = 10 * time.Millisecond
)

// Options configures a janitor.
type Options struct {
	Cluster  *kafka.Cluster
	Archive  *archive.Archive
	Spool    *spool.Spool
	Topology func() *topology.Topology
	Health   *health.Board
	// Active reports whether the cluster is the embedded broker, and is up.
	Active func() bool
	// Needed reads a state topic to its end, and returns each key's last record. A tombstone is among them until a state file has its deletion.
	Needed func(ctx context.Context, topic string) (iter.Seq2[*kgo.Record, error], error)
	// Tier tiers all that Kafka has of a topic, whatever its age. It is nil in a daemon that does not tier.
	Tier func(context.Context, *topology.Topic) error
	// MaxSize is how many bytes of measurements the broker may have.
	MaxSize int64
}

// Janitor deletes what the embedded broker no longer needs, and never what is still to be tiered.
type Janitor struct {
	Options
	// size is that of the measurements when they were last measured, and what has been sent since.
	size atomic.Int64
	// stuck is set if the last attempt to make room made none.
	stuck     atomic.Bool
	wake      chan struct{}
	restUntil map[string]time.Time // by state topic
}

// New returns a janitor.
func New(options Options) *Janitor {
	return &Janitor{Options: options, wake: make(chan struct{}, 1), restUntil: map[string]time.Time{}}
}

// Run keeps the log small until ctx ends.
func (j *Janitor) Run(ctx context.Context) {
	report := func(subject string, work func(context.Context) error) {
		var err error
		if j.Active() {
			err = work(ctx)
		}
		if ctx.Err() == nil {
			j.Health.Report(subject, err)
		}
	}
	for due := time.NewTimer(sweepEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-j.wake:
		case <-due.C:
			report("upkeep of the embedded broker", j.sweep)
			due.Reset(max(sweepEvery, sweepPerTopic*time.Duration(len(j.Topology().Topics()))))
		}
		report("size of the embedded broker", j.keepToSize)
	}
}

// sweep deletes, in every topic, the records that its policy no longer wants.
func (j *Janitor) sweep(ctx context.Context) error {
	declared := j.Topology()
	var names []string
	for _, topic := range declared.Stored() {
		if !topic.Class.Permanent() && (topic.Class != topology.State || declared.Lookup(topic.Name) == topic) {
			names = append(names, topic.Name)
		}
	}
	var errs []error
	for i, listed := range j.Cluster.List(ctx, names) {
		err := listed.Err
		if slices.ContainsFunc(listed.Partitions, func(p kafka.Partition) bool { return p.End-p.Start > 1 }) {
			err = j.sweepTopic(ctx, declared.StoredAs(names[i]))
		}
		if err != nil && !errors.Is(err, kafka.ErrNoTopic) {
			errs = append(errs, fmt.Errorf("%s: %w", names[i], err))
		}
	}
	return errors.Join(errs...)
}

func (j *Janitor) sweepTopic(ctx context.Context, topic *topology.Topic) error {
	partitions, err := j.Cluster.Partitions(ctx, topic.Name)
	if err != nil {
		return err
	}
	var needed []int64
	if topic.Class == topology.State {
		needed, err = j.neededState(ctx, topic, partitions)
	} else {
		needed, err = j.Cluster.OffsetsAt(ctx, partitions, time.Now().Add(-topic.Retention))
	}
	if err != nil {
		return err
	}
	return j.cut(ctx, topic, partitions, needed)
}

// cut deletes the records of each partition before the first offset that is needed, as far as they are tiered.
func (j *Janitor) cut(ctx context.Context, topic *topology.Topic, partitions []kafka.Partition, needed []int64) error {
	var cuts kadm.Offsets
	for i := range partitions {
		partition := &partitions[i]
		// An emptied partition would start again at offset 0, so its last record stays.
		cut := min(partition.End-1, needed[i])
		if cut > partition.Start && topic.Tiered() {
			tiered, err := j.tieredUpTo(ctx, topic, partition)
			if err != nil {
				return err
			}
			cut = min(cut, tiered)
		}
		if cut > partition.Start {
			cuts.AddOffset(topic.Name, partition.Index, cut, -1)
		}
	}
	if len(cuts) == 0 {
		return nil
	}
	deleted, err := j.Cluster.Admin.DeleteRecords(ctx, cuts)
	return errors.Join(err, deleted.Error())
}

func (j *Janitor) tieredUpTo(ctx context.Context, topic *topology.Topic, partition *kafka.Partition) (int64, error) {
	snapshot := j.Archive.Snapshot(ctx, topic.Name, false)
	tiered := snapshot.Partition(partition.Index)
	if snapshot.Away != nil || tiered.Last() == nil {
		return 0, snapshot.Away
	}
	if err := j.Archive.Store.Sync(tiered.Last().Folder()); err != nil {
		return 0, err
	}
	cursor, err := backlog.Resume(ctx, j.Cluster, partition, topic, tiered.Progress)
	if err != nil {
		return 0, err
	}
	return cursor.Next, nil
}

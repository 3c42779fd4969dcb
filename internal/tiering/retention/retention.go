// Package retention keeps the embedded broker's log small. That broker must never
// expire or compact by itself, and after a crash it reads its whole log into memory.
package retention

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/archive"
	"github.com/ingestd/ingestd/internal/archive/backlog"
	"github.com/ingestd/ingestd/internal/base/health"
	"github.com/ingestd/ingestd/internal/base/sleep"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/topology"
)

const (
	sweepEvery = 5 * time.Second
	// A state partition is rewritten once it has this many records beyond twice its keys.
	stateSlack = 5000
)

// Janitor deletes what the embedded broker no longer needs, and never what is still to be tiered.
type Janitor struct {
	Cluster  *kafka.Cluster
	Archive  *archive.Archive
	Spool    *spool.Spool
	Topology func() *topology.Topology
	Health   *health.Board
	// Active reports whether the cluster is the embedded broker, and is up.
	Active func() bool
	// Needed reads a state topic to its end, and returns each key's last record. A tombstone is among them until a state file has its deletion.
	Needed func(ctx context.Context, topic string) ([]*kgo.Record, error)
	// MaxSize is how many bytes of measurements the broker keeps once they are tiered.
	MaxSize int64
}

// Run sweeps until ctx ends.
func (j *Janitor) Run(ctx context.Context) {
	for sleep.For(ctx, sweepEvery) {
		var err error
		if j.Active() {
			err = j.Sweep(ctx)
		}
		if ctx.Err() == nil {
			j.Health.Report("upkeep of the embedded broker", err)
		}
	}
}

// Sweep goes over every topic once.
func (j *Janitor) Sweep(ctx context.Context) error {
	oversized, err := j.oversized(ctx)
	if err != nil {
		return err
	}
	var errs []error
	for _, topic := range j.Topology().Stored() {
		if topic.Class.Permanent() || topic.Class == topology.State && j.Topology().Lookup(topic.Name) != topic {
			continue
		}
		if err := j.sweepTopic(ctx, topic, oversized[topic.Name]); err != nil && !errors.Is(err, kafka.ErrNoTopic) {
			errs = append(errs, fmt.Errorf("%s: %w", topic.Name, err))
		}
	}
	return errors.Join(errs...)
}

// oversized returns the largest measurement partitions, as many as make up the excess over MaxSize.
func (j *Janitor) oversized(ctx context.Context) (map[string][]int32, error) {
	described, err := j.Cluster.Admin.DescribeAllLogDirs(ctx, nil)
	if err != nil {
		return nil, err
	}
	var partitions []kadm.DescribedLogDirPartition
	excess := -j.MaxSize
	described.Each(func(folder kadm.DescribedLogDir) {
		folder.Topics.Each(func(partition kadm.DescribedLogDirPartition) {
			if topic := j.Topology().Lookup(partition.Topic); topic != nil && topic.Class == topology.Measurement {
				partitions, excess = append(partitions, partition), excess+partition.Size
			}
		})
	})
	slices.SortFunc(partitions, func(a, b kadm.DescribedLogDirPartition) int { return cmp.Compare(b.Size, a.Size) })
	oversized := map[string][]int32{}
	for _, partition := range partitions {
		if excess > 0 {
			oversized[partition.Topic] = append(oversized[partition.Topic], partition.Partition)
		}
		excess -= partition.Size
	}
	return oversized, nil
}

func (j *Janitor) sweepTopic(ctx context.Context, topic *topology.Topic, oversized []int32) error {
	partitions, err := j.Cluster.Partitions(ctx, topic.Name)
	if err != nil {
		return err
	}
	var needed []int64 // the first offset of each partition that the policy wants kept
	if topic.Class == topology.State {
		needed, err = j.neededState(ctx, topic, partitions)
	} else {
		needed, err = j.Cluster.OffsetsAt(ctx, partitions, time.Now().Add(-topic.Retention))
	}
	if err != nil {
		return err
	}
	var cuts kadm.Offsets
	for i := range partitions {
		partition := &partitions[i]
		// An emptied partition would start again at offset 0, so its last record stays.
		cut := partition.End - 1
		if !slices.Contains(oversized, partition.Index) {
			cut = min(cut, needed[i])
		}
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

// neededState returns the first offset of each partition that the current state needs, and so stands in for compaction. If a
// key's last record is far behind, the key is published again, through the spool so that no update is overtaken.
func (j *Janitor) neededState(ctx context.Context, topic *topology.Topic, partitions []kafka.Partition) ([]int64, error) {
	needed := make([]int64, len(partitions))
	if !slices.ContainsFunc(partitions, func(p kafka.Partition) bool { return p.End-p.Start > stateSlack }) {
		return needed, nil
	}
	latest, err := j.Needed(ctx, topic.Name)
	if err != nil {
		return nil, err
	}
	refresh := &spool.Batch{Log: j.Spool.Log(topic.Name)}
	for i, partition := range partitions {
		needed[i] = partition.End
		own := slices.DeleteFunc(slices.Clone(latest), func(r *kgo.Record) bool { return r.Partition != partition.Index })
		for _, r := range own {
			needed[i] = min(needed[i], r.Offset)
			_, foreign := record.ReadStamp(r) // another program's tombstone stays where it is until the state is saved
			if foreign == nil && partition.End-r.Offset > int64(2*len(own)+stateSlack) && refresh.Log.Unconfirmed() < spool.MaxEntrySize {
				err = errors.Join(err, refresh.Add(&spool.Draft{Kind: spool.StateRefresh, Partition: r.Partition, Key: string(r.Key)}))
			}
		}
	}
	if refresh.Size() > 0 {
		err = errors.Join(err, j.Spool.Append(refresh))
	}
	return needed, err
}

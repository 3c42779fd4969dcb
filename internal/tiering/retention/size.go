package retention

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/ingestd/ingestd/internal/base/sleep"
	"github.com/ingestd/ingestd/internal/topology"
)

// mostHoldup is how long one round of publishing waits for room.
const mostHoldup = 5 * time.Second

// crowded is the size from which room is made, and roomy the size that this aims at.
func (j *Janitor) crowded() int64 { return j.MaxSize / 4 * 3 }
func (j *Janitor) roomy() int64   { return j.MaxSize / 2 }

// Sent notes that some bytes of measurements have gone to the broker. While the log is full and room is being made, it holds
// up the caller, so that a pulse waits in the spool instead.
func (j *Janitor) Sent(ctx context.Context, bytes int) {
	size := j.size.Add(int64(bytes))
	if size <= j.crowded() || j.stuck.Load() || !j.Active() {
		return
	}
	select {
	case j.wake <- struct{}{}:
	default:
	}
	deadline := time.Now().Add(mostHoldup)
	for j.size.Load() >= j.MaxSize-j.MaxSize/8 && !j.stuck.Load() && time.Now().Before(deadline) {
		if !sleep.For(ctx, 10*time.Millisecond) {
			return
		}
	}
}

// keepToSize cuts the largest partitions of a crowded log. If too little of them is tiered, it has them tiered first.
func (j *Janitor) keepToSize(ctx context.Context) error {
	largest, before, err := j.measure(ctx)
	size := before
	for _, early := range []bool{false, true} {
		if err != nil || size <= j.crowded() {
			break
		}
		failure := j.cutLargest(ctx, largest, early)
		largest, size, err = j.measure(ctx)
		err = errors.Join(failure, err)
	}
	stuck := err != nil || size > j.crowded() && size >= before
	if j.stuck.Store(stuck); !stuck || size <= j.MaxSize {
		return nil
	}
	return fmt.Errorf("its measurements take more than kafka.embedded.max_size (%s), and nothing is deleted before it is tiered: %w",
		humanize.IBytes(uint64(j.MaxSize)), cmp.Or(err, errors.New("see that a daemon tiers, or raise that size")))
}

func (j *Janitor) cutLargest(ctx context.Context, largest map[*topology.Topic][]int32, tierFirst bool) error {
	var errs []error
	for topic, indexes := range largest {
		var err error
		if tierFirst && j.Tier != nil {
			err = j.Tier(ctx, topic)
		}
		if err == nil {
			err = j.cutTiered(ctx, topic, indexes)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", topic.Name, err))
		}
	}
	return cmp.Or(errs...) // the others most likely say the same
}

func (j *Janitor) cutTiered(ctx context.Context, topic *topology.Topic, indexes []int32) error {
	partitions, err := j.Cluster.Partitions(ctx, topic.Name)
	if err != nil {
		return err
	}
	needed := make([]int64, len(partitions))
	for i, partition := range partitions {
		if slices.Contains(indexes, partition.Index) {
			needed[i] = partition.End
		}
	}
	return j.cut(ctx, topic, partitions, needed)
}

// measure returns the size of the measurements, and their largest partitions: as many as must go for the log to be roomy.
func (j *Janitor) measure(ctx context.Context) (largest map[*topology.Topic][]int32, size int64, err error) {
	estimate := j.size.Load()
	described, err := j.Cluster.Admin.DescribeAllLogDirs(ctx, nil)
	if err != nil {
		return nil, 0, err
	}
	declared := j.Topology()
	var partitions []kadm.DescribedLogDirPartition
	described.Each(func(folder kadm.DescribedLogDir) {
		folder.Topics.Each(func(partition kadm.DescribedLogDirPartition) {
			if topic := declared.StoredAs(partition.Topic); topic != nil && topic.Class == topology.Measurement && partition.Size > 0 {
				partitions, size = append(partitions, partition), size+partition.Size
			}
		})
	})
	j.size.Add(size - estimate)
	slices.SortFunc(partitions, func(a, b kadm.DescribedLogDirPartition) int { return cmp.Compare(b.Size, a.Size) })
	largest = map[*topology.Topic][]int32{}
	for excess := size - j.roomy(); excess > 0; partitions = partitions[1:] {
		partition := partitions[0]
		topic := declared.StoredAs(partition.Topic)
		largest[topic], excess = append(largest[topic], partition.Partition), excess-partition.Size
	}
	return largest, size, nil
}

package retention

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/topology"
)

const (
	// A state partition is rewritten once it has this many records beyond twice its keys.
	stateSlack = 5000
	// After going through the keys of a topic, the janitor leaves it alone for this many times as long as that took.
	restFactor = 50
)

// neededState returns the first offset of each partition that the current state needs, and so stands in for compaction. If a
// key's last record is far behind, the key is published again, through the spool so that no update is overtaken.
func (j *Janitor) neededState(ctx context.Context, topic *topology.Topic, partitions []kafka.Partition) ([]int64, error) {
	needed, began := make([]int64, len(partitions)), time.Now()
	if began.Before(j.restUntil[topic.Name]) || !slices.ContainsFunc(partitions, func(p kafka.Partition) bool { return p.End-p.Start > stateSlack }) {
		return needed, nil
	}
	latest, err := j.Needed(ctx, topic.Name)
	if err != nil {
		return nil, err
	}
	began = time.Now()
	defer func() { j.restUntil[topic.Name] = time.Now().Add(restFactor * time.Since(began)) }()
	keys := make([]int64, len(partitions))
	for i := range partitions {
		needed[i] = partitions[i].End
	}
	for r, err := range latest {
		if err != nil {
			return nil, err
		} else if i := int(r.Partition); i < len(partitions) {
			needed[i], keys[i] = min(needed[i], r.Offset), keys[i]+1
		}
	}
	farBehind := func(i int, offset int64) bool {
		return i < len(partitions) && partitions[i].End-offset > 2*keys[i]+stateSlack
	}
	for i := range partitions {
		if farBehind(i, needed[i]) {
			return needed, j.refresh(topic, latest, farBehind)
		}
	}
	return needed, nil
}

// refresh has the keys published again whose last records are far behind. What does not fit waits for the next sweep.
func (j *Janitor) refresh(topic *topology.Topic, latest iter.Seq2[*kgo.Record, error], farBehind func(partition int, offset int64) bool) error {
	const mostBytes = 8 << 20
	batch := &spool.Batch{Log: j.Spool.Log(topic.Name)}
	if batch.Log.Unconfirmed() >= spool.OrdinaryEntrySize {
		return nil
	}
	for r, err := range latest {
		if err != nil {
			return err
		} else if batch.Size() >= mostBytes {
			break
		}
		// Another program's tombstone stays where it is until the state is saved.
		if _, foreign := record.ReadStamp(r); foreign == nil && farBehind(int(r.Partition), r.Offset) {
			if err := batch.Add(&spool.Draft{Kind: spool.StateRefresh, Partition: r.Partition, Key: string(r.Key)}); err != nil {
				return err
			}
		}
	}
	if batch.Size() == 0 {
		return nil
	}
	return j.Spool.Append(batch)
}

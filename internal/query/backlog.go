package query

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ingestd/ingestd/internal/archive/backlog"
	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/base/formatversion"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/topology"
)

// addKafka selects samples from the part's Kafka records that are not yet in its files.
func (r *Result) addKafka(ctx context.Context, p *part) error {
	if r.engine.Running == nil {
		return p.snapshot.Away
	}
	if !r.Live {
		r.awaitPublishing(ctx, p)
	}
	if err := r.findPartitions(ctx, p); err != nil {
		return err
	}
	if p.snapshot.Away != nil && r.needsFiles(p) { // Kafka may well have their samples still
		p.progress = map[int32]coldfile.Progress{}
	}
	for i := range p.partitions {
		partition := &p.partitions[i]
		if partition.Away != nil {
			r.suspectPartition(partition, len(p.partitions))
			continue
		} else if err := r.checkExpired(ctx, p, partition); err != nil {
			return err
		}
		if err := r.addBacklog(ctx, p, partition); err != nil {
			return err
		}
	}
	return nil
}

// awaitPublishing waits for the samples that the read needs from the spool, for as long as publishing makes progress.
func (r *Result) awaitPublishing(ctx context.Context, p *part) {
	const patience, patienceWhileDown, longest = 3 * time.Second, 250 * time.Millisecond, time.Minute
	log, needed := r.engine.Spool.Log(p.topic.Name), spool.Position(0)
	for i := range p.claims {
		claim := &p.claims[i]
		if claim.To > log.Confirmed() && (r.Previous || r.touches(&claim.Extent)) {
			needed = max(needed, claim.To)
		}
	}
	const lookEvery = 100 * time.Millisecond
	for began, moved, before := time.Now(), time.Now(), spool.Position(-1); ctx.Err() == nil; {
		sent, wait := r.engine.SentUpTo(p.topic.Name), patience
		if sent != before {
			moved, before = time.Now(), sent
		}
		if !r.engine.KafkaUp() {
			wait = patienceWhileDown
		}
		if sent >= needed || time.Since(moved) >= wait || time.Since(began) >= longest {
			return // what is still not published becomes a lack
		}
		waiting, cancel := context.WithTimeout(ctx, lookEvery)
		if log.WaitConfirmed(waiting, needed) != nil {
			<-waiting.Done() // a failed log answers at once
		}
		cancel()
	}
}

func (r *Result) findPartitions(ctx context.Context, p *part) error {
	asking := ctx
	if !r.engine.KafkaUp() { // ask briefly, since Kafka may be back before the daemon has noticed
		var cancel context.CancelFunc
		asking, cancel = context.WithTimeout(ctx, time.Second)
		defer cancel()
	}
	err := r.learned.kafkaAway
	if err == nil {
		p.partitions, err = r.engine.Cluster.Reachable(asking, p.topic.Name)
	}
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err == nil || errors.Is(err, kafka.ErrNoTopic) || p.topic != r.Topic && kafka.Absent(err):
		return nil
	case r.Live:
		return err
	}
	p.kafkaAway, r.learned.kafkaAway = err, err
	return nil
}

// suspectPartition notes a lack if a partition that is away may have samples of the result. Only their keys can rule that out.
func (r *Result) suspectPartition(away *kafka.Partition, count int) {
	keys := r.storedKeys.asked
	liesThere := func(key string) bool { return kafka.PartitionOf(key, count) == away.Index }
	if len(keys) == 0 || len(r.storedKeys.patterns) > 0 || r.Topic.ShotKeyed() || count != r.Topic.Partitions || slices.ContainsFunc(keys, liesThere) {
		r.suspects.pending(block.Everything(), "Kafka may hold samples that are not yet in Parquet, and a part of it cannot be read: %v", away.Away)
	}
}

// needsFiles reports whether a cold store that is away may have samples of the result.
func (r *Result) needsFiles(p *part) bool {
	if !p.snapshot.Remembered || r.Previous {
		return true
	}
	for _, partition := range p.snapshot.Partitions {
		for range partition.Touching(r.touches) {
			return true
		}
	}
	return false
}

// checkExpired restarts the read if records that Kafka has dropped may be in files that the snapshot lacks.
func (r *Result) checkExpired(ctx context.Context, p *part, partition *kafka.Partition) error {
	before := p.snapshot.Partition(partition.Index)
	if r.Live || p.snapshot.Away != nil || before.Progress.Next >= partition.Start {
		return nil //nolint:nilerr // suspectStore judges a store that is away
	}
	if !r.learned.relist {
		return errStale
	}
	if now := r.engine.Archive.Snapshot(ctx, p.topic.Name, false); now.Away != nil || now.Partition(partition.Index).Next != before.Next {
		return errAgain
	}
	return nil
}

func (r *Result) addBacklog(ctx context.Context, p *part, partition *kafka.Partition) (err error) {
	cluster, tiered := r.engine.Cluster, p.progress[partition.Index]
	if partition.Start < partition.End {
		if err := r.begin(); err != nil {
			return err
		}
	}
	if r.Live {
		if tiered.Next, err = cluster.OffsetAt(ctx, partition, time.Unix(0, max(*r.From, 0))); err != nil {
			return err
		}
	}
	cursor, err := backlog.Resume(ctx, cluster, partition, p.topic, tiered)
	if err != nil {
		return r.kafkaFailed(ctx, err)
	}
	const recordOverhead = topology.OrdinarySampleBytes // a record has more than its sample's arrays
	var keepErr error
	visitor := backlog.Visitor{
		Wanted: func(key []byte) bool {
			return len(r.Keys) == 0 || r.keys.note(string(key)) || r.Topic.ShotKeyed() || r.isSwappedIn(string(key))
		},
		Room: func(bytes int64) error {
			keepErr = r.needRoom(bytes - recordOverhead)
			return keepErr
		},
		Unusable: func(int64, *deadletter.Letter) error { return nil }, // tiering makes the dead letter
		Samples: func(chunks []block.Chunk) error {
			for _, c := range chunks {
				keepErr = errors.Join(keepErr, r.keep(c))
			}
			keepErr = cmp.Or(keepErr, r.giveWay())
			return keepErr
		},
	}
	if r.Live || r.Previous || p.topic.Class != topology.Measurement { // compaction takes records from the middle of a state topic
		err = cursor.Scan(ctx, visitor)
	} else {
		err = cursor.ScanNeeded(ctx, r.engine.backlogOf(partition), r.needsStretch, visitor)
	}
	p.progress[partition.Index] = cursor.Progress
	if err != nil && keepErr == nil {
		return r.kafkaFailed(ctx, err)
	}
	return err
}

// needsStretch reports whether some records have to be fetched. If not, it learns from their extent what it would from them.
func (r *Result) needsStretch(extent *block.Extent) bool {
	if slices.ContainsFunc(extent.Bursts, r.isUnplaced) || r.touches(extent) {
		return true
	}
	for _, key := range extent.Keys.List {
		r.keys.note(key)
	}
	return false
}

func (e *Engine) backlogOf(partition *kafka.Partition) *backlog.Index {
	type name struct {
		topic string
		index int32
	}
	index, _ := e.backlogs.LoadOrStore(name{partition.Topic, partition.Index}, backlog.NewIndex(e.Scratch.Budget))
	return index.(*backlog.Index)
}

// kafkaFailed restarts the read. The next attempt leaves Kafka out, unless the failure was only that records were deleted
// during the read.
func (r *Result) kafkaFailed(ctx context.Context, err error) error {
	if ctx.Err() != nil || errors.Is(err, formatversion.ErrNewer) {
		return err
	}
	if !errors.Is(err, kerr.OffsetOutOfRange) {
		r.learned.kafkaAway = err
	}
	return errAgain
}

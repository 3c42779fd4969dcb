package query

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ingestd/ingestd/internal/archive/backlog"
	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/archive/coldindex"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/kafka"
)

// ErrUnavailable means that Kafka failed in the middle of a read, which may work if tried again.
var ErrUnavailable = errors.New("the read was cut short by Kafka")

// errStale asks for a thorough look at the store.
var errStale = errors.New("the index is out of date")

// gather takes each partition's files, then Kafka from where those end.
func (r *Result) gather(ctx context.Context, e *Engine) error {
	// The files come first: one written later must not seem to reach past Kafka's end.
	var tiered []coldindex.Partition
	var away error
	if !r.Live {
		if tiered, away = e.Catalog.Partitions(ctx, r.Topic.Name, r.thorough); away != nil && (!errors.Is(away, coldindex.ErrAway) || e.Cluster == nil) {
			return away
		}
	}
	partitions, err := r.inKafka(ctx, e, away)
	if err != nil {
		return err
	}
	progress := map[int32]coldfile.Progress{}
	for i := range tiered {
		progress[tiered[i].Index] = tiered[i].Progress
	}
	for i := range partitions { // before the files, which will not expire meanwhile
		partition := &partitions[i]
		if progress[partition.Index].Next < partition.Start && !r.Live && away == nil {
			err = r.checkExpired(ctx, e, partition.Index, progress[partition.Index])
		}
		if err == nil {
			progress[partition.Index], err = r.addBacklog(ctx, e, partition, progress[partition.Index])
		}
		if err != nil {
			return err
		}
	}
	for i := range tiered {
		if err := r.addFiles(&tiered[i]); err != nil {
			return err
		}
	}
	for index, each := range progress {
		for _, gap := range each.Gaps {
			if r.crosses(gap.From, gap.To) && !r.Live && away == nil {
				r.warn(fmt.Sprintf("gap in partition %d: %s", index, gap))
			}
		}
	}
	for i := 0; r.Previous && i < len(tiered); i++ {
		if err := r.addPrevious(&tiered[i]); err != nil {
			return err
		}
	}
	return r.finishScratch()
}

// checkExpired returns nil only if the records that Kafka has dropped were never tiered.
func (r *Result) checkExpired(ctx context.Context, e *Engine, index int32, before coldfile.Progress) error {
	now, err := e.Catalog.Partitions(ctx, r.Topic.Name, false)
	if slices.ContainsFunc(now, func(p coldindex.Partition) bool { return p.Index == index && p.Progress.Next != before.Next }) {
		return fmt.Errorf("%w: %w", ErrUnavailable, kerr.OffsetOutOfRange)
	} else if err == nil && !r.thorough {
		return errStale
	}
	return err
}

// inKafka goes on without one tier, but not without both.
func (r *Result) inKafka(ctx context.Context, e *Engine, storeAway error) ([]kafka.Partition, error) {
	if e.Cluster == nil {
		return nil, nil
	}
	asking := ctx
	if !e.KafkaUp() { // but it may be back before anyone knows
		var cancel context.CancelFunc
		asking, cancel = context.WithTimeout(ctx, time.Second)
		defer cancel()
	}
	partitions, err := e.Cluster.Partitions(asking, r.Topic.Name)
	switch kafkaAway := err != nil && !errors.Is(err, kafka.ErrNoTopic); {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case kafkaAway && (storeAway != nil || r.Live):
		return nil, errors.Join(storeAway, err)
	case kafkaAway:
		r.OneTierOnly = true
		r.warn(fmt.Sprintf("only what is in Parquet was read, so recent samples may be missing: %v", err))
		return nil, nil
	case storeAway != nil:
		r.OneTierOnly = true
		r.warn(fmt.Sprintf("only what is in Kafka was read, so older samples may be missing: %v", storeAway))
	}
	return partitions, nil
}

func (r *Result) addFiles(partition *coldindex.Partition) error {
	wanted := false
	for _, name := range partition.Series {
		if wanted = wanted || r.wantsSeries(name); len(r.Keys) > 0 {
			r.keys.note(name.Key())
		} else if wanted {
			break
		}
	}
	lastNumber, lastTime := int64(-1), int64(math.MinInt64)
	for _, file := range partition.Files {
		// Late samples can be in any file, so one that is missing between others matters to every read.
		lacking, near := file.Number-lastNumber-1, r.crosses(min(lastTime, file.First), max(lastTime, file.First))
		if lacking > 0 && near && !r.thorough {
			return errStale // they may have been put back
		} else if lacking > 0 && (lastNumber >= 0 || r.window.Shot != "" && r.window.To <= file.First) {
			r.warn(fmt.Sprintf("the cold store lacks %d files before %s", lacking, file.Name()))
		}
		if lastNumber, lastTime = file.Number, file.Last; wanted && file.First <= r.to && file.Last >= r.from && r.mayHaveShots(file) {
			if err := r.addSource(&source{entry: file, order: int(file.Number)}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *Result) addSource(from *source) error {
	selected := false
	err := r.eachPiece(from, func(p *piece) error {
		if selected = true; r.tally != nil {
			return r.count(p)
		}
		r.weigh(p)
		return nil
	})
	if err != nil || !selected || r.tally != nil && r.thorough {
		return err
	}
	r.sources = append(r.sources, from)
	return r.files.check(from)
}

// eachPiece visits what the query selects of a file.
func (r *Result) eachPiece(from *source, visit func(*piece) error) error {
	schema, runs, err := r.files.contents(from)
	if err != nil {
		return err
	}
	presented := r.presented(schema)
	for i, run := range runs {
		r.eachSelected(schema, run.Series, run.First, run.Last, func(series block.Series, first, last int64) {
			if err == nil {
				err = visit(&piece{series: series, schema: presented, from: first, to: last, file: from, run: &run, order: from.order<<24 + i})
			}
		})
	}
	return err
}

func (r *Result) addBacklog(ctx context.Context, e *Engine, partition *kafka.Partition, tiered coldfile.Progress) (_ coldfile.Progress, err error) {
	if r.Live {
		if tiered.Next, err = r.liveStart(ctx, e, partition); err != nil {
			return tiered, err
		}
	}
	cursor, err := backlog.Resume(ctx, e.Cluster, partition, r.Topic.Key, tiered)
	if err != nil {
		return tiered, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	var keepErr error
	err = cursor.Scan(ctx, backlog.Visitor{
		Wanted:   func(key []byte) bool { return r.keys.noteBytes(key) || r.Topic.ShotKeyed() || len(r.Keys) == 0 },
		Unusable: func(int64, *deadletter.Letter) error { return nil }, // tiering makes the dead letter
		Samples: func(parts []*block.Block) error {
			for _, b := range parts {
				keepErr = errors.Join(keepErr, r.keep(b))
			}
			return keepErr
		},
	})
	if err != nil && keepErr == nil {
		err = fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return cursor.Progress, err
}

// liveStart is the first offset that was published in the window, in a partition that a wanted key goes to.
func (r *Result) liveStart(ctx context.Context, e *Engine, partition *kafka.Partition) (int64, error) {
	if len(r.Keys) > 0 && !slices.ContainsFunc(r.Keys, func(key string) bool { return kafka.PartitionOf(key, r.Topic.Partitions) == partition.Index }) {
		return partition.End, nil
	}
	return e.Cluster.OffsetAt(ctx, partition, time.Unix(0, max(r.from, 0)))
}

// keyring knows which of a query's keys the topic has, and some others to offer.
type keyring struct {
	wanted, others map[string]bool
}

const mostOffered = 20_000

func (k *keyring) note(key string) (wanted bool) {
	if _, wanted = k.wanted[key]; wanted {
		k.wanted[key] = true
	} else if len(k.wanted) > 0 && len(k.others) < mostOffered {
		k.others[key] = true
	}
	return wanted
}

func (k *keyring) noteBytes(key []byte) bool { return len(k.wanted) > 0 && k.note(string(key)) }

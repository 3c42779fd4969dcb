package query

import (
	"context"
	"errors"
	"fmt"

	"github.com/ingestd/ingestd/internal/backlog"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/coldfile"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/kafka"
)

// gather takes each partition's files, then Kafka from where those end.
func (r *Result) gather(ctx context.Context, e *Engine) error {
	// The files come first: one written later must not seem to reach past Kafka's end.
	tiered := map[int32]*tieredPart{}
	indexes, err := coldfile.Partitions(e.Store, r.query.Topic.Name)
	if err != nil {
		return err
	}
	for _, index := range indexes {
		tiered[index] = &tieredPart{}
		if err := r.addFiles(ctx, e, index, tiered[index]); err != nil {
			return err
		}
	}
	partitions, err := e.Cluster.Partitions(ctx, r.query.Topic.Name)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil && !errors.Is(err, kafka.ErrNoTopic) {
		r.warn(fmt.Sprintf("only what is in Parquet was read, so recent samples may be missing: %v", err))
	}
	for i := range partitions {
		partition := &partitions[i]
		if tiered[partition.Index] == nil {
			tiered[partition.Index] = &tieredPart{}
		}
		if err := r.addBacklog(ctx, e, partition, tiered[partition.Index]); err != nil {
			return err
		}
	}
	for index, part := range tiered {
		for _, gap := range part.progress.Gaps {
			if r.crosses(gap) {
				r.warn(fmt.Sprintf("gap in partition %d: %s", index, gap))
			}
		}
	}
	return r.finishScratch()
}

// tieredPart is how much of a partition has been taken.
type tieredPart struct {
	nextFile int64
	progress coldfile.Progress
}

func (r *Result) addFiles(ctx context.Context, e *Engine, index int32, part *tieredPart) error {
	refs, err := coldfile.List(e.Store, r.query.Topic.Name, index)
	if err != nil {
		return err
	}
	for i, ref := range refs {
		if ref.Number < part.nextFile {
			continue
		} else if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if part.nextFile > 0 && ref.Number > part.nextFile {
			r.warn(fmt.Sprintf("the cold store lacks %d files before %s", ref.Number-part.nextFile, ref.Name()))
		}
		file, err := r.addFile(&source{ref: ref})
		if err == nil && i == len(refs)-1 {
			part.progress, err = file.Progress()
		}
		if err != nil {
			return err
		}
		part.nextFile = ref.Number + 1
	}
	return nil
}

func (r *Result) addFile(from *source) (*coldfile.File, error) {
	file, err := r.files.open(from)
	if err != nil {
		return nil, err
	}
	runs, err := file.Runs()
	schema := r.presented(file.Schema)
	for _, run := range runs {
		r.eachSelected(file.Schema, run.Series, run.First, run.Last, func(series block.Series, first, last int64) {
			r.pieces = append(r.pieces, piece{series, schema, first, last, from, &run, len(r.pieces)})
		})
	}
	return file, err
}

func (r *Result) addBacklog(ctx context.Context, e *Engine, partition *kafka.Partition, part *tieredPart) error {
	if part.progress.Next < partition.Start { // it may have been tiered and deleted since the files were listed
		if err := r.addFiles(ctx, e, partition.Index, part); err != nil {
			return err
		}
		if part.progress.TopicID == partition.TopicID() && part.progress.Next >= partition.End {
			return nil
		}
	}
	topic := r.query.Topic
	cursor, err := backlog.Resume(ctx, e.Cluster, partition, topic.Key, part.progress)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	var scratchErr error
	err = cursor.Scan(ctx, backlog.Visitor{
		Wanted:   func(key []byte) bool { return topic.ShotKeyed() || r.wantsKey(string(key)) },
		Unusable: func(int64, *deadletter.Letter) error { return nil }, // tiering makes the dead letter
		Samples: func(parts []*block.Block) error {
			for _, b := range parts {
				scratchErr = errors.Join(scratchErr, r.keep(b))
			}
			return scratchErr
		},
	})
	if part.progress = cursor.Progress; err != nil && scratchErr == nil {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return err
}

// ErrUnavailable means that Kafka failed in the middle of a read, which may work if tried again.
var ErrUnavailable = errors.New("the read was cut short by Kafka")

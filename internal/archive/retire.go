package archive

import (
	"cmp"
	"context"
	"errors"

	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/archive/coldindex"
	"github.com/ingestd/ingestd/internal/block/sequence"
)

// Remove deletes those of a topic's files that are in a set of numbers by folder. A partition's last file says how far
// tiering has come, so one without samples first takes its place.
func (a *Archive) Remove(ctx context.Context, topic string, files sequence.Set) error {
	snapshot := a.Snapshot(ctx, topic, false)
	for _, partition := range snapshot.Partitions {
		ref := coldfile.Ref{Topic: topic, Partition: partition.Index}
		if last := partition.Last(); last != nil && last.Number < int64(files.Next(ref.Folder())) {
			if err := a.commitProgress(ctx, topic, &partition); err != nil && !errors.Is(err, ErrConflict) { // another writer's file serves as well
				return err
			}
		}
	}
	if away := cmp.Or(snapshot.Away, a.Snapshot(ctx, topic, false).Away); away != nil {
		return away
	}
	for _, partition := range snapshot.Partitions {
		ref := coldfile.Ref{Topic: topic, Partition: partition.Index}
		for _, numbers := range files[ref.Folder()] {
			for ref.Number = int64(numbers.From); ref.Number < int64(numbers.To); ref.Number++ {
				if err := a.Store.Remove(ctx, ref.Name()); err != nil {
					return err
				}
			}
		}
	}
	return a.Snapshot(ctx, topic, true).Away
}

// commitProgress writes a file that has only a footer, with the sample numbers of all the files before it.
func (a *Archive) commitProgress(ctx context.Context, topic string, base *coldindex.Partition) error {
	schema, err := base.Last().Schema()
	if err != nil {
		return err
	}
	upload, err := a.NewUpload(ctx)
	if err != nil {
		return err
	}
	defer upload.Close()
	progress := base.Progress
	progress.First = progress.Next
	if err := coldfile.NewWriter(upload, schema, 1).Close(&progress); err != nil {
		return err
	}
	return a.Commit(ctx, topic, base, upload)
}

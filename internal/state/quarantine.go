package state

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/base/formatversion"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/record"
)

// vet returns a record's stamp, and whether it holds state of ours or deletes a key.
func (k *Keeper) vet(ctx context.Context, partition *kafka.Partition, r *kgo.Record) (stamp record.Stamp, usable bool, err error) {
	if stamp, err = record.ReadStamp(r); err == nil && !k.fitsOwnSource(stamp, partition.Index) {
		stamp, err = record.Stamp{}, record.ErrFalseStamp
	}
	if errors.Is(err, record.ErrFalseStamp) && k.FalseStamp != nil {
		k.FalseStamp(record.FalseStamps(k.Topic, partition.Index, r.Offset))
	}
	switch {
	case errors.Is(err, formatversion.ErrNewer):
		return stamp, false, err
	case r.Value == nil: // whoever wrote a tombstone, compaction will honour it
		return stamp, true, nil
	case err != nil:
		return stamp, false, k.quarantine(ctx, partition, r, deadletter.OfRecord(r, deadletter.Foreign, err))
	case !record.LooksLikeState(r):
		return stamp, false, k.quarantine(ctx, partition, r, deadletter.OfRecord(r, deadletter.Undecodable, errors.New("it is no state record")))
	}
	return stamp, true, nil
}

// fitsOwnSource is false for a stamp that names a source of this daemon's, and is not what that would have written.
// Compaction leaves no unbroken run of proofs, so those of other daemons cannot be checked.
func (k *Keeper) fitsOwnSource(stamp record.Stamp, partition int32) bool {
	prover := k.provers.Of(k.log, stamp.Source)
	return prover == nil || stamp.Skipped == 0 && stamp.Proof == prover.Prove(partition, stamp.Numbers)
}

// quarantine makes a dead letter of a record once, although every start reads it again. A topic with history leaves this to tiering.
func (k *Keeper) quarantine(ctx context.Context, partition *kafka.Partition, r *kgo.Record, letter *deadletter.Letter) error {
	if !k.Writes || k.hasHistory() {
		return nil
	}
	name, place := fmt.Sprintf("refused.%s.%d", k.Topic, partition.Index), record.PlaceOf(partition, r)
	var last record.Place
	if err := k.Bookmarks.Load(name, &last); err != nil || last.TopicID == place.TopicID && last.Offset >= place.Offset {
		return err
	}
	if err := k.Letters.Write(ctx, letter); err != nil {
		return err
	}
	return k.Bookmarks.Save(name, place)
}

package publish

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/spool"
)

var errSampleTooSlow = errors.New("the parts of a sample were so far apart that tiering may have given it up")

// partSize returns how much of a sample fits in each of its records, or 0 if hardly anything does.
func (g *gatherer) partSize(r *kgo.Record) int {
	const ownHeaders, least = 128, 256
	if size := min(len(r.Value)+g.producer.Spare(r)-ownHeaders, record.MaxValueSize); size >= least {
		return size
	}
	return 0
}

// addParts sends one sample as several records, in as many rounds as they fill. Those rounds confirm
// nothing of the entry, so whatever interrupts them has the sample sent from its start again.
func (g *gatherer) addParts(ctx context.Context, entry *spool.Entry, stamp record.Stamp, partition int32, partSize int) error {
	begun := false
	for part := range record.Parts(entry.Key, entry.Value, stamp, partSize) {
		if spool.Position(g.round.Size()) >= g.roundSize() {
			g.round.endsInSample = begun
			if err := g.nextRound(ctx, g.entryStart); err != nil {
				return err
			}
		}
		part.Partition, begun = partition, true
		g.round.Add(part)
		g.round.lastStamps[partition] = stamp
	}
	g.round.samples++
	return nil
}

// awaitRoomFor takes the memory for reading an entry that is larger than a round. The round before it goes
// first, since whoever waits with a turn for publishing could keep the holder of that memory from ending.
func (g *gatherer) awaitRoomFor(ctx context.Context, size int, at spool.Position) (err error) {
	if err := g.finishRound(ctx, at); err != nil {
		return err
	}
	g.largeEntry.Release()
	if g.largeEntry, err = g.Memory.Reserve(ctx, memory.LargeSamples, int64(size)); err != nil {
		return err
	}
	return g.awaitMemory(ctx, at)
}

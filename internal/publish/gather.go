package publish

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/spool"
)

// UsualRound is about how many bytes of a backlog go into one round.
const UsualRound = 3 << 20

// round is the records of the log up to a position.
type round struct {
	*kafka.Round
	// memory is the round's turn, which ends when the round is sent.
	memory  *memory.Hold
	upTo    spool.Position
	samples uint64
	// ahead is set if it comes after an entry that was left out, and so confirms nothing.
	ahead bool
	// endsInSample is set if the next round has more parts of its last sample.
	endsInSample bool
	// lastStamps has the stamp of each partition's last record.
	lastStamps []record.Stamp
	// found has the end of each partition in which entries were found to have arrived before.
	found map[int32]record.Place
}

// gatherer reads the log into rounds.
type gatherer struct {
	*session
	rounds  chan *round
	routing routing
	arrived []arrivals
	letters *deadletter.Bag
	round   *round
	// merging is set once the merger has begun. A log without state never needs it.
	merging bool
	// ahead is set once an entry has been left out because its partition is away.
	ahead bool

	// entryStart is the position of the block that is being added, and largeEntry the memory of one above the ordinary size.
	entryStart spool.Position
	largeEntry *memory.Hold

	source     spool.Source
	sourceText string
	// One record serves all blocks, since a round copies it.
	record  kgo.Record
	headers record.HeaderBuffer
}

func (g *gatherer) run(ctx context.Context) error {
	g.startRound()
	defer func() { g.round.memory.Release() }()
	for reader := g.Log.NewReader(g.Log.Confirmed()); g.Log.Kept() || g.Log.Unconfirmed() > 0; {
		if ctx.Err() != nil {
			return ctx.Err()
		} else if reader.Position() >= g.Log.Synced() {
			g.await(ctx, reader.Position()+1, g.Pace.stretch(checkpointEvery)) // the log may be released meanwhile
		} else if err := g.gatherNext(ctx, reader); err != nil {
			return err
		}
	}
	return errNothingKept
}

func (g *gatherer) startRound() {
	g.round = &round{Round: g.producer.NewRound(), lastStamps: make([]record.Stamp, len(g.partitions)), found: map[int32]record.Place{}}
}

// copies is about how many times a round's entries are in memory, as they are read, gathered, compressed and sent.
const copies = 4

// roundSize is about the most of a backlog that goes into the next round. Two rounds fit in the memory for publishing.
func (g *gatherer) roundSize() spool.Position {
	const probe = 512 << 10
	if g.probing.Load() {
		return probe
	}
	return spool.Position(min(UsualRound, g.Memory.LargestTurn(memory.Publishing)/(2*copies)))
}

// awaitMemory takes a turn for a round of the entries that wait.
func (g *gatherer) awaitMemory(ctx context.Context, from spool.Position) (err error) {
	const least = 16 << 10
	g.round.memory, err = g.Memory.Reserve(ctx, memory.Publishing, least+copies*int64(min(g.Log.Synced()-from, g.roundSize())))
	return err
}

// gatherNext takes all that is synced, up to about a full batch for each of a few partitions.
func (g *gatherer) gatherNext(ctx context.Context, reader *spool.Reader) error {
	const largestRound = 8 << 20
	g.Log.GiveWay(ctx)
	if err := g.awaitMemory(ctx, reader.Position()); err != nil {
		return err
	}
	defer func() { // an idle topic holds no buffers
		reader.Rest()
		g.record = kgo.Record{}
		g.largeEntry.Release()
	}()
	reader.Room = func(size int) error { return g.awaitRoomFor(ctx, size, reader.Position()) }
	for end := reader.Position() + g.roundSize(); reader.Position() < min(g.Log.Synced(), end); {
		entries, err := reader.Next()
		if err != nil {
			return err
		}
		for i := range entries {
			if err := g.add(ctx, &entries[i]); err != nil {
				return err
			}
			// Merged state can be far larger than its updates.
			if g.round.Size() >= largestRound {
				if err := g.nextRound(ctx, entries[i].End); err != nil {
					return err
				}
			}
		}
	}
	return g.finishRound(ctx, reader.Position())
}

// nextRound ends a round that has grown large, and takes a turn for another.
func (g *gatherer) nextRound(ctx context.Context, upTo spool.Position) error {
	if err := g.finishRound(ctx, upTo); err != nil {
		return err
	}
	return g.awaitMemory(ctx, upTo)
}

func (g *gatherer) finishRound(ctx context.Context, upTo spool.Position) error {
	if err := g.letters.Sync(ctx); err != nil {
		return err
	}
	if g.round.upTo, g.round.ahead = upTo, g.ahead; !g.ahead {
		g.lettersUpTo = max(g.lettersUpTo, upTo)
	}
	g.producer.Seal(g.round.Round)
	g.round.memory.Resize(g.round.Memory())
	select {
	case g.rounds <- g.round:
		g.startRound()
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

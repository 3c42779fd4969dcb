package ingest

import (
	"errors"
	"runtime"

	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/topology"
)

// OwnRoom is the memory that the batch of a stream may take without asking the budget.
const OwnRoom = 12 << 10

// ErrCramped means that a request needs a larger turn. Nothing of it has been written, so it can be read again with a new batch.
var ErrCramped = errors.New("the request needs more memory")

// footprint is about the memory that the batch takes. Its buffers grow by doubling, or to just the size of a large sample,
// and keep their size once they are written.
func (b *Batch) footprint() int64 {
	b.largest = max(b.largest, b.Size()+b.letters.Size())
	return int64(b.remembered + 2*b.largest - min(b.largestSample, b.largest))
}

// borrowRoom reports whether the batch of a stream may take the memory that it does.
func (b *Batch) borrowRoom() bool {
	if b.borrowed.Recalled() {
		b.cramped = true
		return false
	}
	needed := b.footprint() - OwnRoom
	if needed <= b.borrowed.Size() {
		return true
	}
	if b.borrowed == nil {
		b.borrowed = b.intake.Memory.Lasting(memory.Feeds)
		runtime.AddCleanup(b, (*memory.Hold).Release, b.borrowed) // for a feed that a reload drops
	}
	if b.cramped = !b.borrowed.Borrow(needed + needed/4); b.cramped {
		b.borrowed.Resize(needed)
	}
	return !b.cramped
}

// Borrows reports whether Rest would give any memory back.
func (b *Batch) Borrows() bool { return b.borrowed.Size() > 0 }

// Rest frees the memory of a batch that has been written. Like Arrive, it ends the life of the batch's series.
func (b *Batch) Rest() { b.forget() }

// LargestExpansion is the most memory that one part of a body may take once it is decompressed.
func (b *Batch) LargestExpansion() int {
	usual := int(min(3*int64(b.Limits().BodySize), b.intake.Memory.LargestTurn(memory.Posts)*3/4))
	return max(usual, b.intake.OneSampleBody(b.rules.Topology.Lookup(b.Origin.Target)))
}

// OneSampleBody is the size of an Arrow body with a topic's largest sample, if that is large. No limit on bodies is below it.
func (in *Intake) OneSampleBody(topic *topology.Topic) int {
	const besideArrays = 1 << 20
	if topic == nil || topic.Class != topology.Measurement || topic.LargestArrays() <= topology.OrdinarySampleBytes {
		return 0
	}
	return min(topic.LargestArrays(), in.Memory.LargestSample()) + besideArrays
}

// NeedRoom tells the batch of a request that the reader of its format takes so many bytes.
func (b *Batch) NeedRoom(reader int64) error {
	b.readerRoom = max(b.readerRoom, reader)
	_, err := b.fitTurn()
	return err
}

// fitTurn grows a request's turn to what the request takes. It reports whether that is more than any turn can have.
func (b *Batch) fitTurn() (outgrown bool, err error) {
	if b.Turn == nil {
		return false, nil
	}
	needed := b.footprint() + b.readerRoom + b.BodyRoom
	if needed <= b.Turn.Size() {
		return false, nil
	}
	largest := b.intake.Memory.LargestTurn(memory.Posts)
	switch grown := min(needed+needed/4, largest); {
	case b.Turn.Borrow(grown):
	case len(b.written) == 0 && !b.letters.Wrote():
		return false, ErrCramped
	default:
		b.Turn.Resize(grown)
	}
	return needed > largest && !b.isOneSample(), nil
}

// isOneSample reports whether the batch has little but one large sample. That cannot be sent in parts, and limits.memory allows for it.
func (b *Batch) isOneSample() bool {
	return b.largestSample > 0 && b.Size() < b.largestSample+2*BlockSize
}

package linefeed

import (
	"bytes"
	"context"
	"log/slog"

	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/base/scratch"
)

// The buffer starts small, for the many quiet connections, and grows for the few busy ones.
const firstBuffer, busyBuffer = 4 << 10, 256 << 10

// lineBuffer holds the bytes of a connection that are no whole lines yet.
type lineBuffer struct {
	data []byte
	// hold has the memory of data beyond its first size.
	hold *memory.Hold
	// parked has the start of a long line for which there was no memory. Data follows it.
	parked *scratch.Buffer
	space  *scratch.Space
}

func newLineBuffer(space *scratch.Space) lineBuffer {
	return lineBuffer{data: make([]byte, 0, firstBuffer), hold: space.Budget.Lasting(memory.Feeds), space: space}
}

func (b *lineBuffer) full() bool { return len(b.data) == cap(b.data) }

// grow doubles the buffer, if there is memory to spare.
func (b *lineBuffer) grow() bool {
	if !b.hold.Borrow(int64(2*cap(b.data) - firstBuffer)) {
		return false
	}
	b.moveTo(2 * cap(b.data))
	return true
}

func (b *lineBuffer) moveTo(size int) { b.data = append(make([]byte, 0, size), b.data...) }

// shrink gives back the memory that the bytes in the buffer do not need.
func (b *lineBuffer) shrink() {
	if size := max(2*len(b.data), firstBuffer); size < cap(b.data) {
		b.moveTo(size)
		b.hold.Resize(int64(size - firstBuffer))
	}
}

// makeRoom leaves room for more bytes, in memory that the budget knows of.
func (b *lineBuffer) makeRoom() {
	covered := !b.hold.Recalled() && b.hold.Borrow(int64(cap(b.data)-firstBuffer))
	if covered && (!b.full() || b.parked == nil && b.grow()) {
		return
	}
	if len(b.data) < firstBuffer {
		b.moveTo(firstBuffer)
	} else if err := b.park(); err != nil {
		slog.Warn("a long line stays in memory, beyond limits.memory", "error", err)
		b.moveTo(2 * len(b.data))
	}
	b.hold.Resize(int64(cap(b.data) - firstBuffer))
}

func (b *lineBuffer) park() error {
	if b.parked == nil {
		b.parked = b.space.NewBuffer(memory.Feeds)
	}
	written, err := b.parked.Write(b.data)
	if b.data = b.data[:copy(b.data, b.data[written:])]; err == nil {
		b.moveTo(firstBuffer)
	}
	return err
}

// waitsForNewline reports whether the last bytes only lengthen a parked line that is still within a limit.
func (b *lineBuffer) waitsForNewline(last, limit int) bool {
	return b.parked != nil && bytes.IndexByte(b.data[len(b.data)-last:], '\n') < 0 && int(b.parked.Size())+len(b.data) <= limit
}

// unpark brings all the bytes into data, for which it waits for a turn. The caller must makeRoom, and then release that.
func (b *lineBuffer) unpark(ctx context.Context) (turn *memory.Hold, err error) {
	if b.parked == nil {
		return nil, nil
	}
	size := int(b.parked.Size())
	turn, _ = b.space.Budget.Reserve(context.WithoutCancel(ctx), memory.Feeds, int64(4*size))
	whole := make([]byte, size, size+len(b.data))
	_, err = b.parked.ReadAt(whole, 0)
	b.parked.Close()
	if b.parked = nil; err == nil {
		b.data = append(whole, b.data...)
	}
	return turn, err
}

package scratch

import (
	"io"
	"sync"

	"github.com/ingestd/ingestd/internal/base/memory"
)

// ChunkSize is the steps in which a buffer takes memory.
const ChunkSize = 64 << 10

// spareChunks is memory that is quicker to use again than new memory is.
var spareChunks = sync.Pool{New: func() any { return new([ChunkSize]byte) }}

// Buffer is bytes that are appended, and read from anywhere. It is for one goroutine at a time, which must Close it.
type Buffer struct {
	space *Space
	hold  *memory.Hold
	file  *file
	// The chunks follow the bytes that are in the file.
	inFile, size int64
	chunks       []*[ChunkSize]byte
}

// NewBuffer returns an empty buffer, whose memory is held for a use.
func (s *Space) NewBuffer(use memory.Use) *Buffer {
	return &Buffer{space: s, hold: s.Budget.Lasting(use)}
}

// Size is the count of bytes written.
func (b *Buffer) Size() int64 { return b.size }

// Write appends bytes.
func (b *Buffer) Write(data []byte) (written int, err error) {
	const mostChunks = 512
	for written < len(data) {
		if b.size-b.inFile == int64(len(b.chunks))*ChunkSize {
			if len(b.chunks) == mostChunks || !b.hold.Borrow(b.hold.Size()+ChunkSize) {
				return b.writeThrough(data, written)
			}
			b.chunks = append(b.chunks, spareChunks.Get().(*[ChunkSize]byte))
		}
		copied := copy(b.chunks[len(b.chunks)-1][(b.size-b.inFile)%ChunkSize:], data[written:])
		written, b.size = written+copied, b.size+int64(copied)
	}
	return written, nil
}

// writeThrough puts the rest of some data in the file, behind all that is in memory.
func (b *Buffer) writeThrough(data []byte, written int) (int, error) {
	if err := b.Evict(); err != nil {
		return written, err
	}
	if err := b.appendToFile(data[written:]); err != nil {
		return written, err
	}
	b.size = b.inFile
	return len(data), nil
}

func (b *Buffer) appendToFile(data []byte) (err error) {
	if b.file == nil {
		if b.file, err = b.space.newFile(); err != nil {
			return err
		}
	}
	if err = b.file.append(data); err == nil {
		b.inFile += int64(len(data))
	}
	return err
}

// Evict moves the buffer's bytes out of memory.
func (b *Buffer) Evict() error {
	for ; len(b.chunks) > 0; b.chunks = b.chunks[1:] {
		if err := b.appendToFile(b.chunks[0][:min(b.size-b.inFile, ChunkSize)]); err != nil {
			return err
		}
		spareChunks.Put(b.chunks[0])
	}
	b.chunks = nil
	b.hold.Release()
	return nil
}

// ReadAt implements io.ReaderAt.
func (b *Buffer) ReadAt(into []byte, at int64) (read int, err error) {
	if at < b.inFile {
		read, err = b.file.ReadAt(into[:min(int64(len(into)), b.inFile-at)], at)
	}
	for err == nil && read < len(into) {
		place := at + int64(read) - b.inFile
		if at+int64(read) >= b.size {
			return read, io.EOF
		}
		chunk := b.chunks[place/ChunkSize][:min(b.size-b.inFile-place/ChunkSize*ChunkSize, ChunkSize)]
		read += copy(into[read:], chunk[place%ChunkSize:])
	}
	return read, err
}

// Close empties the buffer, which can then be used again.
func (b *Buffer) Close() {
	for _, chunk := range b.chunks {
		spareChunks.Put(chunk)
	}
	b.file.close()
	b.hold.Release()
	*b = Buffer{space: b.space, hold: b.hold}
}

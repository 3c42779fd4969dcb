package spool

import (
	"errors"
	"io"
	"sync"

	"github.com/ingestd/ingestd/internal/base/disk"
	"github.com/ingestd/ingestd/internal/base/memory"
)

const (
	// A read of this size stays in the processor's cache while it is checked and copied.
	usualRead    = 512 << 10
	evictionStep = 2 << 20
	// In a segment that still grows, a reader leaves this much behind it for the appends to evict.
	leftToAppends = 8 << 20
)

var spareBuffers sync.Pool

// window is the bytes of a segment from some offset on. It reads whole sectors, so that a backlog
// which has left the page cache can come straight from the disk, without being put there again.
type window struct {
	file   disk.File
	direct bool
	// cached is how many of the bytes that were read stay in the page cache.
	cached int64
	// buffer has the file's bytes from start on. The first lead of them come before the window.
	buffer []byte
	start  int64
	lead   int
}

// moveTo empties the window.
func (w *window) moveTo(file disk.File, offset int64, direct bool) {
	if w.buffer == nil {
		if spare, found := spareBuffers.Get().(*[]byte); found {
			w.buffer = *spare
		}
	}
	lead := offset % disk.Sector
	*w = window{file: file, direct: direct, buffer: w.buffer[:0], start: offset - lead, lead: int(lead)}
}

// extend returns the window's first bytes, which are fewer than asked for only at the file's end.
func (w *window) extend(size int) ([]byte, error) {
	kept, end := len(w.buffer)/disk.Sector*disk.Sector, (w.lead+size+disk.Sector-1)/disk.Sector*disk.Sector
	if end > cap(w.buffer) {
		room := end + min(end/4, usualRead) // so that a slightly longer read fits too
		memory.Expect(room)
		w.buffer = append(disk.NewSectors(room), w.buffer...)
	}
	read, from := w.file.ReadAt, w.start+int64(kept)
	if w.direct {
		read = w.file.ReadDirect
	}
	added, err := read(w.buffer[kept:end], from)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	// Published entries are hardly ever read again, so their pages are dropped from the page cache and reused
	// by the next appends. A cache that only grew would be slower, and would push out what other programs need.
	if behind := (from + int64(added)) / evictionStep * evictionStep; behind > max(from, w.cached) && !w.direct {
		w.file.Evict(behind - w.cached)
	}
	w.buffer = w.buffer[:kept+added]
	return w.buffer[min(w.lead, len(w.buffer)):min(w.lead+size, len(w.buffer))], nil
}

// release lets other readers use the window's memory.
func (w *window) release() {
	if w.buffer != nil && cap(w.buffer) <= 2*OrdinaryEntrySize {
		spareBuffers.Put(new(w.buffer))
	}
	*w = window{}
}

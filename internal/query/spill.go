package query

import (
	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/base/pack"
	"github.com/ingestd/ingestd/internal/base/scratch"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/wire/parquet"
	"github.com/ingestd/ingestd/internal/wire/zstdframe"
)

const (
	// largestPlainSpill keeps a backlog that Kafka holds compressed from filling the spool's disk. Samples beyond it are
	// compressed, but for large ones, which that would put in memory a third time.
	largestPlainSpill = 256 << 20
	// mostKept bounds the bytes of pages that stay in memory as they are, while the budget has that to spare.
	mostKept = 32 << 20
	// pageBytes is the memory of a page without its counts.
	pageBytes = 96
)

// spill holds samples for the time of a read: those from Kafka, and those of files that would be slow to read again.
type spill struct {
	bytes *scratch.Buffer
	// pagedRuns has the pages of each run that is in pages. Those without data are in bytes.
	pagedRuns [][]parquet.StoredPage
	kept      *memory.Hold
	buffer    pack.Writer
}

// spilled is where a block is in a spill.
type spilled struct {
	at         int64
	size       int
	compressed bool
}

func (s spilled) pack(w *pack.Writer) {
	w.Ints(s.at, int64(s.size))
	w.Bool(s.compressed)
}

func unpackSpilled(r *pack.Reader) spilled { return spilled{r.Int64(), r.Int(), r.Bool()} }

func newSpill(space *scratch.Space) spill {
	return spill{bytes: space.NewBuffer(memory.Reads), kept: space.Budget.Lasting(memory.Reads)}
}

// add stores a block, with the place of the one that follows it, if one does.
func (s *spill) add(b *block.Block, next spilled) (spilled, error) {
	const headers = 16 << 10
	s.buffer = memory.Grow(s.buffer[:0], b.Size()+headers)
	next.pack(&s.buffer)
	b.PackSamples(&s.buffer)
	place, data := spilled{at: s.bytes.Size()}, []byte(s.buffer)
	if place.compressed = place.at > largestPlainSpill && !b.Large(); place.compressed {
		data = zstdframe.Append(nil, data)
	}
	place.size = len(data)
	_, err := s.bytes.Write(data)
	return place, err
}

func (s *spill) block(place spilled, schema *topology.Schema) (b *block.Block, next spilled, err error) {
	data, err := s.read(place.at, place.size)
	if err == nil && place.compressed {
		data, err = zstdframe.AppendExpanded(nil, data)
	}
	if err != nil {
		return nil, next, err
	}
	r := pack.Reader(data)
	next = unpackSpilled(&r)
	return block.UnpackSamples(&r, schema), next, nil
}

// read returns bytes that last until the spill is next used.
func (s *spill) read(at int64, size int) ([]byte, error) {
	s.buffer = memory.Grow(s.buffer[:0], size)[:size]
	_, err := s.bytes.ReadAt(s.buffer, at)
	return s.buffer, err
}

// addPages keeps those of a run, and returns the run's number.
func (s *spill) addPages(pages []block.Page) (number int, err error) {
	stored, row := make([]parquet.StoredPage, len(pages)), 0
	for i, page := range pages {
		stored[i], row = parquet.StoredPage{Page: page, Row: row, Size: len(page.Data)}, row+page.Rows
		if size := s.kept.Size() + int64(cap(page.Data)); err == nil && (size > mostKept || !s.kept.Borrow(size)) {
			err = s.evictPage(&stored[i])
		}
	}
	s.pagedRuns = append(s.pagedRuns, stored)
	return len(s.pagedRuns) - 1, err
}

func (s *spill) evictPage(page *parquet.StoredPage) error {
	page.Offset = s.bytes.Size()
	_, err := s.bytes.Write(page.Data)
	page.Data = nil
	return err
}

// appendCounts is like that of a cold file.
func (s *spill) appendCounts(dst []byte, pages []parquet.StoredPage, countType topology.Type) (_ []byte, err error) {
	for i := 0; err == nil && i < len(pages); i++ {
		page := pages[i].Page
		if page.Data == nil {
			page.Data, err = s.read(pages[i].Offset, pages[i].Size)
		}
		if err == nil {
			dst, err = page.AppendCounts(dst, countType)
		}
	}
	return dst, err
}

// evict moves the spill out of memory.
func (s *spill) evict() error {
	for run := 0; s.kept.Size() > 0 && run < len(s.pagedRuns); run++ {
		for i := range s.pagedRuns[run] {
			if page := &s.pagedRuns[run][i]; page.Data != nil {
				if err := s.evictPage(page); err != nil {
					return err
				}
			}
		}
	}
	s.kept.Release()
	s.buffer = nil
	return s.bytes.Evict()
}

func (s *spill) close() {
	s.bytes.Close()
	s.kept.Release()
	s.pagedRuns, s.buffer = nil, nil
}

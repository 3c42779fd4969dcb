package parquet

import (
	"cmp"
	"errors"
	"hash/crc32"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/wire/zstdframe"
)

// readMemory holds pages as they are stored, and one of them expanded.
type readMemory struct{ stored, expanded []byte }

var spareMemory = sync.Pool{New: func() any { return new(readMemory) }}

func (r *Reader) readAt(buffers *readMemory, offset, size int64) ([]byte, error) {
	if offset < 0 || size < 0 || size > r.size-offset {
		return nil, errors.New("it lies outside the file")
	}
	buffers.stored = memory.Grow(buffers.stored[:0], int(size))[:size]
	_, err := r.source.ReadAt(buffers.stored, offset)
	return buffers.stored, err
}

// readPages returns the bytes of some consecutive pages.
func (r *Reader) readPages(buffers *readMemory, pages []StoredPage) ([]byte, error) {
	last := &pages[len(pages)-1]
	return r.readAt(buffers, pages[0].Offset, last.Offset+int64(last.Size)-pages[0].Offset)
}

// bodyIn returns the page's compressed body, once that has passed its checksum. The bytes start at an offset of the file.
func (p *StoredPage) bodyIn(stored []byte, offset int64) (body []byte, err error) {
	defer recoverAsError(&err)
	header, body, _ := cutPage(stored[p.Offset-offset:][:p.Size])
	if crc32.ChecksumIEEE(body) != header.checksum {
		return nil, errPageChecksum
	} else if header.values != p.Rows {
		return nil, errHeaderDisagrees
	}
	return body, nil
}

// VerifyPages checks consecutive pages against their checksums, without decoding them.
func (r *Reader) VerifyPages(pages []StoredPage) error {
	if len(pages) == 0 {
		return nil
	}
	buffers := spareMemory.Get().(*readMemory)
	defer spareMemory.Put(buffers)
	stored, err := r.readPages(buffers, pages)
	for i := 0; err == nil && i < len(pages); i++ {
		_, err = pages[i].bodyIn(stored, pages[0].Offset)
	}
	return err
}

// AppendCounts appends the counts of consecutive pages to a column's data. Many pages are decoded on several cores.
func (r *Reader) AppendCounts(dst []byte, t topology.Type, pages []StoredPage) ([]byte, error) {
	const worthACore, mostCores = 4, 4
	if len(pages) == 0 {
		return dst, nil
	}
	buffers := spareMemory.Get().(*readMemory)
	defer spareMemory.Put(buffers)
	stored, err := r.readPages(buffers, pages)
	if err != nil {
		return dst, err
	}
	start, last := len(dst), &pages[len(pages)-1]
	size := (last.Row + last.Rows - pages[0].Row) * t.Size()
	dst = slices.Grow(dst, size)[:start+size]
	var decoding errgroup.Group
	var taken atomic.Int64
	decode := func() (err error) {
		own := spareMemory.Get().(*readMemory)
		defer spareMemory.Put(own)
		for next := taken.Add(1); err == nil && next <= int64(len(pages)); next = taken.Add(1) {
			page := &pages[next-1]
			err = page.decode(dst[start+(page.Row-pages[0].Row)*t.Size():][:0], t, stored, pages[0].Offset, own)
		}
		return err
	}
	for range min(runtime.GOMAXPROCS(0), mostCores, len(pages)/worthACore) - 1 {
		decoding.Go(decode)
	}
	return dst, cmp.Or(decode(), decoding.Wait())
}

// decode writes the page's counts into the spare room of a slice.
func (p *StoredPage) decode(room []byte, t topology.Type, stored []byte, offset int64, buffers *readMemory) error {
	body, err := p.bodyIn(stored, offset)
	if err != nil {
		return err
	}
	if buffers.expanded, err = zstdframe.AppendExpanded(buffers.expanded[:0], body); err != nil {
		return err
	}
	page, allPresent := p.Page, false
	if page.Data, allPresent = cutAllPresent(buffers.expanded, page.Rows); !allPresent {
		return errHeaderDisagrees
	}
	_, err = page.AppendCounts(room, t)
	return err
}

package query

import (
	"slices"

	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/wire/parquet"
)

const mostOpenFiles, mostGroups = 16, 1000

// fileCache keeps the latest files open and the latest row groups decoded. Each of the two may take a quarter of a turn.
type fileCache struct {
	files                 []*openFile
	groups                []decodedGroup
	fileBytes, groupBytes int64
}

type openFile struct {
	*coldfile.File
	source int
	// pages has those of each row group that has been asked about.
	pages map[int][]parquet.StoredPage
}

type decodedGroup struct {
	*block.Block
	source, number int
}

// open returns one of the result's sources, which stays open until another is asked for.
func (r *Result) open(source int) (*openFile, error) {
	c := &r.files
	if at := slices.IndexFunc(c.files, func(f *openFile) bool { return f.source == source }); at >= 0 {
		return c.files[at], nil
	}
	file, err := r.sources[source].Open(r.ctx, r.engine.Archive.Store)
	if err != nil {
		return nil, err
	}
	step := r.budget().Step()
	for c.fileBytes += file.Memory(); len(c.files) == mostOpenFiles || c.fileBytes > step/4 && len(c.files) > 0; {
		c.closeAt(0)
	}
	r.turn.working.Resize(r.turnSize() + max(c.fileBytes-step/4, 0))
	c.files = append(c.files, &openFile{file, source, map[int][]parquet.StoredPage{}})
	return c.files[len(c.files)-1], nil
}

func (c *fileCache) closeAt(at int) {
	c.fileBytes -= c.files[at].Memory()
	c.files[at].Close()
	c.files = slices.Delete(c.files, at, at+1)
}

func (f *openFile) pagesOf(group int) (pages []parquet.StoredPage, err error) {
	pages, known := f.pages[group]
	if !known {
		if pages, err = f.Pages(group); err == nil {
			f.pages[group] = pages
		}
	}
	return pages, err
}

// checkSource finds out, before any of the result is sent, whether a file is still as it was indexed.
func (r *Result) checkSource(source int) error {
	if len(r.files.files) < mostOpenFiles && source < mostOpenFiles {
		_, err := r.open(source)
		return err
	}
	_, err := r.engine.Archive.Store.Size(r.ctx, r.sources[source].Name())
	return err
}

func (r *Result) group(source, number int) (*block.Block, error) {
	c := &r.files
	for _, g := range slices.Backward(c.groups) {
		if g.source == source && g.number == number {
			return g.Block, nil
		}
	}
	file, err := r.open(source)
	if err != nil {
		return nil, err
	}
	c.dropGroups(r.budget().Step() / 4) // a large sample goes before the next comes
	group, err := file.Group(number)
	if err != nil {
		return nil, err
	}
	c.dropGroups(r.budget().Step()/4 - int64(group.Size()))
	c.groups, c.groupBytes = append(c.groups, decodedGroup{group, source, number}), c.groupBytes+int64(group.Size())
	return group, nil
}

// dropGroups forgets the oldest row groups until the rest take so many bytes at most, and leave a place for another.
func (c *fileCache) dropGroups(bytes int64) {
	for len(c.groups) == mostGroups || c.groupBytes > bytes && len(c.groups) > 0 {
		c.groupBytes -= int64(c.groups[0].Size())
		c.groups = slices.Delete(c.groups, 0, 1)
	}
}

func (c *fileCache) close() {
	for _, file := range c.files {
		file.Close()
	}
	*c = fileCache{}
}
